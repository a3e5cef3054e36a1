"""Finds a printer by multicast, and prints the milliseconds from the import to its address.

usage: first.py djinn|browse|resolve
       first.py publish                  offers the printer with python-zeroconf, until it is killed

It imports nothing beforehand that either side would otherwise pay for.
"""

import sys
import time

TYPE = "_ipp._tcp.local."
NAME = "Printer." + TYPE


def report(began: float, address: str) -> None:
    print((time.perf_counter() - began) * 1000, address)


def with_djinn(began: float) -> None:
    import djinn

    with djinn.join() as node:
        report(began, node.find("printer")[0].addrs()[0])


def with_zeroconf(began: float, name: str | None) -> None:
    import queue

    from zeroconf import ServiceBrowser, Zeroconf

    with Zeroconf() as zeroconf:
        if name is None:
            names: queue.Queue[str] = queue.Queue()
            ServiceBrowser(zeroconf, TYPE, handlers=[lambda name, **_: names.put(name)])
            name = names.get(timeout=10)
        info = zeroconf.get_service_info(TYPE, name)
        report(began, f"{info.parsed_addresses()[0]}:{info.port}")


def publish() -> None:
    import threading

    from zeroconf import ServiceInfo, Zeroconf, get_all_addresses

    addresses = [address for address in get_all_addresses() if not address.startswith("127.")]
    with Zeroconf() as zeroconf:
        zeroconf.register_service(
            ServiceInfo(TYPE, NAME, 631, parsed_addresses=addresses, server="printer.local.")
        )
        threading.Event().wait()


if __name__ == "__main__":
    {
        "djinn": lambda: with_djinn(time.perf_counter()),
        "browse": lambda: with_zeroconf(time.perf_counter(), None),
        "resolve": lambda: with_zeroconf(time.perf_counter(), NAME),
        "publish": publish,
    }[sys.argv[1]]()
