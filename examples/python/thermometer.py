#!/usr/bin/env python3
"""A thermometer that joins a Djinn group over HTTP, with the standard library alone.

It registers itself, publishes a reading every second, and serves that reading to Prometheus.
If it dies, its lease runs out and it leaves the group.
"""

import argparse
import http.client
import http.server
import json
import os
import random
import signal
import socket
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--server", default="http://127.0.0.1:7161", help="a server's HTTP address")
parser.add_argument("--name", default="kitchen", help="one word, which is part of the subject")
parser.add_argument("--lease", default="5s", help="how long it stays listed after it dies")
parser.add_argument("--group", help="refuse a server that is not in this group")
parser.add_argument(
    "--iface",
    help="serve the reading on this interface (Linux only; default: the one towards the server)",
)
args = parser.parse_args()
if args.iface is not None and not hasattr(socket, "SO_BINDTODEVICE"):
    parser.error("--iface needs Linux")
if args.iface is not None and args.iface not in dict(socket.if_nameindex()).values():
    parser.error(f"no interface is called {args.iface!r}")

celsius = 21.0
# The server is on the LAN, so no proxy should stand between.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def djinn(method: str, path: str, body: object = None) -> Any:
    """Makes one request, and returns the JSON of its answer."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(args.server.rstrip("/") + "/v1/" + path, data, method=method)
    if token := os.environ.get("DJINN_HTTP_TOKEN"):
        request.add_header("Authorization", "Bearer " + token)
    with opener.open(request, timeout=5) as response:
        return json.loads(response.read() or "null")


class Metrics(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(f"temperature_celsius {celsius}\n".encode())

    def log_message(self, *_: object) -> None:
        pass


def address_towards(url: str) -> str:
    """Returns this machine's address on the way to the server. It sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        if args.iface:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, args.iface.encode())
        probe.connect((urllib.parse.urlsplit(url).hostname, 1))
        return probe.getsockname()[0]


metrics = http.server.ThreadingHTTPServer((address_towards(args.server), 0), Metrics)
threading.Thread(target=metrics.serve_forever, daemon=True).start()
item = {
    "types": ["thermometer"],
    "name": args.name,
    "endpoints": [{"protocol": "http", "addr": "{}:{}".format(*metrics.server_address)}],
    "attributes": [{"type": "Attr", "fields": {"unit": "celsius"}}],
}

stopping = threading.Event()
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: stopping.set())

service_id = None
while not stopping.is_set():
    celsius = round(celsius + random.uniform(-0.1, 0.1), 2)
    try:
        if args.group is not None and not service_id:
            groups = djinn("GET", "server")["groups"]
            if args.group not in groups:
                sys.exit(
                    f"the server at {args.server} is in {', '.join(groups)}, not in {args.group}"
                )
        # The same request registers, renews, and registers again after an outage.
        registered = djinn("POST", "services?lease=" + args.lease, item)
        if not service_id:
            service_id = registered["id"]
            print("registered as", service_id, flush=True)
        djinn(
            "POST",
            "subjects/" + urllib.parse.quote(f"sensor.{args.name}.temp", safe=""),
            {"c": celsius},
        )
    except urllib.error.HTTPError as error:
        print(json.load(error)["detail"], file=sys.stderr)
        if error.code < 500:
            sys.exit(1)
    except (OSError, http.client.HTTPException) as error:
        print("no answer from the server, trying again:", error, file=sys.stderr)
    time.sleep(1)

if service_id:
    djinn("DELETE", "services/" + service_id)
