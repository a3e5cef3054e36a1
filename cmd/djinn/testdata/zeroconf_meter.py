"""A python-zeroconf peer that publishes a meter on the host "esp32.local", without probing for that name.

Usage: zeroconf_meter.py NAME PORT ADDRESS [ADDRESS...]. It uses the interface with the first address.
"""

import signal
import socket
import sys

from zeroconf import ServiceInfo, Zeroconf

name, port, *addresses = sys.argv[1:]
Zeroconf(interfaces=addresses[:1]).register_service(
    ServiceInfo(
        "_meter._tcp.local.",
        f"{name}._meter._tcp.local.",
        port=int(port),
        server="esp32.local.",
        addresses=[socket.inet_aton(address) for address in addresses],
        properties={"port": port},
    )
)
signal.pause()
