"""Spaces, and the claims and transactions that go with them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ._connection import Request
from ._entries import Entry, cause_text, read_entry, this_worker
from ._errors import Closed, Error, Invalid, NoMatch
from ._handles import Held, Repeat, Stream, open_stream
from ._modes import Blocking, Bound, M, operation
from ._process import log
from ._registers import Register, Value, watch_registers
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

    async def _settle(self, name: str, **params: Any) -> None:
        if self._settled:
            raise Closed("it was acknowledged or given back before")
        self._settled = True
        try:
            await self._ask_to_end(name, **params)
        finally:
            self._request.cancel()

    @operation
    async def release(self) -> None:
        """Gives it back, without counting an attempt."""
        self._settled = True
        await self._give_back()


class Job(Claimed[M]):
    """A claimed tuple. `job["frame"]` is a field, and `value` is the dataclass that was asked for.

    Leaving `with job:` removes it and stores its results. An exception fails it, is kept as
    the cause, and goes on. Ctrl-C and cancellation give it back without counting an attempt.
    """

    def __init__(self, owner: Bound[M], request: Request, data: Any, space: str) -> None:
        super().__init__(owner, request, data, {"space": space})
        self._results: list[dict[str, Any]] = []
        self._backoff: str | None = None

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

    async def _fail(self, error: object) -> None:
        await self._settle("failClaim", backoff=self._backoff, body={"error": cause_text(error)})

    @operation
    async def fail(self, error: str | BaseException | None = None) -> None:
        """Counts a failed attempt, keeps its cause, and gives the job back after its backoff."""
        await self._fail(error)

    async def _exit(self, exception: BaseException | None) -> None:
        if self._settled:
            return
        if exception is None:
            await self._ack()
        elif isinstance(exception, Exception):
            with suppress(Error):  # Then its lease runs out, which counts the same.
                await self._fail(exception)
        else:
            self._settled = True
            await self._give_back()


class Space(Bound[M]):
    """A named bag of tuples. A `timeout` of None waits for ever, and one that ends is NoMatch."""

    def __init__(self, owner: Bound[M], name: str, transaction: str | None = None) -> None:
        super().__init__(owner)
        self.name = name
        self._place = {"space": name} | ({"transaction": transaction} if transaction else {})
        self._delay: str | None = None

    def after(self, seconds: float) -> Space[M]:
        """Returns the same space, whose writes stay hidden for that long."""
        view = Space(self, self.name, self._place.get("transaction"))
        view._delay = duration(seconds)
        return view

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
        body = tuples_json(tuples, fields)
        await self._ask("writeTuples", **self._place, delay=self._delay, body=body)

    @operation
    async def write_leased(self, seconds: float, /, *tuples: object, **fields: Any) -> None:
        """Is `write` for tuples that vanish after a time."""
        body, term = tuples_json(tuples, fields), duration(seconds)
        await self._ask("writeTuples", **self._place, lease=term, delay=self._delay, body=body)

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
        except Exception as error:
            cause = {"error": cause_text(error), "as": this_worker()}
            await self._ask("keepMisfit", **self._place, **cause, body=to_json(found))
            raise

    @operation
    async def count(self, kind: Kind = None, *where: str) -> int:
        """Counts the matches that are neither claimed nor delayed."""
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

    async def _claim(
        self,
        kind: Kind,
        where: tuple[str, ...],
        backoff: float | None,
        worker: str | None,
        **params: Any,
    ) -> Job[M]:
        params |= self._query(kind, where) | self._alone("a claim")
        params["as"], first_delay = worker or this_worker(), duration(backoff)
        while True:
            request, data = await self._connection.open(self._mode, "claimTuple", params)
            job = Job(self, request, data, self.name)
            job._backoff = first_delay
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
        backoff: float | None = None,
        worker: str | None = None,
    ) -> Job[M]:
        """Hides the oldest match. After `attempts` failures, 5 by default, it moves to NAME.failed.

        The first failure hides it for `backoff` seconds, 1 by default, and each later one for twice
        as long. A tuple that does not fit the dataclass is logged and failed.
        """
        wait, term = wait_time(timeout), duration(lease)
        return await self._claim(
            kind, where, backoff, worker, wait=wait, lease=term, attempts=attempts
        )

    def work(
        self,
        kind: Kind = None,
        *where: str,
        until_empty: bool = False,
        lease: float | None = None,
        attempts: int | None = None,
        backoff: float | None = None,
        worker: str | None = None,
    ) -> Repeat[Job[M], M]:
        """Claims one job after another: for ever, or until none is left, delayed or claimed."""
        params = {"existing": until_empty, "lease": duration(lease), "attempts": attempts}

        async def fetch() -> Job[M] | None:
            try:
                return await self._claim(kind, where, backoff, worker, wait="forever", **params)
            except NoMatch:
                return None

        return Repeat(self, fetch)

    async def _list(self, name: str, kind: Kind, where: tuple[str, ...], limit: int) -> list[Entry]:
        query = self._query(kind, where) | self._alone("such a listing")
        return [read_entry(entry) for entry in await self._ask(name, **query, limit=limit)]

    @operation
    async def claims(self, kind: Kind = None, *where: str, limit: int = 10_000) -> list[Entry]:
        """Lists the oldest matches that are claimed, and who works on each."""
        return await self._list("listClaims", kind, where, limit)

    @operation
    async def delayed(self, kind: Kind = None, *where: str, limit: int = 10_000) -> list[Entry]:
        """Lists the oldest matches that are scheduled, or wait to be tried again."""
        return await self._list("listDelayed", kind, where, limit)

    @operation
    async def failures(self, kind: Kind = None, *where: str, limit: int = 10_000) -> list[Entry]:
        """Lists the oldest matches that have moved to NAME.failed, and why."""
        return await self._list("listFailures", kind, where, limit)

    @operation
    async def retry(self, kind: Kind = None, *where: str) -> int:
        """Moves the matches in NAME.failed back, all or none, and returns how many."""
        return int((await self._ask("retryFailures", **self._query(kind, where)))["count"])

    @operation
    async def values(self) -> dict[str, Any]:
        """Returns the value of each register that is set, by name."""
        states = await self._ask("listRegisters", **self._alone("a register"))
        return {state["name"]: state["value"] for state in states}

    @operation
    async def watch_values(self, *names: str) -> Stream[Value, M]:
        """Gives the named registers, or all that are set, and then each change to them."""
        space = self._alone("a register")["space"]
        return await watch_registers(self, lambda state: Value(**state), space, names)

    def register(self, name: str) -> Register[M]:
        """Returns the register of that name."""
        return Register(self, {**self._alone("a register"), "register": name})

    @operation
    async def delete(self) -> None:
        """Removes every tuple and register."""
        await self._ask("deleteSpace", **self._alone("deleting a space"))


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
