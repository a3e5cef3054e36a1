"""Services: as they are found, called and offered."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ._connection import Request
from ._errors import Error, Invalid, ServiceError, Unavailable
from ._handles import Held, Stream, open_stream
from ._modes import Bound, M, operation
from ._values import (
    Tuple,
    argument_json,
    is_dataclass,
    read_time,
    read_tuple,
    tuple_json,
    wait_time,
)

if TYPE_CHECKING:
    from datetime import datetime

Attributes = Mapping[str, Any] | Iterable[object]

_sticky_keys = itertools.count()


def attributes_json(attributes: Attributes) -> list[dict[str, Any]]:
    """Reads tuples, or a dict whose keys are as on the command line: "max", "Location.room"."""
    if isinstance(attributes, str):
        raise Invalid(f'attributes are a dict such as {{"max": 300}}, not {attributes!r:.80}')
    if isinstance(attributes, Tuple) or is_dataclass(attributes):
        return [tuple_json(attributes)]
    if not isinstance(attributes, Mapping):
        return [tuple_json(attribute) for attribute in attributes]
    by_type: dict[str, dict[str, Any]] = {}
    for path, value in attributes.items():
        kind, field = path.split(".", 1) if "." in path else ("Attr", path)
        by_type.setdefault(kind, {})[field] = value
    return [tuple_json(kind, fields) for kind, fields in by_type.items()]


class Item:
    """A service as it is registered. `item["max"]` and `item["Location.room"]` are attributes."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.id: str = data["id"]
        self.types: list[str] = data["types"]
        self.name: str = data["name"]
        self.endpoints: list[tuple[str, str]] = [
            (endpoint["protocol"], endpoint["addr"]) for endpoint in data["endpoints"]
        ]
        self.attributes: list[Tuple] = [read_tuple(each) for each in data["attributes"]]

    def addrs(self, protocol: str = "tcp") -> list[str]:
        """Returns each "host:port" that speaks a protocol, the best for this machine first."""
        return [addr for spoken, addr in self.endpoints if spoken == protocol]

    def get(self, path: str, default: Any = None) -> Any:
        kind, field = path.split(".", 1) if "." in path else ("", path)
        for attribute in self.attributes:
            if field in attribute and (not kind or f"{attribute.type}/".startswith(f"{kind}/")):
                return attribute[field]
        return default

    def __getitem__(self, path: str) -> Any:
        if (value := self.get(path)) is None:
            raise KeyError(path)
        return value

    def __contains__(self, path: str) -> bool:
        return self.get(path) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"<Item {self.types[0]} {self.name!r} {self.id}>"


class _Step(NamedTuple):
    kind: str
    item: Item | None
    reason: str


class Change(_Step):
    """A step of a watch: "added", "changed" or "removed", or with no item "synced" or "stale".

    It unpacks as (kind, item, reason). `detail` explains a removal to people.
    """

    detail: str = ""
    time: datetime | None = None


def read_change(data: dict[str, Any]) -> Change:
    item = Item(data["item"]) if "item" in data else None
    change = Change(data["event"], item, data.get("reason", ""))
    change.detail = data.get("detail", "")
    change.time = read_time(data["time"]) if "time" in data else None
    return change


class Service(Bound[M]):
    """A service to call: `lamp.On(level=80)`. It stays with the first item that it uses."""

    def __init__(self, owner: Bound[M], query: dict[str, Any], timeout: float | None) -> None:
        super().__init__(owner)
        self._query = {**query, "sticky": next(_sticky_keys)}
        self._timeout = wait_time(timeout)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)

        def call(arg: object = None, /, *more: object, **fields: Any) -> Any:
            if more:
                raise TypeError(f"several arguments need their names, as in {method}(x=1, y=2)")
            return self._mode.run(self._call(method, arg, fields))

        return call

    async def _call(self, method: str, arg: object, fields: dict[str, Any]) -> Any:
        body = argument_json(arg, fields)
        try:
            return await self._ask(
                "callByTemplate", **self._query, method=method, timeout=self._timeout, body=body
            )
        except Unavailable as error:
            if Unavailable.code in error.codes:
                raise
            # It is the method that reached no server, so it has run and is not safe to repeat.
            raise ServiceError(str(error), error.code) from None

    @operation
    async def call(self, method: str, arg: object = None, /, **fields: Any) -> Any:
        """Calls a method by name, as for one that is named like a method of this class."""
        return await self._call(method, arg, fields)

    @operation
    async def stream(self, method: str, arg: object = None, /, **fields: Any) -> Stream[Any, M]:
        """Calls a method that answers with many elements. Closing the stream stops it."""
        params = {**self._query, "method": method, "body": argument_json(arg, fields)}
        return await open_stream(self, _same, "callByTemplate", **params, stream=True)

    @operation
    async def events(self, name: str, filter: object = None, /, **fields: Any) -> Stream[Any, M]:
        """Subscribes to the service's events of that name, through its restarts."""
        body = argument_json(filter, fields)
        return await open_stream(self, _same, "watchEvents", **self._query, events=name, body=body)

    @operation
    async def item(self) -> Item:
        """Returns the item that calls go to."""
        return Item(await self._ask("resolveService", **self._query))

    @operation
    async def methods(self) -> list[dict[str, Any]]:
        """Describes each method by its name, arg, result, stream and doc."""
        item = await self._ask("resolveService", **self._query)
        return list(await self._ask("listMethods", id=item["id"]))


def _same(value: Any) -> Any:
    return value


class Registration(Held[M]):
    """A service that this node offers, until either is closed. `item` is as others see it."""

    def __init__(self, owner: Bound[M], request: Request, item: Item) -> None:
        super().__init__(owner, request)
        self.item = item

    @operation
    async def update(
        self, *, name: str | None = None, attributes: Attributes | None = None
    ) -> None:
        """Replaces the name, or all of the attributes."""
        listed = None if attributes is None else attributes_json(attributes)
        body = {"name": name, "attributes": listed}
        self.item = Item(await self._ask("updateService", id=self.item.id, body=body))

    @operation
    async def emit(self, events: str, value: object = None, /, **fields: Any) -> None:
        """Sends an event to its subscribers, without waiting for them."""
        body = argument_json(value, fields)
        await self._ask("emitEvent", id=self.item.id, events=events, body=body)

    @operation
    async def close(self, detail: str = "") -> None:
        """Removes the item, and withdraws its methods. `detail` tells watchers why."""
        if detail and not self._request.done:
            with suppress(Error):  # It has ended already.
                await self._ask("explainService", id=self.item.id, detail=detail)
        await self._give_back()
