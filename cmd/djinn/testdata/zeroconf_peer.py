"""A python-zeroconf peer: publishes a camera, and prints the lamps that come and go.

Usage: zeroconf_peer.py ADDRESS. It says goodbye on SIGINT.
"""

import signal
import socket
import sys

from zeroconf import ServiceBrowser, ServiceInfo, ServiceStateChange, Zeroconf


def on_change(zeroconf, service_type, name, state_change):
    if state_change is ServiceStateChange.Removed:
        print("removed", name, flush=True)
    elif state_change is ServiceStateChange.Added:
        info = zeroconf.get_service_info(service_type, name, timeout=20000)
        print(
            "added",
            name,
            info.parsed_addresses()[0],
            info.port,
            info.properties[b"level"].decode(),
            flush=True,
        )


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
address = sys.argv[1]
peer = Zeroconf(interfaces=[address])
peer.register_service(
    ServiceInfo(
        "_rtsp._tcp.local.",
        "Büro cam._rtsp._tcp.local.",
        port=554,
        server="cam.local.",
        addresses=[socket.inet_aton(address)],
        properties={"path": "/live", "raw": b"\x00\xff"},
    )
)
ServiceBrowser(peer, "_lamp._tcp.local.", handlers=[on_change])
signal.sigwait([signal.SIGINT])
peer.close()
