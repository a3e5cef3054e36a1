from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import djinn
from djinn import Tuple


@dataclass
class Frame:
    number: int
    size: tuple[int, int] = (4, 3)


def test_dataclasses_are_tuples(node):
    space = node.space("s")
    written = space.watch(Frame, "number>98")
    space.write(*map(Frame, range(100)))
    assert written.get(20) == Frame(99)
    assert space.read("Frame", "number=5") == Tuple("Frame", number=5, size=[4, 3])
    assert space.take(Frame) == Frame(0)
    assert [frame.number for frame in space.scan(Frame)] == list(range(1, 100))
    space.delete()
    with pytest.raises(djinn.NoMatch):
        space.take(timeout=0.01)


def test_a_tuple_that_does_not_fit_is_set_aside(node):
    space = node.space("s")
    space.write(Tuple("Frame", number="one"), Tuple("Frame"), Frame(3))
    with pytest.raises(djinn.Invalid, match="Frame.number must be int"):
        space.take(Frame)
    assert space.claim(Frame).value == Frame(3)
    assert node.space("s.failed").count() + len(space.delayed()) == 2
    assert "Frame.number must be int" in space.failures()[0].failure.error


def test_a_leased_tuple_vanishes(node, eventually):
    node.space("s").write_leased(0.1, "Ping")
    eventually(lambda: node.space("s").count() == 0)


def test_an_exception_fails_the_job(node):
    space, attempts = node.space("s"), []
    space.write(Frame(0), Frame(2))
    for job in space.work(Frame, until_empty=True, attempts=3, backoff=0.01):
        attempts.append((job["number"], job.attempt))
        try:
            with job:
                job.result("Started")
                job.result("Image", half=1 / job.value.number)
        except ZeroDivisionError:
            pass
    assert sorted(attempts) == [(0, 1), (0, 2), (0, 3), (2, 1)]
    assert list(space.scan()) == [Tuple("Started"), Tuple("Image", half=0.5)]
    assert node.space("s.failed").take(Frame) == Frame(0)


def test_a_refused_result_fails_the_job(node):
    node.space("s").write("Job")
    with pytest.raises(djinn.Invalid), node.space("s").claim(backoff=0) as job:
        job.result("not a type")
    assert node.space("s").claim(timeout=0).attempt == 2


def test_closing_gives_a_job_back_uncounted(node, peer):
    node.space("s").write("Job")
    node.space("s").claim()
    node.close()
    assert peer.space("s").claim(timeout=0).attempt == 1
    with pytest.raises(djinn.Closed):
        node.find()


def test_transactions(node):
    node.space("a").write("Coin")
    with pytest.raises(RuntimeError), node.transaction() as tx:
        tx.space("b").write(tx.space("a").take())
        raise RuntimeError
    assert (node.space("a").count(), node.space("b").count()) == (1, 0)
    with node.transaction() as tx:
        tx.space("b").write(tx.space("a").take())
        assert node.space("b").count() == 0
    assert (node.space("a").count(), node.space("b").count()) == (0, 1)


def test_locks(node, peer):
    holders = peer.holders("scope")
    assert holders.get(20) is None
    with node.lock("scope", holder="ci") as first:
        assert holders.get(20) == "ci"
        with pytest.raises(djinn.Locked):
            peer.lock("scope", timeout=0)
    with peer.lock("scope", timeout=0) as second:
        assert second.fence > first.fence and not first.lost and not second.lost


def test_a_lost_lock_says_so(node, djinn_server):
    with pytest.raises(djinn.LeaseLost), node.lock("scope", lease=1) as lock:
        djinn_server.stop()
        assert lock.wait_lost(20) and lock.lost


def test_registers(node):
    limit = node.space("s").register("limit")
    assert limit.get_versioned() == (None, 0)
    assert limit.compare_and_set(0, 5) and not limit.compare_and_set(0, 6)
    assert limit.update(lambda n: n + 1) == limit.get() == 6
    limit.set(b"x")
    assert limit.get() == b"x"
    limit.clear()
    assert limit.get() is None


def test_mailboxes(node):
    box = node.mailbox("door")
    with pytest.raises(djinn.NotFound):
        box.send("Ring")
    box.create()
    box.send("Ring", times=2)
    with pytest.raises(RuntimeError), box.receive():
        raise RuntimeError
    with box.receive(0) as message:
        assert message["times"] == 2
    box.subscribe("frames", Frame, space="s")
    node.space("s").write(Frame(1))
    message = next(box.messages())
    assert (message.subscription, message.tuple.to(Frame)) == ("frames", Frame(1))
    message.ack()
    box.unsubscribe("frames")
    assert box.info()["messages"] == box.info()["claimed"] == 0
    box.delete()


def test_closing_the_node_loses_only_the_locks_still_held(node):
    held, released = node.lock("held"), node.lock("released")
    released.release()
    node.close()
    assert held.lost and not released.lost
    with pytest.raises(djinn.Closed), held:
        pass


def test_a_forgotten_job_is_logged(node, caplog):
    node.space("s").write(Frame(1), Frame(2))
    node.space("s").claim().ack()
    assert not caplog.messages
    node.space("s").claim()
    assert "'number': 2" in caplog.text and "stays claimed" in caplog.text


@pytest.mark.parametrize("wait", [lambda n: n.lock("scope"), lambda n: n.space("s").take()])
def test_a_wait_with_no_server_says_so(wait, djinn_server, caplog, eventually):
    djinn_server.stop()
    with ThreadPoolExecutor() as pool, djinn_server.join(timeout=0.1) as node:
        waiting = pool.submit(wait, node)
        eventually(lambda: "waiting for a store" in caplog.text)
        assert "no registrar in reach" in caplog.text and not waiting.done()
