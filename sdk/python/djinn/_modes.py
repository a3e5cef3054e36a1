"""How one body of code serves both blocking and asyncio callers.

Every operation is written once, as a coroutine whose only waits are its mode's. The blocking
mode's wait never suspends, so such a coroutine runs to its end in one step, with no event loop.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from contextlib import suppress
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

if TYPE_CHECKING:
    import asyncio

    import typing_extensions

    from ._connection import Connection

T = TypeVar("T")
P = ParamSpec("P")

# Windows delivers Ctrl-C only between waits.
_LONGEST_WAIT = 0.1 if sys.platform == "win32" else 3600.0


class Signal:
    """Wakes the threads and tasks that wait for some state to change."""

    def __init__(self) -> None:
        self.waiters: deque[Callable[[], object]] = deque()

    def notify(self) -> None:
        for wake in self.waiters.copy():
            with suppress(RuntimeError):  # It was woken before, or its loop has closed.
                wake()


class Mode:
    """A way to wait."""

    async def until(
        self, ready: Callable[[], object], signal: Signal, timeout: float | None = None
    ) -> bool:
        """Waits until ready() is true, and reports whether that was in time."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not ready():
            left = _LONGEST_WAIT if deadline is None else deadline - time.monotonic()
            if left <= 0:
                return False
            await self._pause(ready, signal, min(left, _LONGEST_WAIT))
        return True

    async def _pause(self, ready: Callable[[], object], signal: Signal, seconds: float) -> None:
        raise NotImplementedError

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Returns what this mode's callers get from an operation."""
        raise NotImplementedError


class Blocking(Mode):
    """Waits by blocking the calling thread."""

    async def _pause(self, ready: Callable[[], object], signal: Signal, seconds: float) -> None:
        woken = threading.Lock()
        woken.acquire()
        signal.waiters.append(wake := woken.release)
        try:
            if not ready():
                woken.acquire(timeout=seconds)
        finally:
            signal.waiters.remove(wake)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            work.send(None)
        except StopIteration as end:
            result: T = end.value
            return result
        raise RuntimeError("a blocking operation waited for an event loop")


class Async(Mode):
    """Waits in the running event loop."""

    async def _pause(self, ready: Callable[[], object], signal: Signal, seconds: float) -> None:
        import asyncio

        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(seconds, woken.set)
        signal.waiters.append(wake := lambda: loop.call_soon_threadsafe(woken.set))
        try:
            if not ready():
                await woken.wait()
        finally:
            signal.waiters.remove(wake)
            timer.cancel()

    def run(self, work: Coroutine[Any, Any, T]) -> Pending[T]:
        return Pending(work)


def loop_of(mode: Mode) -> asyncio.AbstractEventLoop | None:
    """Returns the loop that an operation is running in, if it runs in one."""
    if isinstance(mode, Blocking):
        return None
    import asyncio

    return asyncio.get_running_loop()


class Pending(Coroutine[Any, Any, T]):
    """A coroutine that `async with` and `async for` also take, with no `await` before it."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._work = work
        self._entered: Any = None

    def __await__(self) -> Generator[Any, None, T]:
        return self._work.__await__()

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._work.throw(*exception)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> T:
        self._entered = result = await self._work
        await self._entered.__aenter__()
        return result

    async def __aexit__(self, *exception: Any) -> None:
        await self._entered.__aexit__(*exception)

    async def __aiter__(self) -> AsyncIterator[Any]:
        stream: Any = await self._work
        async with stream:
            async for element in stream:
                yield element


if TYPE_CHECKING:
    M = typing_extensions.TypeVar("M", bound=Mode, default=Blocking)
else:
    M = TypeVar("M", bound=Mode)


class Bound(Generic[M]):
    """Something that works through a node, in that node's mode."""

    _connection: Connection
    _mode: M

    def __init__(self, owner: Bound[M]) -> None:
        self._connection, self._mode = owner._connection, owner._mode

    def _ask(self, operation: str, /, **params: Any) -> Coroutine[Any, Any, Any]:
        return self._connection.ask(self._mode, operation, params)

    def __reduce__(self) -> Any:
        raise TypeError("a node cannot go to another process: call djinn.join() there")


class operation(Generic[P, T]):
    """Makes a coroutine method block, or return something to await, as its object's mode says."""

    def __init__(self, work: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        def run(owner: Bound[Mode], /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return owner._mode.run(work(owner, *args, **kwargs))

        run.__name__, run.__doc__ = work.__name__, work.__doc__
        vars(run)["__wrapped__"] = work
        self._run = run

    @overload
    def __get__(self, owner: Bound[Blocking], kind: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Bound[Async], kind: type) -> Callable[P, Pending[T]]: ...
    def __get__(self, owner: Any, kind: type) -> Any:
        return self._run if owner is None else MethodType(self._run, owner)


S = TypeVar("S", bound="Scoped[Any]")


class Scoped(Bound[M]):
    """Something that `with`, or in asyncio `async with`, ends."""

    def _enter(self) -> None:
        """Runs as the `with` begins."""

    async def _exit(self, exception: BaseException | None) -> None:
        raise NotImplementedError

    def _blocking(self) -> Blocking:
        if not isinstance(self._mode, Blocking):
            raise TypeError("this came from djinn.aio, so use `async with` or `async for`")
        return self._mode

    def __enter__(self: S) -> S:
        self._blocking()
        self._enter()
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        self._blocking().run(self._exit(exception))

    async def __aenter__(self: S) -> S:
        self._enter()
        return self

    async def __aexit__(self, kind: object, exception: BaseException | None, tb: object) -> None:
        await self._exit(exception)
