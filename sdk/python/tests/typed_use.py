"""mypy checks that each mode's operations have the types that its callers get."""

from typing_extensions import assert_type

import djinn
import djinn.aio


def blocking(node: djinn.Node) -> None:
    assert_type(node.find("lamp"), list[djinn.Item])
    with node.lock("scope") as lock:
        assert_type(lock.wait_lost(), bool)
    for job in node.space("render").work("Job"):
        assert_type(job, djinn.Job)
    node.lock(7)  # type: ignore[arg-type]


async def awaiting(node: djinn.aio.Node) -> None:
    assert_type(await node.find("lamp"), list[djinn.Item])
    async with node.lock("scope") as lock:
        assert_type(await lock.wait_lost(), bool)
    async for change in await node.watch("lamp"):
        assert_type(change, djinn.Change)
