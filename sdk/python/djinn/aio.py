"""Djinn for asyncio. The classes are those of `djinn`, and whatever would block is awaited."""

from typing import Any

from . import _join, _node
from ._modes import Async, Pending
from ._process import Process

__all__ = ["Async", "Node", "join"]

Node = _node.Node[Async]


def join(**settings: Any) -> Pending[Node]:
    """Joins the group, as `djinn.join` does. Use it with `async with` or `await`."""
    if unknown := settings.keys() - (_join.join.__kwdefaults__ or {}).keys():
        raise TypeError(f"join() got an unexpected keyword argument {min(unknown)!r}")

    async def start() -> Node:
        return await _node.start(Async(), Process(settings))

    return Pending(start())
