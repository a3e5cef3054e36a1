"""The node, from which everything else is reached."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._bus import Message, fields_json
from ._connection import Connection
from ._errors import NoMatch
from ._handles import Lock, Stream, open_stream
from ._incoming import Offer
from ._join import Names
from ._modes import M, Scoped, loop_of, operation
from ._process import Process
from ._services import (
    Attributes,
    Change,
    Item,
    Registration,
    Service,
    attributes_json,
    read_change,
)
from ._values import conditions, duration, wait_time

# These are imported on first use, so that a program that only finds and calls starts sooner.
if TYPE_CHECKING:
    from ._history import History, Status, When
    from ._locks import LockInfo, Reservation
    from ._mailbox import Mailbox
    from ._space import Space, Transaction


async def start(mode: M, process: Process) -> Node[M]:
    node = Node(Connection(process), mode)
    try:
        await node._ask("listRegistrars")  # So that bad settings are reported here.
    except BaseException:
        await node._connection.close(mode)
        raise
    return node


class Node(Scoped[M]):
    """One program's membership of its group. Any number of threads or tasks may share it.

    Conditions are text, as on the command line: "max>=200", "Location.room=201".
    """

    def __init__(self, connection: Connection, mode: M) -> None:
        self._connection, self._mode = connection, mode

    @operation
    async def register(
        self,
        type: Names,
        *,
        name: str = "",
        attributes: Attributes = (),
        methods: object = None,
        events: Iterable[str] = (),
        ports: Mapping[str, int] | None = None,
        lease: float | None = None,
        id: str | None = None,
    ) -> Registration[M]:
        """Offers a service until the node closes, through any outage.

        `methods` is an object, whose public methods anyone in the group may call, or a dict of
        functions. `events` names what `emit` may send. `ports` are this machine's, by protocol.
        """
        offer = Offer({}, loop_of(self._mode))
        if methods is not None:
            from ._methods import methods_of

            offer.methods.update(methods_of(methods))
        item = {
            "id": id,
            "types": _listed(type),
            "name": name,
            "attributes": attributes_json(attributes),
            "endpoints": [{"protocol": p, "addr": f":{n}"} for p, n in (ports or {}).items()],
            "methods": [method.describe() for method in offer.methods.values()],
            "events": [{"name": each} for each in _listed(events)],
        }
        params = {"lease": duration(lease), "body": item}
        request, data = await self._connection.open(self._mode, "offerService", params, offer)
        return Registration(self, request, Item(data))

    @operation
    async def find(self, type: Names | None = None, *where: str, free: bool = False) -> list[Item]:
        """Returns the services that match now, in order of name. `free` leaves out the reserved."""
        found = await self._ask("listServices", **_query(type, where), free=free or None)
        return [Item(data) for data in found]

    @operation
    async def wait(
        self, type: Names, *where: str, count: int = 1, timeout: float | None = None
    ) -> list[Item]:
        """Is `find` that waits for `count` matches. If the time ends first, it raises NoMatch."""
        query = {**_query(type, where), "least": count, "wait": wait_time(timeout)}
        while len(found := await self._ask("listServices", **query)) < count:
            if timeout is not None:
                raise NoMatch(f"{len(found)} of {count} services matched {type} in {timeout} s")
        return [Item(data) for data in found]

    @operation
    async def watch(self, type: Names | None = None, *where: str) -> Stream[Change, M]:
        """Gives each match as "added", then "synced", and then the changes."""
        return await open_stream(self, read_change, "watchServices", **_query(type, where))

    @operation
    async def history(
        self,
        type: Names | None = None,
        *where: str,
        since: When = None,
        until: When = None,
        limit: int | None = None,
        changes: bool = True,
        id: str | None = None,
    ) -> History:
        """Returns the newest arrivals, changes and departures, and the servers' starts and stops.

        A time is a datetime, or how long ago, or text such as "12h" or "yesterday 18:00".
        """
        from ._history import read_history, when

        period = {"since": when(since), "until": when(until), "limit": limit}
        query = {**_query(type, where), "id": id, "changes": changes}
        return read_history(await self._ask("readHistory", **query, **period))

    @operation
    async def gone(
        self, type: Names | None = None, *where: str, since: When = None, limit: int | None = None
    ) -> History:
        """Returns the last departure of each match that was here and is not."""
        from ._history import read_history, when

        query = {**_query(type, where), "since": when(since), "limit": limit}
        return read_history(await self._ask("findGone", **query))

    @operation
    async def status(self) -> Status:
        """Returns the servers, the stores' health, what is missing, and what is wrong."""
        from ._history import read_status

        return read_status(await self._ask("siteStatus"))

    def service(
        self, type: Names | Item, *where: str, any: bool = False, timeout: float | None = None
    ) -> Service[M]:
        """Returns the one service that matches, or with `any` one of several, to be called.

        It contacts nobody yet. `timeout` bounds each call.
        """
        query = {"type": type.types, "id": type.id} if isinstance(type, Item) else {"type": type}
        return Service(self, {**query, "where": conditions(where), "any": any}, timeout)

    def space(self, name: str) -> Space[M]:
        """Returns the space of that name, which needs no creating."""
        from ._space import Space

        return Space(self, name)

    def mailbox(self, name: str) -> Mailbox[M]:
        from ._mailbox import Mailbox

        return Mailbox(self, name)

    @operation
    async def lock(
        self,
        name: str,
        *,
        timeout: float | None = None,
        lease: float | None = None,
        holder: str | None = None,
        on_wait: Callable[[int, str], object] | None = None,
    ) -> Lock[M]:
        """Waits for a lock, or raises Locked. `holder` is a name that others can see.

        `on_wait` is given the place in line and what is in the way, whenever they change.
        """
        params = {"lock": name, "wait": wait_time(timeout), "lease": duration(lease), "as": holder}
        request, data = await self._connection.open(
            self._mode, "acquireLock", params, on_wait=on_wait
        )
        return Lock(self, request, name, data["token"])

    @operation
    async def reserve(
        self,
        type: str | Item,
        *where: str,
        also: Iterable[str | Sequence[str]] = (),
        count: int = 1,
        timeout: float | None = None,
        lease: float | None = None,
        holder: str | None = None,
        on_wait: Callable[[int, str], object] | None = None,
    ) -> Reservation[M]:
        """Waits for the sole use of any device that matches, or raises Locked.

        It gets `count` of them, and as many for each of `also`, such as ("psu", "volts>=24"),
        all or none. With `timeout=0` it raises NoMatch if there are too few such devices.
        The other keywords are as for `lock`. Inside the `with` of another reservation, a wait
        that could never end raises Invalid or Locked.
        """
        from ._locks import Reservation, devices_query

        params = {"count": count, "wait": wait_time(timeout), "lease": duration(lease)}
        params.update({"as": holder, **devices_query(type, where, also)})
        request, data = await self._connection.open(
            self._mode, "reserveDevices", params, on_wait=on_wait
        )
        return Reservation(self, request, data)

    @operation
    async def book(
        self,
        type: str | Item,
        *where: str,
        seconds: float,
        also: Iterable[str | Sequence[str]] = (),
        count: int = 1,
        timeout: float | None = None,
        holder: str | None = None,
    ) -> list[Item]:
        """Is `reserve` for a set time, which outlasts this program. `unlock` ends it early."""
        from ._locks import devices_query

        params = {"count": count, "wait": wait_time(timeout), "for": duration(seconds)}
        params.update({"as": holder, **devices_query(type, where, also)})
        return [Item(data) for data in (await self._ask("reserveDevices", **params))["items"]]

    @operation
    async def extend(self, device: str | Item | LockInfo, seconds: float) -> LockInfo:
        """Has a booking end that long from now."""
        from ._locks import lock_name, read_lock_info

        params = {"lock": lock_name(device), "for": duration(seconds)}
        return read_lock_info(await self._ask("extendBooking", **params))

    @operation
    async def locks(self, prefix: str = "") -> list[LockInfo]:
        """Lists holders and waiters. The prefix "device:" gives those of devices."""
        from ._locks import read_lock_info

        return [read_lock_info(data) for data in await self._ask("listLocks", prefix=prefix)]

    @operation
    async def unlock(self, lock: str | Item | LockInfo, *, now: bool = False) -> LockInfo:
        """Frees a lock or a device by force, and returns who had it, or raises NoMatch.

        The next holder waits until the old one's lease is over, unless `now` is set.
        """
        from ._locks import LockInfo, lock_name, read_lock_info

        token = lock.fence or None if isinstance(lock, LockInfo) else None
        data = await self._ask("revokeLock", lock=lock_name(lock), token=token, now=now)
        return read_lock_info(data)

    @operation
    async def holders(self, lock: str) -> Stream[str | None, M]:
        """Gives the name of a lock's holder, or None for nobody, now and at each change."""
        return await open_stream(
            self, lambda holder: holder["name"] if holder["token"] else None, "watchLock", lock=lock
        )

    @operation
    async def transaction(self, *, lease: float | None = None) -> Transaction[M]:
        from ._space import Transaction

        params = {"lease": duration(lease)}
        request, data = await self._connection.open(self._mode, "beginTransaction", params)
        return Transaction(self, request, data["ref"])

    @operation
    async def publish(self, subject: str, value: object = None, /, **fields: Any) -> None:
        """Publishes a dict, a dataclass or named fields, and returns once a server has them."""
        await self._ask("publish", subject=subject, body=fields_json(value, fields))

    @operation
    async def subscribe(self, pattern: str, *, share: str | None = None) -> Stream[Message[M], M]:
        """Gives what is published from now on. Of those with one `share`, one gets each message."""
        return await open_stream(
            self, lambda data: Message(self, data), "subscribe", subject=pattern, share=share
        )

    @operation
    async def request(
        self, subject: str, value: object = None, /, *, timeout: float | None = 10, **fields: Any
    ) -> Message[M]:
        """Publishes, and returns the first reply. If nobody subscribes, it raises NoListeners."""
        params = {"timeout": wait_time(timeout), "body": fields_json(value, fields)}
        return Message(self, await self._ask("request", subject=subject, **params))

    @operation
    async def serve_forever(self) -> None:
        """Waits until the node is closed, while its methods are called."""
        await self._connection.exit.answer(self._mode)

    @operation
    async def close(self) -> None:
        """Gives back all that the node holds. It can be repeated."""
        await self._exit(None)

    async def _exit(self, exception: BaseException | None) -> None:
        await self._connection.close(self._mode)


def _query(type: Names | None, where: tuple[str, ...]) -> dict[str, Any]:
    return {"type": type, "where": conditions(where)}


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
