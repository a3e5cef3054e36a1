"""What happened to services, and how the site is."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ._services import Item
from ._values import read_time

When = datetime | timedelta | float | str | None


def when(moment: When) -> str | None:
    """Spells a time, or how long ago in seconds, or passes on text such as "yesterday"."""
    if isinstance(moment, datetime):
        return moment.astimezone().isoformat()
    if isinstance(moment, timedelta):
        moment = moment.total_seconds()
    return moment if moment is None or isinstance(moment, str) else f"{moment:f}s"


class PastEvent(NamedTuple):
    """An item "added", "changed" or "removed", or with no item a server "started" or "stopped"."""

    time: datetime
    kind: str
    item: Item | None
    previous: Item | None
    reason: str
    detail: str
    server: str
    deliberate: bool = False
    """The removal was meant: the item was closed or deregistered, or its command succeeded."""


def read_past_event(data: dict[str, Any]) -> PastEvent:
    item, previous = (Item(data[key]) if key in data else None for key in ("item", "previous"))
    reason, detail, server = (data.get(key, "") for key in ("reason", "detail", "server"))
    time, deliberate = read_time(data["time"]), data.get("deliberate", False)
    return PastEvent(time, data["event"], item, previous, reason, detail, server, deliberate)


class History(list[PastEvent]):
    """Events, oldest first. `more` says that the limit left out older ones.

    `partial` says that a server did not give its record, and `notes` say why events may be missing.
    """

    def __init__(
        self, events: Iterable[PastEvent], more: bool, notes: list[str], partial: bool = False
    ) -> None:
        super().__init__(events)
        self.more, self.notes, self.partial = more, notes, partial


def read_history(data: dict[str, Any]) -> History:
    events = map(read_past_event, data["events"])
    return History(events, data["more"], data["notes"], data["partial"])


class Problem(NamedTuple):
    """Something that an operator should mend."""

    detail: str
    remedy: str


class Status(NamedTuple):
    """One look at the site. Servers, stores and counts are as in `djinn status --json`."""

    ok: bool
    servers: list[dict[str, Any]]
    stores: list[dict[str, Any]]
    counts: dict[str, int]
    missing: list[PastEvent]
    problems: list[Problem]
    notes: list[str]


def read_status(data: dict[str, Any]) -> Status:
    missing = [read_past_event(each) for each in data["missing"]]
    problems = [Problem(each["detail"], each["remedy"]) for each in data["problems"]]
    servers, stores, counts = data["servers"], data["stores"], data["counts"]
    return Status(data["ok"], servers, stores, counts, missing, problems, data["notes"])
