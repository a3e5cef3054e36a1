"""What type hints say about values: how to check and convert them, and how to describe them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections import abc
from datetime import datetime
from typing import Any

from ._errors import Invalid

_SCALARS: dict[object, str] = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "text",
    bytes: "bytes",
    datetime: "time",
}
_LISTS = (list, tuple, set, frozenset, abc.Sequence, abc.Iterable)
_MAPS = (dict, abc.Mapping)
_UNIONS = (typing.Union, types.UnionType)


def hints_of(owner: Any) -> dict[str, Any]:
    """Returns the hints of a function or class, or none if they name what cannot be found."""
    try:
        return typing.get_type_hints(owner)
    except (NameError, TypeError):
        return {}


@functools.lru_cache(maxsize=1024)
def _fields_of(kind: Any) -> list[tuple[dataclasses.Field[Any], Any]]:
    hints = hints_of(kind)
    return [(f, hints.get(f.name, Any)) for f in dataclasses.fields(kind) if f.init]


def allows_none(hint: Any) -> bool:
    """Djinn leaves out a field that is None, so one with such a hint may be absent."""
    return hint is Any or typing.get_origin(hint) in _UNIONS and type(None) in typing.get_args(hint)


def convert(value: Any, hint: Any, where: str) -> Any:
    """Returns a received value as the hint asks. A hint that Djinn has no form for takes any."""
    if hint is Any or type(value) is hint:
        return value
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in _UNIONS:
        for choice in sorted(args, key=lambda choice: type(value) is not choice):
            try:
                return convert(value, choice, where)
            except Invalid:
                continue
    elif origin is typing.Literal:
        if value in args:
            return value
    elif origin in _SCALARS or origin is type(None):
        if hint is float and type(value) is int:
            return float(value)
        if hint is int and type(value) is float and value.is_integer():
            return int(value)
    elif origin in _LISTS:
        hints = _element_hints(origin, args, len(value)) if isinstance(value, list) else None
        if hints is not None and len(hints) == len(value):
            elements = [convert(v, hints[i], f"{where}[{i}]") for i, v in enumerate(value)]
            return origin(elements) if origin in (tuple, set, frozenset) else elements
    elif origin in _MAPS:
        if isinstance(value, dict):
            member = args[1] if args else Any
            return {key: convert(v, member, f"{where}.{key}") for key, v in value.items()}
    elif dataclasses.is_dataclass(origin):
        if isinstance(value, dict):
            return _instance(origin, value, where)
    elif isinstance(origin, enum.EnumMeta):
        try:
            return origin(value)
        except ValueError:
            pass
    else:
        return value
    raise Invalid(f"{where} must be {describe(hint) or 'absent'}, not {value!r:.80}")


def _element_hints(origin: Any, args: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    if origin is tuple and args and args[-1] is not ...:
        return args
    return (args[0] if args else Any,) * count


def _instance(kind: Any, members: dict[str, Any], where: str) -> Any:
    values = {}
    for field, hint in _fields_of(kind):
        if field.name in members:
            values[field.name] = convert(members[field.name], hint, f"{where}.{field.name}")
        elif allows_none(hint):
            values[field.name] = None
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise Invalid(f"{where} lacks the field {field.name}")
    return kind(**values)


def describe(hint: Any, within: tuple[Any, ...] = ()) -> str:
    """Returns a shape as Go's methods give theirs, such as "{level: int, tags: [text]}"."""
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is None or hint is type(None):
        return ""
    if origin in _UNIONS:
        return _common([describe(choice, within) for choice in args if choice is not type(None)])
    if origin is typing.Literal:
        return " | ".join(map(repr, args))
    if isinstance(origin, enum.EnumMeta):
        return " | ".join(repr(member.value) for member in typing.cast(Any, origin))
    if origin in _LISTS:
        return f"[{_common([describe(arg, within) for arg in args if arg is not ...])}]"
    if origin in _MAPS:
        return f"{{text: {describe(args[1], within) if args else 'any'}, ...}}"
    if origin in within:
        return str(origin.__name__)
    if dataclasses.is_dataclass(origin):
        hints = {field.name: hint for field, hint in _fields_of(typing.cast(Any, origin))}
        return describe_fields(hints, (*within, origin))
    return _SCALARS.get(origin, "any")


def describe_fields(hints: dict[str, Any], within: tuple[Any, ...] = ()) -> str:
    return "{" + ", ".join(f"{name}: {describe(h, within)}" for name, h in hints.items()) + "}"


def _common(shapes: list[str]) -> str:
    return shapes[0] if len(set(shapes)) == 1 else "any"
