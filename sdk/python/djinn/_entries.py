"""What a store keeps beside a tuple's fields."""

from __future__ import annotations

import os
from datetime import datetime
from typing import Any, NamedTuple

from ._values import read_time, read_tuple

# Twice what the store keeps, which it cuts in the middle.
_LONGEST_CAUSE = 4096


class Failure(NamedTuple):
    """A failed attempt. `attempts` counts them, this one included."""

    attempts: int
    error: str
    worker: str
    time: datetime | None


class Entry(NamedTuple):
    """A tuple, with its claim's `attempt`, `worker` and `since`, or when it is `due`."""

    tuple: Any
    attempt: int | None
    worker: str | None
    since: datetime | None
    due: datetime | None
    failure: Failure | None


def read_entry(data: dict[str, Any]) -> Entry:
    def time(members: dict[str, Any], name: str) -> datetime | None:
        return read_time(members[name]) if name in members else None

    failure = None
    if last := data.get("failure"):
        failure = Failure(last["attempts"], last["error"], last["worker"], time(last, "time"))
    claim = data.get("attempt"), data.get("worker"), time(data, "since")
    return Entry(read_tuple(data["tuple"]), *claim, time(data, "due"), failure)


def this_worker() -> str:
    import socket

    return f"{os.getpid()}@{socket.gethostname()}"


def cause_text(error: object) -> str:
    """Returns text as it is, and an exception with its type and where it was raised."""
    text = "" if error is None else str(error)
    if isinstance(error, BaseException):
        text, trace = f"{type(error).__name__}: {text}".removesuffix(": "), error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if trace:
            text += f" ({trace.tb_frame.f_code.co_filename}:{trace.tb_lineno})"
    if len(text) > _LONGEST_CAUSE:
        text = text[: _LONGEST_CAUSE // 2] + text[-_LONGEST_CAUSE // 2 :]
    return text.encode(errors="replace").decode()
