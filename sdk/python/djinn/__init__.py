"""Find services on a LAN, call them and share work. Start with `join`, or `djinn.aio.join`."""

# The rest is imported on first use, so that `join` can start the agent before that.
from ._join import join as join

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def _load() -> dict[str, object]:
        from . import _public

        for name in ("__all__", *_public.__all__):
            globals().setdefault(name, getattr(_public, name))  # A test may have patched it.
        return globals()

    def __getattr__(name: str) -> object:
        # The import of a private module asks for it here first.
        if (name == "__all__" or not name.startswith("_")) and name in _load():
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(_load())
