"""Djinn for asyncio. The classes are those of `djinn`, and whatever would block is awaited."""

from typing import Any

from . import _node
from ._modes import Async, Pending

__all__ = ["Async", "Node", "join"]

Node = _node.Node[Async]


def join(**settings: Any) -> Pending[Node]:
    """Joins the group, as `djinn.join` does. Use it with `async with` or `await`."""
    if unknown := settings.keys() - (_node.join.__kwdefaults__ or {}).keys():
        raise TypeError(f"join() got an unexpected keyword argument {min(unknown)!r}")
    return Pending(_node.start(Async(), settings))
