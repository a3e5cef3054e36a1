"""Turns Python's functions into methods that others can list and call."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections import abc
from typing import Any

from ._errors import Invalid
from ._hints import allows_none, convert, describe, describe_fields, hints_of

_Parameter = inspect.Parameter


class Method:
    """A function whose parameters are the fields of a call's one argument.

    A lone parameter takes the whole argument if it is a dataclass or positional-only.
    """

    def __init__(self, name: str, function: abc.Callable[..., Any]) -> None:
        self.name, self._function = name, function
        self._hints = hints_of(function)
        inner = inspect.unwrap(function)
        self.is_async = any(
            inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f)
            for f in (function, inner)
        )
        self.streams = (
            inspect.isgeneratorfunction(inner)
            or inspect.isasyncgenfunction(inner)
            or typing.get_origin(self._hints.get("return")) in (abc.Iterator, abc.Generator)
        )
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some functions that are written in C have no signature.
            parameters = [_Parameter("fields", _Parameter.VAR_KEYWORD)]
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._named = {
            p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        }
        self._whole = len(self._named) == 1 and any(
            p.kind is p.POSITIONAL_ONLY or dataclasses.is_dataclass(self._hint(p.name))
            for p in self._named.values()
        )

    def _hint(self, name: str) -> Any:
        return self._hints.get(name, Any)

    def describe(self) -> dict[str, Any]:
        hints, result = {name: self._hint(name) for name in self._named}, self._hint("return")
        if self.streams:
            result = next(iter(typing.get_args(result)), Any)
        arg = describe(*hints.values()) if self._whole else hints and describe_fields(hints)
        summary = (inspect.getdoc(self._function) or "").partition("\n\n")[0]
        return {
            "name": self.name,
            "arg": arg or ("any" if self._takes_any else ""),
            "result": describe(result),
            "stream": self.streams,
            "doc": " ".join(summary.split()),
        }

    def invoke(self, arg: Any) -> Any:
        if arg is None:
            arg = {}
        elif self._whole or not isinstance(arg, dict):
            arg = {next(iter(self._named), "argument"): arg}
        if not self._takes_any and (unknown := arg.keys() - self._named.keys()):
            takes = ", ".join(self._named) or "none"
            raise Invalid(f"{self.name} has no parameter {min(unknown)!r:.80}: it takes {takes}")
        positional = []
        for name, parameter in self._named.items():
            if name in arg:
                arg[name] = convert(arg[name], self._hint(name), f"{name} of {self.name}")
            elif parameter.default is not parameter.empty:
                arg[name] = parameter.default
            elif name in self._hints and allows_none(self._hints[name]):
                arg[name] = None
            else:
                raise Invalid(f"{self.name} needs the parameter {name}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(arg.pop(name))
        return self._function(*positional, **arg)


def methods_of(source: object) -> dict[str, Method]:
    """Returns a dict's functions, or an object's public methods. No property is evaluated."""
    if isinstance(source, abc.Mapping):
        return {name: Method(name, function) for name, function in source.items()}
    if isinstance(source, type) or inspect.isroutine(source):
        raise Invalid(f"methods must be an object or a dict of functions, not {source!r:.80}")
    methods = {}
    for name in dir(source):
        member = inspect.getattr_static(source, name, None)
        wraps_routine = callable(member) and hasattr(member, "__wrapped__")
        is_method = inspect.isfunction(member) or isinstance(member, classmethod) or wraps_routine
        if not name.startswith("_") and is_method:
            methods[name] = Method(name, getattr(source, name))
    if not methods:
        raise Invalid(f"{source!r:.80} has no public methods in Python: give a dict of functions")
    return methods
