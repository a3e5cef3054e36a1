"""A private server for tests. Installing the package gives pytest these fixtures."""

from __future__ import annotations

import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ._errors import Unavailable
from ._join import join
from ._node import Node
from ._process import find_binary, flags_of, start_thread

__all__ = ["Server", "djinn_node", "djinn_server"]


class Server:
    """A server on the loopback, in memory, in a group of its own.

    `settings` are what `djinn.join` needs to reach it, and `environment` the same as variables.
    """

    def __init__(self, directory: Path, **flags: Any) -> None:
        self._directory = directory
        self._nodes: list[Node] = []
        self.settings: dict[str, Any] = {"group": f"test-{uuid.uuid4().hex[:12]}", "iface": "lo"}
        own = {
            "listen": "127.0.0.1:0",
            "http": "off",
            "memory": True,
            "state": directory / "server",
        }
        self._process = subprocess.Popen(
            [find_binary(), "serve", *flags_of(self.settings | own | flags)],
            env={name: v for name, v in os.environ.items() if not name.startswith("DJINN_")},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.log: list[str] = []
        try:
            self.settings |= {"locator": self._await_address(), "state": directory / "client"}
        except BaseException:
            self._process.kill()
            self._process.communicate()
            raise
        self.environment = {f"DJINN_{name.upper()}": str(v) for name, v in self.settings.items()}
        self._logging = start_thread("server-log", self._keep_log)

    def _await_address(self) -> str:
        for line in self._process.stderr or ():
            self.log.append(line)
            if serving := re.search(r" msg=serving addr=(\S+)", line):
                return serving[1]
        raise Unavailable("the server did not start:\n" + "".join(self.log))

    def _keep_log(self) -> None:
        with self._process:
            self.log.extend(self._process.stderr or ())

    def join(self, **settings: Any) -> Node:
        """Returns a node with an identity of its own, which is closed with the server."""
        state = self._directory / f"node-{uuid.uuid4().hex}"
        self._nodes.append(node := join(**{**self.settings, "state": state, **settings}))
        return node

    def stop(self) -> None:
        """Stops the server and leaves its nodes, as in an outage."""
        self._process.terminate()
        self._logging.join()

    def close(self) -> None:
        for node in self._nodes:
            node.close()
        self.stop()


@pytest.fixture
def djinn_server(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Server]:
    """A private server. A plain `djinn.join()` reaches it, in the test and in its children."""
    server = Server(tmp_path_factory.mktemp("djinn"))
    for name in list(os.environ):
        if name.startswith("DJINN_") and name != "DJINN_BINARY":
            monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()


@pytest.fixture
def djinn_node(djinn_server: Server) -> Node:
    """A node of the private server's group."""
    return djinn_server.join()
