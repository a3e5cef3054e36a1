"""Spaces, and the claims, registers and transactions that go with them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ._connection import Request
from ._errors import Closed, Conflict, Error, Invalid, NoMatch
from ._handles import Held, Repeat, Stream, open_stream
from ._modes import Blocking, Bound, M, operation
from ._process import log
from ._values import (
    Tuple,
    conditions,
    duration,
    read_tuple,
    to_json,
    tuples_json,
    type_name,
    wait_time,
)

# A tuple type's name, or a dataclass, whose instances then stand for the tuples. None is any type.
Kind = str | type | None


class Claimed(Held[M]):
    """A tuple that is hidden from others until it is acknowledged or given back."""

    def __init__(self, owner: Bound[M], request: Request, data: Any, where: dict[str, str]) -> None:
        super().__init__(owner, request)
        self.tuple: Tuple = read_tuple(data["tuple"])
        self.value: Any = self.tuple
        self.attempt: int = data["attempt"]
        self._address = {**where, "id": data["lease"]["id"]}
        self._settled = False

    def __getitem__(self, field: str) -> Any:
        return self.tuple[field]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.tuple!r}, attempt {self.attempt}>"

    def __del__(self) -> None:
        if not (self._settled or self._request.done or self._request.cancelled):
            log(30, "%.200r stays claimed until the node closes: use `with`, or call ack()", self)

    async def _ask_to_end(self, name: str, **params: Any) -> None:
        """An interruption waits for the answer, lest giving the tuple back overtake it."""
        await self._connection.ask(self._mode, name, self._address | params, lambda _: None)

    async def _settle(self, name: str) -> None:
        if self._settled:
            raise Closed("it was acknowledged or given back before")
        self._settled = True
        try:
            await self._ask_to_end(name)
        finally:
            self._request.cancel()

    @operation
    async def release(self) -> None:
        """Gives it back, without counting an attempt."""
        self._settled = True
        await self._give_back()


class Job(Claimed[M]):
    """A claimed tuple. `job["frame"]` is a field, and `value` is the dataclass that was asked for.

    Leaving `with job:` removes it and stores its results. An exception fails it, and goes on.
    Ctrl-C and cancellation give it back without counting an attempt.
    """

    def __init__(self, owner: Bound[M], request: Request, data: Any, space: str) -> None:
        super().__init__(owner, request, data, {"space": space})
        self._results: list[dict[str, Any]] = []

    def result(self, /, *tuples: object, **fields: Any) -> None:
        """Adds tuples, given as to `Space.write`, to store in the step that removes the job."""
        if self._settled:
            raise Closed("the job was acknowledged or given back before")
        self._results += tuples_json(tuples, fields)

    async def _ack(self) -> None:
        if self._settled:
            raise Closed("the job was acknowledged or given back before")
        try:
            await self._ask_to_end("ackClaim", body=self._results)
            self._settled = self._request.cancelled = True  # The agent ends the request itself.
        except BaseException as error:  # If its results were refused, the claim goes on.
            await self._exit(error)
            raise

    @operation
    async def ack(self) -> None:
        """Removes the job and stores its results. It raises LeaseLost if another may have it."""
        await self._ack()

    @operation
    async def fail(self) -> None:
        """Gives the job back, and counts a failed attempt."""
        await self._settle("failClaim")

    async def _exit(self, exception: BaseException | None) -> None:
        if self._settled:
            return
        if exception is None:
            await self._ack()
        elif isinstance(exception, Exception):
            with suppress(Error):  # Then its lease runs out, which counts the same.
                await self._settle("failClaim")
        else:
            self._settled = True
            await self._give_back()


class Space(Bound[M]):
    """A named bag of tuples. A `timeout` of None waits for ever, and one that ends is NoMatch."""

    def __init__(self, owner: Bound[M], name: str, transaction: str | None = None) -> None:
        super().__init__(owner)
        self.name = name
        self._place = {"space": name} | ({"transaction": transaction} if transaction else {})

    def _query(self, kind: Kind, where: tuple[str, ...]) -> dict[str, Any]:
        return {**self._place, "type": type_name(kind), "where": conditions(where)}

    def _alone(self, what: str) -> dict[str, str]:
        """Returns the place for what no transaction can include."""
        if "transaction" in self._place:
            raise Invalid(f"{what} cannot be part of a transaction: use node.space()")
        return self._place

    @operation
    async def write(self, /, *tuples: object, **fields: Any) -> None:
        """Stores dataclasses and Tuples, all or none, or one as in `write("Job", frame=7)`."""
        await self._ask("writeTuples", **self._place, body=tuples_json(tuples, fields))

    @operation
    async def write_leased(self, seconds: float, /, *tuples: object, **fields: Any) -> None:
        """Is `write` for tuples that vanish after a time."""
        body = tuples_json(tuples, fields)
        await self._ask("writeTuples", **self._place, lease=duration(seconds), body=body)

    @operation
    async def read(self, kind: Kind = None, *where: str, timeout: float | None = None) -> Any:
        """Returns a copy of the oldest match."""
        found = await self._ask("readTuple", **self._query(kind, where), wait=wait_time(timeout))
        return read_tuple(found, kind)

    @operation
    async def take(self, kind: Kind = None, *where: str, timeout: float | None = None) -> Any:
        """Removes and returns the oldest match. One that does not fit moves to NAME.failed."""

        def put_back(found: Any) -> None:
            params = {**self._place, "body": to_json(found)}
            Blocking().run(self._connection.ask(Blocking(), "writeTuples", params))

        query = {**self._query(kind, where), "wait": wait_time(timeout)}
        found = await self._connection.ask(self._mode, "takeTuple", query, put_back)
        try:
            return read_tuple(found, kind)
        except Exception:
            failed = {**self._place, "space": f"{self.name}.failed"}
            await self._ask("writeTuples", **failed, body=to_json(found))
            raise

    @operation
    async def count(self, kind: Kind = None, *where: str) -> int:
        """Counts the matches that are not claimed."""
        return int((await self._ask("countTuples", **self._query(kind, where)))["count"])

    @operation
    async def scan(self, kind: Kind = None, *where: str) -> Stream[Any, M]:
        """Goes through the matches that are there now, oldest first."""
        query = self._query(kind, where)
        return await open_stream(self, lambda t: read_tuple(t, kind), "scanTuples", **query)

    @operation
    async def watch(self, kind: Kind = None, *where: str) -> Stream[Any, M]:
        """Follows the matches that are written from now on."""
        query = self._query(kind, where)
        return await open_stream(self, lambda t: read_tuple(t, kind), "watchSpace", **query)

    async def _claim(self, kind: Kind, where: tuple[str, ...], **params: Any) -> Job[M]:
        params |= self._query(kind, where) | self._alone("a claim")
        while True:
            request, data = await self._connection.open(self._mode, "claimTuple", params)
            job = Job(self, request, data, self.name)
            try:
                job.value = read_tuple(data["tuple"], kind)
                return job
            except BaseException as error:
                await job._exit(error)
                if not isinstance(error, Invalid):
                    raise
                log(30, "a job failed attempt %d: %s", job.attempt, error)

    @operation
    async def claim(
        self,
        kind: Kind = None,
        *where: str,
        timeout: float | None = None,
        lease: float | None = None,
        attempts: int | None = None,
    ) -> Job[M]:
        """Hides the oldest match. After `attempts` failures, 5 by default, it moves to NAME.failed.

        A tuple that does not fit the dataclass is logged and failed.
        """
        wait, term = wait_time(timeout), duration(lease)
        return await self._claim(kind, where, wait=wait, lease=term, attempts=attempts)

    def work(
        self,
        kind: Kind = None,
        *where: str,
        until_empty: bool = False,
        lease: float | None = None,
        attempts: int | None = None,
    ) -> Repeat[Job[M], M]:
        """Claims one job after another: for ever, or until none is left, nor being worked on."""
        params = {"existing": until_empty, "lease": duration(lease), "attempts": attempts}

        async def fetch() -> Job[M] | None:
            try:
                return await self._claim(kind, where, wait="forever", **params)
            except NoMatch:
                return None

        return Repeat(self, fetch)

    def register(self, name: str) -> Register[M]:
        """Returns the register of that name."""
        return Register(self, {**self._alone("a register"), "register": name})

    @operation
    async def delete(self) -> None:
        """Removes every tuple and register."""
        await self._ask("deleteSpace", **self._alone("deleting a space"))


class Register(Bound[M]):
    """A named value in a space. It is None, with the version 0, until it is set."""

    def __init__(self, owner: Bound[M], place: dict[str, str]) -> None:
        super().__init__(owner)
        self._place = place

    @operation
    async def get(self) -> Any:
        return (await self._ask("getRegister", **self._place))["value"]

    @operation
    async def get_versioned(self) -> tuple[Any, int]:
        """Returns the value, and the version to give to `compare_and_set`."""
        state = await self._ask("getRegister", **self._place)
        return state["value"], state["version"]

    @operation
    async def set(self, value: object) -> None:
        await self._ask("putRegister", **self._place, body=to_json(value))

    async def _set_if(self, version: int, value: object) -> bool:
        try:
            await self._ask("putRegister", **self._place, version=version, body=to_json(value))
        except Conflict as error:
            if error.code != "changed":
                raise
            return False
        return True

    @operation
    async def compare_and_set(self, version: int, value: object) -> bool:
        """Stores value only if the register still has that version, and reports whether it did."""
        return await self._set_if(version, value)

    @operation
    async def update(self, change: Callable[[Any], Any]) -> Any:
        """Stores and returns change(value), which is called again if another got in between."""
        while True:
            state = await self._ask("getRegister", **self._place)
            if await self._set_if(state["version"], value := change(state["value"])):
                return value

    @operation
    async def clear(self) -> None:
        await self._ask("clearRegister", **self._place)


class Transaction(Held[M]):
    """Operations that happen all or none. `with` commits, or on an exception aborts."""

    def __init__(self, owner: Bound[M], request: Request, ref: str) -> None:
        super().__init__(owner, request)
        self._ref, self._ended = ref, False

    def space(self, name: str) -> Space[M]:
        """Returns a space whose operations are part of the transaction."""
        return Space(self, name, self._ref)

    async def _commit(self) -> None:
        self._ended = True
        try:
            await self._ask("commitTransaction", transaction=self._ref)
        finally:
            self._request.cancel()

    @operation
    async def commit(self) -> None:
        """Makes it all take effect. After Conflict, none of it has."""
        await self._commit()

    @operation
    async def abort(self) -> None:
        self._ended = True
        await self._give_back()

    async def _exit(self, exception: BaseException | None) -> None:
        await (self._give_back() if exception or self._ended else self._commit())
