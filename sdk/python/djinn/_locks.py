"""Reservations, and the list of who holds what."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NamedTuple

from ._connection import Request
from ._errors import Invalid
from ._handles import Lock
from ._modes import Bound, M
from ._services import Item
from ._values import conditions, read_time


class Reservation(Lock[M]):
    """Devices that only this node may use. It is also `lost` if one of them goes.

    `items` has them in the order asked for, and `item` is the first.
    """

    _kind = "reservation of"

    def __init__(self, owner: Bound[M], request: Request, data: dict[str, Any]) -> None:
        self.items = [Item(each) for each in data["items"]]
        self.item = self.items[0]
        super().__init__(owner, request, ", ".join(i.name for i in self.items), data["token"])
        self._lock = lock_name(self.item)

    def _enter(self) -> None:
        _entered.set((*_enclosing(), self))


# The reservations whose `with` this thread or task has entered.
_entered: ContextVar[tuple[Reservation[Any], ...]] = ContextVar("entered", default=())


def _enclosing() -> list[Reservation[Any]]:
    return [each for each in _entered.get() if not each._request.done]


class LockInfo(NamedTuple):
    """A holder or a waiter. `state` is "held", "booked", "revoked", "waiting" or "free"."""

    lock: str
    state: str
    name: str
    host: str
    since: datetime | None
    until: datetime | None
    fence: int
    place: int
    device: str
    device_name: str
    wants: list[str]
    revoked_by: str


def read_lock_info(data: dict[str, Any]) -> LockInfo:
    return LockInfo(
        lock=data.get("lock", ""),
        state=data["state"],
        name=data["name"],
        host=data["host"],
        since=read_time(data["since"]) if "since" in data else None,
        until=read_time(data["until"]) if "until" in data else None,
        fence=data.get("token", 0),
        place=data.get("place", 0),
        device=data.get("device", ""),
        device_name=data.get("device_name", ""),
        wants=data.get("wants", []),
        revoked_by=data.get("revoked_by", ""),
    )


def lock_name(lock: str | Item | LockInfo) -> str:
    if isinstance(lock, Item):
        return f"device:{lock.id}"
    return lock.lock if isinstance(lock, LockInfo) else lock


def devices_query(
    type: str | Item, where: Iterable[str], also: Iterable[str | Sequence[str]]
) -> dict[str, Any]:
    """Returns the parameters that say what to reserve, and within which reservations."""
    if isinstance(also, str):
        raise Invalid(f'also is a list such as ["psu", ("dmm", "digits>=6")], not {also!r:.80}')
    others = [[each] if isinstance(each, str) else list(each) for each in also]
    return {
        **({"id": type.id} if isinstance(type, Item) else {"type": type}),
        "where": conditions(tuple(where)),
        "within": [str(each.fence) for each in _enclosing()],
        "body": [{"type": kind, "where": conditions(tuple(rest))} for kind, *rest in others],
    }
