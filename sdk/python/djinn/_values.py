"""Python's values as Djinn's JSON, and back."""

from __future__ import annotations

import binascii
import enum
import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ._errors import Invalid

if TYPE_CHECKING:
    import datetime

T = TypeVar("T")

# A map's own key that is spelt like a tag gains a "$" in JSON.
_TAG = re.compile(r"\$+(bytes|time)")
# These have no zone, and tolist() would make bare integers of the finer ones.
_NUMPY_TIME = r"(datetime|timedelta)64\[\w+\]"
_NOT_FINITE = {"NaN": math.nan, "+Inf": math.inf, "-Inf": -math.inf}


class Tuple(dict[str, Any]):
    """A type name with named fields, such as `Tuple("Job", frame=7)`. It is a dict of them."""

    def __init__(self, type: str, fields: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        super().__init__(fields or {}, **more)
        self.type = type

    def to(self, kind: type[T]) -> T:
        """Returns the fields as a dataclass. Those that it lacks are skipped."""
        from ._hints import convert

        converted: T = convert(dict(self), kind, self.type)
        return converted

    def __eq__(self, other: object) -> bool:
        return getattr(other, "type", self.type) == self.type and dict(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"Tuple({self.type!r}, {dict(self)!r})"


def is_dataclass(value: object) -> bool:
    """Is `dataclasses.is_dataclass`, without the time that importing it takes."""
    return hasattr(value, "__dataclass_fields__")


def type_name(kind: str | type | None) -> str | None:
    """Returns the tuple type for a name, or for a dataclass, which may set `tuple_type`."""
    if kind is None or isinstance(kind, str):
        return kind
    if not isinstance(kind, type) or not is_dataclass(kind):
        raise Invalid(f"ask by a type name or a dataclass, and then conditions, not {kind!r:.80}")
    return getattr(kind, "tuple_type", kind.__name__)


def conditions(where: tuple[str, ...]) -> tuple[str, ...]:
    for condition in where:
        if not isinstance(condition, str):
            advice = "a time to wait is timeout=" if isinstance(condition, (int, float)) else ""
            advice = advice or 'each is an argument of its own, such as "frame>5"'
            raise Invalid(f"{condition!r:.80} is not a condition: {advice}")
    return where


def tuple_json(value: object, fields: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Returns the JSON for a Tuple, a dataclass, or a type name with its fields."""
    if isinstance(value, str):
        return {"type": value, "fields": to_json(fields or {})}
    if not fields and isinstance(value, Tuple):
        return {"type": value.type, "fields": to_json(value)}
    if not fields and is_dataclass(type(value)):
        return {"type": type_name(type(value)), "fields": to_json(value)}
    raise Invalid(f"give a dataclass, a djinn.Tuple, or a type name and fields, not {value!r:.80}")


def tuples_json(values: tuple[object, ...], fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Is `tuple_json` for any number of tuples, or for one type name with its fields."""
    if fields and len(values) != 1:
        raise Invalid('fields go with one type name, as in write("Job", frame=7)')
    return [tuple_json(value, fields) for value in values]


def read_tuple(data: dict[str, Any], kind: str | type | None = None) -> Any:
    """Returns a Tuple, or an instance of kind if that is a class."""
    found = Tuple(data["type"], data["fields"])
    return found.to(kind) if isinstance(kind, type) else found


def argument_json(value: object, fields: Mapping[str, Any]) -> Any:
    """Returns the JSON for something that is given either whole or as named fields."""
    if fields and value is not None:
        raise Invalid("give either one value or named fields, not both")
    return to_json(fields or value)


def to_json(value: Any) -> Any:
    """Returns value in the types that JSON has."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return {"$float": "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"}
    if isinstance(value, (dict, Mapping)):
        return {_escape(key): to_json(member) for key, member in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [to_json(element) for element in value]
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"$bytes": binascii.b2a_base64(bytes(value), newline=False).decode()}
    import datetime

    if isinstance(value, datetime.datetime):
        if value.utcoffset() is None:
            raise Invalid(f"the time {value} has no zone: call astimezone() on it")
        return {"$time": value.astimezone(datetime.timezone.utc).isoformat()}
    if isinstance(value, enum.Enum):
        return to_json(value.value)
    if is_dataclass(type(value)):
        import dataclasses

        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        if re.fullmatch(_NUMPY_TIME, dtype := str(getattr(value, "dtype", ""))):
            raise Invalid(f"a {dtype} cannot be sent: give a datetime with a zone, or a number")
        return to_json(value.tolist())
    raise Invalid(f"a value of the type {type(value).__name__} cannot be sent")


def _escape(key: object) -> str:
    if not isinstance(key, str):
        raise Invalid(f"the key {key!r:.80} is not text, as every key of a dict must be")
    return "$" + key if key[:1] == "$" and _TAG.fullmatch(key) else key


def read_time(text: str) -> datetime.datetime:
    """Reads RFC 3339 in UTC, with a fraction of any length."""
    import datetime

    whole, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.datetime.fromisoformat(f"{whole}.{fraction:0<6.6}+00:00")


def _untag(members: dict[str, Any]) -> Any:
    if "$bytes" in members:
        return binascii.a2b_base64(members["$bytes"])
    if "$time" in members:
        return read_time(members["$time"])
    if len(members) == 1 and str(members.get("$float")) in _NOT_FINITE:
        return _NOT_FINITE[members["$float"]]
    return {key[1:] if _TAG.fullmatch(key) else key: value for key, value in members.items()}


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_decode_plain = json.JSONDecoder().decode
_decode_tagged = json.JSONDecoder(object_hook=_untag).decode


def dump_line(message: dict[str, Any]) -> bytes:
    try:
        return (_encode(message) + "\n").encode()
    except UnicodeEncodeError as error:
        raise Invalid(f"text is not valid Unicode, so send it as bytes: {error}") from None


def load_line(line: bytes, *, tags: bool = True) -> dict[str, Any]:
    decode = _decode_tagged if tags and b'"$' in line else _decode_plain
    message: dict[str, Any] = decode(line.decode())
    return message


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{_seconds(seconds):.9f}s"


def wait_time(timeout: float | None) -> str | None:
    """Returns how long to wait. None is for ever, and a time that has passed is no wait."""
    return "forever" if timeout is None or _seconds(timeout) > 1e9 else duration(max(timeout, 0))


def _seconds(time: float) -> float:
    if not hasattr(time, "__float__"):
        raise Invalid(f"a time is a number of seconds, not {time!r:.80}")
    return float(time)
