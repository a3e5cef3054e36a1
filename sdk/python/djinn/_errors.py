"""The exceptions, and how Djinn's error codes become them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Error(Exception):
    """Any failure of Djinn's. `code` names it for programs, and `codes` has all that it carries.

    A method may raise one with a code of its own, such as "oven.hot", which its caller then sees.
    """

    code = ""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code or self.code
        self.codes: tuple[str, ...] = (self.code,) if self.code else ()


class Invalid(Error, ValueError):
    """The input can never be accepted."""

    code = "invalid"


class LimitExceeded(Error):
    """The input or the load is past a limit, which the message names."""

    code = "limit"


class Denied(Error):
    """This node's key does not allow it."""

    code = "denied"


class NotFound(Error, LookupError):
    """What was asked for is not there."""


class NoMatch(NotFound):
    """No service, tuple or message matched in time."""

    code = "no-match"


class NoMethod(NotFound):
    """The service has no method of that name."""

    code = "no-method"


class NoListeners(NotFound):
    """Nobody subscribes to a request's subject."""

    code = "bus-no-listeners"


class Conflict(Error):
    """Something else is in the way, or a transaction cannot go on."""


class Ambiguous(Conflict):
    """Several services match where one was wanted."""

    code = "ambiguous"


class Locked(Conflict):
    """Another holder kept the lock for the whole wait."""

    code = "store.locked"


class LeaseLost(Error):
    """A lock or a claim ran out, so another may have it."""

    code = "unknown-lease"


class Unavailable(Error):
    """No server, store or service was in reach. Nothing ran, so it is safe to try again."""

    code = "unreachable"


class OutcomeUnknown(Error):
    """Contact was lost, and the operation may have run."""

    code = "outcome-unknown"


class Timeout(Error, TimeoutError):
    """The time ran out. The operation may have run."""

    code = "deadline"


class ServiceError(Error):
    """The called method failed. `code` is the method's own, if it gave one."""

    code = "service-failed"


class Closed(Error):
    """The node, or the thing that was used, is closed."""

    code = "closed"


class AgentDied(Closed):
    """The node's child process ended, or could not start. Join again for a new one."""


class Forked(Closed):
    """The node belongs to the process that this one was forked from."""


_BY_CODE: dict[str, type[Error]] = {
    **{kind.code: kind for kind in (NoMatch, NoMethod, NoListeners, Ambiguous, Locked, Closed)},
    "canceled": Closed,
    "bus-in-doubt": OutcomeUnknown,
    "outcome-unknown": OutcomeUnknown,
}

# The agent sorts codes by HTTP's statuses, so a new code finds its class with no change here.
_BY_STATUS: dict[int, type[Error]] = {
    400: Invalid,
    403: Denied,
    404: NotFound,
    409: Conflict,
    410: LeaseLost,
    422: LimitExceeded,
    502: ServiceError,
    503: Unavailable,
    504: Timeout,
}


def from_rpc(error: dict[str, Any]) -> Error:
    """Returns the exception for an error from the agent."""
    data = error["data"]
    kind = _BY_CODE.get(data["code"]) or _BY_STATUS.get(data["status"], Error)
    exception = kind(error["message"], data["codes"][-1] if kind is ServiceError else data["code"])
    exception.codes = tuple(data["codes"])
    return exception


def to_rpc(exception: BaseException) -> dict[str, Any]:
    """Returns the error that a method's caller gets."""
    codes: tuple[str, ...] = ()
    message = f"{type(exception).__name__}: {exception}"
    if isinstance(exception, Error):
        codes, message = exception.codes, str(exception)
    message = message[:4096].encode(errors="backslashreplace").decode()
    return {"code": -32000, "message": message, "data": {"codes": codes}}
