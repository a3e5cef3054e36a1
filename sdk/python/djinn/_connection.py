"""JSON-RPC with the agent. One thread reads, and wakes whoever waits."""

from __future__ import annotations

import atexit
import itertools
import os
from collections import deque
from collections.abc import Callable
from typing import Any

from ._errors import AgentDied, Closed, Error, Forked, Invalid, from_rpc
from ._incoming import WINDOW, Dispatcher, Offer
from ._modes import Blocking, Mode, Signal
from ._process import Process, log, start_thread
from ._values import dump_line, load_line

# How long an agent that is told to stop has to give things back.
_CLOSE_TIMEOUT = 5.0


def _copy(error: Error) -> Error:
    """Gives each raise an exception, and so a traceback, of its own."""
    import copy

    return copy.copy(error)


class Request(Signal):
    """A request in progress, with the events that have yet to be read. Credit bounds those."""

    def __init__(self, connection: Connection, id: int) -> None:
        super().__init__()
        self.connection, self.id = connection, id
        self.events: deque[dict[str, Any] | Error] = deque()
        self.done = self.cancelled = False
        self.cut_off = False  # The node's closing cancelled it, so its user may not know.
        self.result: Any = None
        self.error: Error | None = None
        self._taken = itertools.count(1)

    def finish(self, result: Any, error: Error | None) -> None:
        self.result, self.error, self.done = result, error, True
        self.notify()

    def cancel(self) -> None:
        if not self.done and not self.cancelled:
            self.connection.notify("cancel", {"id": self.id})
        self.cancelled = True

    async def answer(self, mode: Mode) -> Any:
        await mode.until(lambda: self.done, self)
        if self.error:
            raise _copy(self.error)
        return self.result

    def take_event(self) -> dict[str, Any] | None:
        try:
            event = self.events.popleft()
        except IndexError:
            return None
        if next(self._taken) % (WINDOW // 2) == 0:
            self.connection.notify("credit", {"id": self.id, "events": WINDOW // 2})
        if isinstance(event, Error):
            raise event
        return event


class Connection:
    """One agent, and the requests that are in progress each way."""

    def __init__(self, process: Process) -> None:
        self._ids = itertools.count(1)
        self._requests: dict[int, Request] = {}
        self._dispatcher = Dispatcher(self.send)
        self.failure: Error | None = None
        self.exit = Request(self, 0)  # Done when the agent has ended.
        self.process = process
        _connections.add(self)
        start_thread("reader", self._read)

    def check(self) -> None:
        if self.failure:
            raise _copy(self.failure)

    def send(self, message: dict[str, Any]) -> None:
        if not self.failure:
            self.process.write(dump_line({"jsonrpc": "2.0", **message}))

    def notify(self, method: str, params: dict[str, Any]) -> None:
        self.send({"method": method, "params": params})

    def _start(self, request: Request, operation: str, params: dict[str, Any]) -> None:
        self._requests[request.id] = request  # Before the check, so that the agent's end finds it.
        try:
            self.check()
            self.send({"id": request.id, "method": operation, "params": params})
        except (Error, TypeError):
            self._forget(request.id)
            raise

    def _forget(self, id: int) -> Request | None:
        self._dispatcher.offers.pop(id, None)
        return self._requests.pop(id, None)

    async def ask(
        self,
        mode: Mode,
        operation: str,
        params: dict[str, Any],
        undo: Callable[[Any], object] | None = None,
    ) -> Any:
        """Returns an operation's result. If it is interrupted too late to stop, undo gets that."""
        request = Request(self, next(self._ids))
        try:
            self._start(request, operation, params)
            return await request.answer(mode)
        except BaseException as error:
            request.cancel()
            if undo and not isinstance(error, (Error, TypeError)):  # A signal can raise any other.
                self._undo(request, undo)
            raise

    def _undo(self, request: Request, undo: Callable[[Any], object]) -> None:
        """It blocks even a loop, for the moment that it takes: the node may be closed next."""
        try:
            if Blocking().run(Blocking().until(lambda: request.done, request, _CLOSE_TIMEOUT)):
                if not request.error:
                    undo(request.result)
        except Error as error:
            log(40, "could not put back %.200r: %s", request.result, error)

    async def open(
        self,
        mode: Mode,
        operation: str,
        params: dict[str, Any],
        offer: Offer | None = None,
        on_wait: Callable[[int, str], object] | None = None,
    ) -> tuple[Request, Any]:
        """Starts a stream or a hold, and returns it with the data of its first event."""
        request = Request(self, next(self._ids))
        if offer:
            self._dispatcher.offers[request.id] = offer
        try:
            self._start(request, operation, {**params, "places": True} if on_wait else params)
            while await mode.until(lambda: request.events or request.done, request):
                if not (event := request.take_event()):
                    break
                if not on_wait or event["event"] != "waiting":
                    return request, event.get("data")
                on_wait(event["data"]["place"], event["data"]["reason"])
            raise request.error or Closed("the node is closed")
        except BaseException:
            request.cancel()
            raise

    async def close(self, mode: Mode) -> None:
        if not self.failure:
            for request in self._requests.copy().values():
                request.cut_off = not request.cancelled
                request.cancel()  # A claim that is merely left counts as a failed attempt.
            self.failure = Closed("the node is closed")
            self.process.stop()
        if not await mode.until(lambda: self.exit.done, self.exit, _CLOSE_TIMEOUT):
            self.process.kill()
            await mode.until(lambda: self.exit.done, self.exit)

    def _read(self) -> None:
        try:
            for line in self.process.lines():
                self._receive(line)
        except BaseException:
            self.process.kill()
            raise
        finally:
            self.process.stop()
            ending = self.process.wait()
            died = None if self.failure else AgentDied(ending)
            self.failure = self.failure or died
            self._end()
            self.exit.finish(None, died)

    def _end(self) -> None:
        for id in self._requests.copy():
            if request := self._forget(id):
                request.finish(None, self.failure)
        self._dispatcher.close()
        _connections.discard(self)

    def _receive(self, line: bytes) -> None:
        unreadable = None
        try:
            message = load_line(line)
        except ValueError as error:  # Such as a time in the year 0, which Python has not.
            message = load_line(line, tags=False)
            unreadable = Invalid(f"a value has no form in Python: {error}")
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            failure = from_rpc(message["error"]) if "error" in message else unreadable
            if request := self._forget(message["id"]):
                request.finish(message.get("result"), failure)
        elif method == "event":
            if request := self._requests.get(params["id"]):
                request.events.append(unreadable or params)
                request.notify()
        elif method == "call":
            self._dispatcher.start(message["id"], params, unreadable)
        else:
            self._dispatcher.steer(method, params)

    def disown(self) -> None:
        self.failure = Forked("this node belongs to the parent process: call djinn.join() here")
        for request in (*self._requests.values(), self.exit):
            request.error, request.done = self.failure, True


_connections: set[Connection] = set()


def _after_fork_in_child() -> None:
    while _connections:
        _connections.pop().disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


@atexit.register
def _close_all() -> None:
    for connection in _connections.copy():
        Blocking().run(connection.close(Blocking()))
