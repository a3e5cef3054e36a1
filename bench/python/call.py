"""Both sides of a call that returns its argument, with Djinn, grpcio or Zenoh.

usage: call.py SYSTEM ADDRESS            serves until it is killed
       call.py SYSTEM ADDRESS SECONDS    calls for that long, and prints the median in microseconds
"""

import json
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Job = dict[str, Any]
Call = Callable[[Job], Job]
PAYLOAD = "p" * 276


def encode(job: Job) -> bytes:
    return json.dumps(job).encode()


def serve_djinn(address: str) -> object:
    import djinn

    class Echo:
        def echo(self, frame: int, payload: str) -> Job:
            return {"frame": frame, "payload": payload}

    node = djinn.join(locator=address, iface="lo")
    return node, node.register("echo", methods=Echo())


def dial_djinn(address: str) -> Call:
    import djinn

    service = djinn.join(locator=address, iface="lo").service("echo")
    return lambda job: service.echo(**job)


def serve_grpcio(address: str) -> object:
    import grpc

    echo = grpc.unary_unary_rpc_method_handler(lambda job, _: job, json.loads, encode)
    handler = grpc.method_handlers_generic_handler("Echo", {"Echo": echo})
    server = grpc.server(ThreadPoolExecutor(), handlers=[handler])
    server.add_insecure_port(address)
    server.start()
    return server


def dial_grpcio(address: str) -> Call:
    import grpc

    channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
    echo = channel.unary_unary("/Echo/Echo", encode, json.loads)
    return lambda job, _channel=channel: echo(job)


def zenoh_session(listen: list[str], connect: list[str]) -> Any:
    import zenoh

    settings = {
        "scouting": {"multicast": {"enabled": False}},
        "listen": {"endpoints": listen},
        "connect": {"endpoints": connect},
    }
    return zenoh.open(zenoh.Config.from_json5(json.dumps(settings)))


def serve_zenoh(address: str) -> object:
    def echo(query: Any) -> None:
        with query:
            query.reply("echo", encode(json.loads(query.payload.to_bytes())))

    session = zenoh_session([f"tcp/{address}"], [])
    return session, session.declare_queryable("echo", echo)


def dial_zenoh(address: str) -> Call:
    import zenoh

    session = zenoh_session([], [f"tcp/{address}"])
    # Consolidation would hold the reply back until the query has ended.
    querier = session.declare_querier("echo", consolidation=zenoh.ConsolidationMode.NONE)
    return lambda job, _session=session: json.loads(
        querier.get(payload=encode(job)).recv().ok.payload.to_bytes()
    )


def median_call(call: Call, seconds: float) -> float:
    took: list[float] = []
    end = time.perf_counter() + seconds
    while not took or time.perf_counter() < end:
        job = {"frame": len(took), "payload": PAYLOAD}
        began = time.perf_counter()
        answer = call(job)
        took.append(time.perf_counter() - began)
        if answer != job:
            sys.exit(f"wrong answer: {answer}")
    return statistics.median(took) * 1e6


def main(system: str, address: str, seconds: str = "") -> None:
    serve, dial = {
        "djinn": (serve_djinn, dial_djinn),
        "grpcio": (serve_grpcio, dial_grpcio),
        "zenoh": (serve_zenoh, dial_zenoh),
    }[system]
    if seconds:
        call = dial(address)
        median_call(call, float(seconds) / 5)  # to warm up
        print(median_call(call, float(seconds)))
    else:
        _kept_alive = serve(address)
        threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
