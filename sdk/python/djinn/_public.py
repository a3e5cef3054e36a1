"""The names that the package offers."""

import djinn.aio as aio

from ._bus import Message
from ._entries import Entry, Failure
from ._errors import (
    AgentDied,
    Ambiguous,
    Closed,
    Conflict,
    Denied,
    Error,
    Forked,
    Invalid,
    LeaseLost,
    LimitExceeded,
    Locked,
    NoListeners,
    NoMatch,
    NoMethod,
    NotFound,
    OutcomeUnknown,
    ServiceError,
    Timeout,
    Unavailable,
)
from ._handles import Lock, Stream
from ._history import History, PastEvent, Problem, Status
from ._incoming import Call, current_call
from ._join import join
from ._locks import LockInfo, Reservation
from ._mailbox import Mailbox
from ._node import Node
from ._registers import Register, Value
from ._services import Change, Item, Registration, Service
from ._space import Job, Space, Transaction
from ._values import Tuple

__all__ = [
    "AgentDied",
    "Ambiguous",
    "Call",
    "Change",
    "Closed",
    "Conflict",
    "Denied",
    "Entry",
    "Error",
    "Failure",
    "Forked",
    "History",
    "Invalid",
    "Item",
    "Job",
    "LeaseLost",
    "LimitExceeded",
    "Lock",
    "LockInfo",
    "Locked",
    "Mailbox",
    "Message",
    "NoListeners",
    "NoMatch",
    "NoMethod",
    "Node",
    "NotFound",
    "OutcomeUnknown",
    "PastEvent",
    "Problem",
    "Register",
    "Registration",
    "Reservation",
    "Service",
    "ServiceError",
    "Space",
    "Status",
    "Stream",
    "Timeout",
    "Transaction",
    "Tuple",
    "Unavailable",
    "Value",
    "aio",
    "current_call",
    "join",
]
