import asyncio
from datetime import datetime, timedelta, timezone

import pytest

import djinn
import djinn.aio


@pytest.fixture
def bench(peer):
    devices = {
        name: peer.register(name.split("-")[0], name=name, attributes={"bw": bw})
        for name, bw in {"scope-1": 100, "scope-2": 500, "psu-1": 0}.items()
    }
    peer.wait("scope", count=2, timeout=20), peer.wait("psu", timeout=20)
    return devices


def test_a_reservation_is_exclusive(node, peer, bench):
    with node.reserve("scope", "bw>=500", also=["psu"], holder="ci") as held:
        assert [item.name for item in held.items] == ["scope-2", "psu-1"]
        assert [item.name for item in peer.find("scope", free=True)] == ["scope-1"]
        assert {(row.device_name, row.name, row.fence) for row in peer.locks()} == {
            ("scope-2", "ci", held.fence),
            ("psu-1", "ci", held.fence),
        }
        with pytest.raises(djinn.Locked, match="scope-2 is held by ci"):
            peer.reserve("scope", count=2, timeout=0)
        with pytest.raises(djinn.NoMatch):
            peer.reserve("scope", also=[("psu", "bw>0")], timeout=0)
    assert peer.reserve(held.item, timeout=0).fence > held.fence


def test_a_nested_reservation_does_not_wait_for_itself(node, bench):
    with node.reserve("psu"), node.reserve("scope"):
        with pytest.raises(djinn.Invalid, match="psu-1 is reserved by the job .* both at once"):
            node.reserve("psu")
    with node.reserve("psu", timeout=20):
        pass


def test_tasks_wait_for_each_other_but_not_for_themselves(djinn_server, bench):
    async def job(node):
        async with node.reserve("psu"):
            with pytest.raises(djinn.Invalid, match="both at once"):
                await node.reserve("psu")

    async def main():
        async with djinn.aio.join(**djinn_server.settings) as node:
            await asyncio.gather(job(node), job(node))

    asyncio.run(main())


def test_nothing_is_called_free_without_a_store(djinn_server, bench):
    with djinn_server.join(store="none") as node:
        assert len(node.wait("scope", count=2, timeout=20)) == 2
        with pytest.raises(djinn.Unavailable, match="cannot tell what is reserved"):
            node.find("scope", free=True)


def test_a_device_that_goes_is_a_loss(node, bench):
    with pytest.raises(djinn.LeaseLost, match="psu-1 has gone"), node.reserve("psu") as held:
        bench["psu-1"].close()
        assert held.wait_lost(20)
    assert not node.locks()


def test_a_booking_is_extended_and_ended(node, peer, bench):
    [psu] = node.book("psu", seconds=60, holder="calibration")
    node.close()
    until = peer.extend(psu, 7200).until
    assert abs(until - datetime.now(timezone.utc) - timedelta(hours=2)) < timedelta(minutes=1)
    assert peer.unlock(psu).state == "free" and not peer.locks()


def test_a_holder_learns_of_a_forced_unlock(node, peer):
    with pytest.raises(djinn.LeaseLost, match="by force"), node.lock("l", lease=3600) as lock:
        assert peer.unlock(peer.locks()[0]).state == "revoked"
        assert lock.wait_lost(20)
    assert peer.lock("l", timeout=0).fence > lock.fence


def test_a_waiter_sees_its_place(node, peer, bench):
    for take in (lambda n, **k: n.reserve("psu", **k), lambda n, **k: n.lock("psu-1", **k)):
        held, seen = take(peer, holder="ci"), []

        def on_wait(place, reason, held=held, seen=seen):
            seen.append((place, reason.split(" on ")[0]))
            held.release()

        take(node, timeout=20, on_wait=on_wait).release()
        assert seen[0] == (1, "psu-1 is held by ci")
