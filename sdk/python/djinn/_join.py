"""Joining. The agent starts first, and finds a server while the rest of the package is imported."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike

from ._process import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._modes import Blocking
    from ._node import Node

Names = str | Sequence[str]
Path = str | PathLike[str]


def join(
    *,
    group: Names | None = None,
    locator: Names | None = None,
    multicast: bool | None = None,
    no_peers: bool | None = None,
    iface: Names | None = None,
    store: Names | None = None,
    state: Path | None = None,
    key_file: Path | None = None,
    acl_file: Path | None = None,
    config: Path | None = None,
    timeout: float | None = None,
) -> Node[Blocking]:
    """Joins the group, without waiting for a server.

    The settings are the command line's global flags, and default to its DJINN_ variables.
    """
    process = Process(dict(locals()))
    try:
        from ._modes import Blocking
        from ._node import start
    except BaseException:  # Such as Ctrl-C.
        process.abandon()
        raise
    return Blocking().run(start(Blocking(), process))
