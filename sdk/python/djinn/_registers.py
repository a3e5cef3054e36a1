"""Registers: the named values of a space."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._errors import Conflict
from ._handles import Stream, open_stream
from ._modes import Bound, M, operation
from ._values import to_json

T = TypeVar("T")


class Value(NamedTuple):
    """The state of a register. While it is unset, the value is None and the version 0."""

    name: str
    value: Any
    version: int


async def watch_registers(
    owner: Bound[M], read: Callable[[Any], T], space: str, names: tuple[str, ...]
) -> Stream[T, M]:
    stream = await open_stream(owner, read, "watchRegisters", space=space, name=names)
    stream._ignored += ("synced",)
    return stream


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

    @operation
    async def watch(self) -> Stream[Any, M]:
        """Gives the value now, and then after each change."""
        space, name = self._place["space"], self._place["register"]
        return await watch_registers(self, lambda state: state["value"], space, (name,))
