import os
from datetime import datetime, timedelta, timezone

import pytest

from djinn import Tuple


def test_values_are_listed_and_watched(node, peer):
    bench = peer.space("bench")
    bench.register("volts").set(3.3)
    everything, mode = node.space("bench").watch_values(), bench.register("mode").watch()
    bench.register("mode").set({"raw": b"\xff"})
    bench.register("volts").clear()
    changes = [everything.get(20)[:2] for _ in range(3)]
    assert changes == [("volts", 3.3), ("mode", {"raw": b"\xff"}), ("volts", None)]
    assert [mode.get(20), mode.get(20)] == [None, {"raw": b"\xff"}]
    assert bench.values() == {"mode": {"raw": b"\xff"}}


def test_a_failure_keeps_its_cause_and_can_be_retried(node):
    space = node.space("s")
    space.write("Job", n=0)
    with pytest.raises(ZeroDivisionError), space.claim(attempts=1) as job:
        (claimed,) = space.claims()
        print(1 / job["n"])
    assert claimed.worker.startswith(f"{os.getpid()}@")
    (failed,) = space.failures("Job", "n=0")
    assert (failed.tuple, failed.failure.attempts) == (Tuple("Job", n=0), 1)
    assert failed.failure.error.startswith("ZeroDivisionError: division by zero (")
    assert abs(datetime.now(timezone.utc) - failed.failure.time) < timedelta(minutes=1)
    assert (space.retry("Job", "n=1"), space.retry(), space.failures()) == (0, 1, [])
    assert space.claim(timeout=0).attempt == 1


def test_delays_and_backoff(node):
    space = node.space("s")
    space.after(3600).write("Later")
    space.write("Job")
    space.claim(backoff=60, worker="ann").fail("no licence")
    later, job = space.delayed()
    assert space.count() == 0
    assert (later.failure, job.failure[:3]) == (None, (1, "no licence", "ann"))
    assert timedelta(minutes=58) < later.due - job.due < timedelta(minutes=60)


def test_a_mailbox_keeps_messages_of_the_bus(node, peer):
    box = node.mailbox("door")
    box.create()
    box.subscribe("alarms", subject="alarm.>")
    peer.publish("alarm.fire", floor=2)
    with box.receive(20) as message:
        assert (message["subject"], message["fields"]) == ("alarm.fire", {"floor": 2})
