"""What lasts as long as a request to the agent: streams, and things that are held."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ._connection import Request
from ._errors import Closed, Error, LeaseLost, Timeout
from ._modes import Bound, M, Scoped, operation
from ._process import log

T = TypeVar("T")


class _Ended(Closed):
    """A stream has no more elements."""


class Sequence(Scoped[M], Generic[T, M]):
    """Something that `for`, or in asyncio `async for`, goes through."""

    async def _next(self, timeout: float | None) -> T:
        raise NotImplementedError

    async def _exit(self, exception: BaseException | None) -> None:
        pass

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        try:
            return self._blocking().run(self._next(None))
        except _Ended:
            raise StopIteration from None

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        try:
            return await self._next(None)
        except _Ended:
            raise StopAsyncIteration from None


class Stream(Sequence[T, M]):
    """Elements as they come. It ends when it is closed, or when nothing refers to it.

    `gaps` counts the places where some may have been missed. Each is also logged.
    """

    def __init__(self, owner: Bound[M], request: Request, read: Callable[[Any], T]) -> None:
        super().__init__(owner)
        self._request, self._read, self.gaps = request, read, 0
        self._ignored: tuple[str, ...] = ("end",)

    async def _next(self, timeout: float | None) -> T:
        request = self._request
        while await self._mode.until(
            lambda: request.events or request.done or request.cancelled, request, timeout
        ):
            self._connection.check()
            done = request.done  # Read first, since the last events come before it.
            event = None if request.cancelled else request.take_event()
            if event is None:
                if request.error and not request.cancelled:
                    await request.answer(self._mode)
                if done or request.cancelled:
                    raise _Ended("the stream has ended")
            elif event["event"] == "gap":
                self.gaps += 1
                log(30, "%s", event["data"]["detail"])
            elif event["event"] not in self._ignored:
                return self._read(event.get("data"))
        raise Timeout(f"nothing came within {timeout} s")

    @operation
    async def get(self, timeout: float | None = None) -> T:
        """Returns the next element. It raises Timeout, or after the last one Closed."""
        return await self._next(timeout)

    def close(self) -> None:
        """Ends the stream, and any loop over it. It does not wait."""
        self._request.cancel()
        self._request.notify()

    async def _exit(self, exception: BaseException | None) -> None:
        self.close()

    def __del__(self) -> None:
        self._request.cancel()


async def open_stream(
    owner: Bound[M], read: Callable[[Any], T], name: str, /, **params: Any
) -> Stream[T, M]:
    request, _ = await owner._connection.open(owner._mode, name, params)
    return Stream(owner, request, read)


class Repeat(Sequence[T, M]):
    """The results of one operation, asked for again and again until it gives None."""

    def __init__(self, owner: Bound[M], fetch: Callable[[], Any]) -> None:
        super().__init__(owner)
        self._fetch = fetch

    async def _next(self, timeout: float | None) -> T:
        fetched: T | None = await self._fetch()
        if fetched is None:
            raise _Ended("nothing is left")
        return fetched


class Held(Scoped[M]):
    """Something that the agent renews until it is given back."""

    def __init__(self, owner: Bound[M], request: Request) -> None:
        super().__init__(owner)
        self._request = request

    @property
    def lost(self) -> bool:
        """Whether it has ended without being given back, so that another may have it."""
        request = self._request
        return request.cut_off or request.error is not None and not request.cancelled

    @operation
    async def wait_lost(self, timeout: float | None = None) -> bool:
        """Waits until it is no longer held, and returns `lost`."""
        await self._mode.until(lambda: self._request.done, self._request, timeout)
        return self.lost

    async def _give_back(self) -> None:
        """If no server can be told, the lease runs out instead."""
        if not self._request.done:
            self._request.cancel()
            with suppress(Error):
                await self._request.answer(self._mode)

    async def _exit(self, exception: BaseException | None) -> None:
        await self._give_back()


class Lock(Held[M]):
    """A lock that this node holds. `fence` is higher than that of every earlier holder."""

    _kind = "lock"

    def __init__(self, owner: Bound[M], request: Request, name: str, fence: int) -> None:
        super().__init__(owner, request)
        self.name, self.fence, self._lock = name, fence, name

    @operation
    async def release(self) -> None:
        """Gives the lock back. It raises LeaseLost if the lock had been lost."""
        await self._exit(None)

    async def _exit(self, exception: BaseException | None) -> None:
        if (error := self._request.error) and {"store.revoked", "device-gone"} & {*error.codes}:
            # The store keeps it from others until it hears that the work has stopped.
            with suppress(Error):
                await self._ask("revokeLock", lock=self._lock, token=self.fence, now=True)
        if self.lost and exception is None:
            self._connection.check()
            raise LeaseLost(f"the {self._kind} {self.name} was lost: {self._request.error}")
        await self._give_back()
