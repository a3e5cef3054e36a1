"""Runs the calls that others make to this program's methods."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import aclosing, closing, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from threading import Semaphore
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import Closed, Error, LimitExceeded, to_rpc
from ._modes import Async, Blocking, Mode, Signal
from ._process import log, start_thread
from ._values import to_json

if TYPE_CHECKING:
    import asyncio

    from ._methods import Method

# How many events a stream may send before it is given credit.
WINDOW = 32
_MAX_THREADS = 1024
_IDLE_SECONDS = 30


class Offer(NamedTuple):
    """A service's methods, and the loop for those that are async."""

    methods: dict[str, Method]
    loop: asyncio.AbstractEventLoop | None


class Call:
    """A call that a method is answering.

    `caller` is the caller's name as a site CA certified it, or "". `cancelled` turns true when
    the caller has given up, so a slow method can stop early.
    """

    def __init__(self, id: int, caller: str) -> None:
        self.caller, self.cancelled = caller, False
        self._id, self._allowed, self._sent, self._changed = id, WINDOW, 0, Signal()


_current: ContextVar[Call] = ContextVar("djinn.call")


def current_call() -> Call:
    """Returns the call that is being answered. Outside a method it raises LookupError."""
    return _current.get()


class _Threads:
    """Gives each task a thread at once. The standard pool would make exit wait for slow methods."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle: list[None] = []  # An entry for each thread that no task is on its way to.
        self._room = Semaphore(_MAX_THREADS)

    def _reserve_idle(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    def run(self, task: Callable[[], None]) -> None:
        if not self._reserve_idle():
            if not self._room.acquire(blocking=False):
                raise LimitExceeded(f"method threads limit exceeded: at most {_MAX_THREADS}")
            start_thread("method", self._work)
        self._tasks.put(task)

    def _work(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=_IDLE_SECONDS)
            except Empty:
                if self._reserve_idle():
                    self._room.release()
                    return
                continue
            if task is None:
                self._tasks.put(None)  # For the next thread.
                return
            task()
            self._idle.append(None)

    def close(self) -> None:
        self._tasks.put(None)


class Dispatcher:
    """The calls in progress. The reading thread starts and steers them, and never waits for one."""

    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self.offers: dict[int, Offer] = {}
        self._send = send
        self._calls: dict[int, Call] = {}
        self._threads = _Threads()

    def start(self, id: int, params: dict[str, Any], unreadable: Error | None) -> None:
        call = self._calls[id] = Call(id, params.get("caller", ""))
        try:
            if unreadable or not (offer := self.offers.get(params["offer"])):
                raise unreadable or Closed("the service was withdrawn")
            method, arg = offer.methods[params["method"]], params.get("body")
            if not method.is_async:
                mode = Blocking()
                self._threads.run(lambda: mode.run(self._answer(mode, call, method, arg)))
                return
            import asyncio

            if offer.loop is None:
                self._threads.run(lambda: asyncio.run(self._answer_in_task(call, method, arg)))
            elif offer.loop.is_closed():
                raise Closed("the service's event loop is closed")
            else:
                asyncio.run_coroutine_threadsafe(
                    self._answer_in_task(call, method, arg), offer.loop
                )
        except (Error, RuntimeError) as error:
            del self._calls[id]
            self._send({"id": id, "error": to_rpc(error)})

    def steer(self, how: str, params: dict[str, Any]) -> None:
        if call := self._calls.get(params["id"]):
            call._allowed += params.get("events", 0)
            call.cancelled |= how == "cancel"
            call._changed.notify()

    def close(self) -> None:
        for id in self._calls.copy():
            self.steer("cancel", {"id": id})
        self._threads.close()

    async def _answer_in_task(self, call: Call, method: Method, arg: Any) -> None:
        import asyncio

        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        call._changed.waiters.append(
            lambda: call.cancelled and loop.call_soon_threadsafe(task.cancel)
        )
        call._changed.notify()
        await self._answer(Async(), call, method, arg)

    async def _answer(self, mode: Mode, call: Call, method: Method, arg: Any) -> None:
        _current.set(call)
        try:
            result = method.invoke(arg)
            if method.streams:
                await self._stream(mode, call, result)
                result = None
            elif method.is_async:
                result = await result
            self._send_result(method, call, result)
        except BaseException as error:  # Even sys.exit() fails this call alone.
            if not isinstance(error, Error) and not call.cancelled:
                log(40, "the method %s failed", method.name, cause=error)
            with suppress(Error):
                self._send({"id": call._id, "error": to_rpc(error)})
        finally:
            del self._calls[call._id]

    def _send_result(self, method: Method, call: Call, result: Any) -> None:
        try:
            self._send({"id": call._id, "result": to_json(result)})
        except Error as error:  # Its code would blame the caller.
            raise Error(f"{method.name} ran, but its result cannot be sent: {error}") from None

    async def _stream(self, mode: Mode, call: Call, elements: Any) -> None:
        async def send(element: Any) -> None:
            await mode.until(lambda: call._sent < call._allowed or call.cancelled, call._changed)
            if call.cancelled:
                raise Closed("the caller has gone")
            call._sent += 1
            event = {"id": call._id, "event": "result", "data": to_json(element)}
            self._send({"method": "event", "params": event})

        if hasattr(elements, "__aiter__"):
            async with aclosing(elements):
                async for element in elements:
                    await send(element)
        else:
            with closing(element for element in elements) as each:
                for element in each:
                    await send(element)
