"""The ways in which Python programs are really run, and really ended."""

import asyncio
import json
import logging
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import djinn
from djinn._modes import Blocking


def waiters(cli):
    return sum(json.loads(line)["waiters"] for line in cli("space", "list", "--json").splitlines())


@pytest.mark.parametrize(
    "blocked",
    [
        'node.space("s").take("Late")',
        'next(node.space("s").work("Late"))',
        'node.lock("busy")',
        'node.wait("nothing")',
        'node.subscribe("quiet").get()',
        'node.service("slow").wait()',
        "node.serve_forever()",
    ],
)
def test_ctrl_c_frees_the_job_and_spares_the_agent(blocked, peer, script):
    finished = threading.Event()
    peer.register("slow", methods={"wait": lambda: finished.wait(60)})
    busy = peer.lock("busy")
    peer.space("s").write("Job")
    worker = script(f"""
        import djinn, os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        node = djinn.join()
        try:
            with node.space("s").claim("Job"):
                threading.Timer(0.2, os.killpg, (0, signal.SIGINT)).start()
                {blocked}
        except KeyboardInterrupt:
            print(node.space("s").count("Job"))
            input()
    """)
    assert worker.stdout.readline() == "1\n"
    finished.set()
    assert peer.space("s").claim("Job", timeout=0).attempt == 1
    peer.space("s").write("Late")
    peer.space("s").take("Late", timeout=5)
    busy.release()
    peer.lock("busy", timeout=5)


@pytest.mark.parametrize("raised", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("get", ["take", "claim"])
def test_a_signal_that_crosses_the_answer_loses_nothing(get, raised, node, monkeypatch):
    node.space("s").write("Job")
    until = Blocking.until

    async def interrupted(*args):
        monkeypatch.setattr(Blocking, "until", until)
        await until(*args)
        raise raised

    monkeypatch.setattr(Blocking, "until", interrupted)
    with pytest.raises(raised):
        getattr(node.space("s"), get)()
    assert node.space("s").claim(timeout=5).attempt == 1


def test_a_job_whose_ack_is_interrupted_is_not_done_twice(djinn_server):
    async def main():
        async with djinn.aio.join() as node:
            space = node.space("s")
            for _ in range(100):
                await space.write("Job")
                job = await space.claim("Job")
                job.result("Image", pixels=bytes(50_000))
                acking = asyncio.create_task(job.ack())
                await asyncio.sleep(0)
                acking.cancel()
                await asyncio.wait([acking])
            return await space.count("Job"), await space.count("Image")

    assert asyncio.run(main()) == (0, 100)


def test_the_blocking_api_works_in_a_running_loop(djinn_server):
    async def double(n: int):
        return 2 * n

    async def cell():
        with djinn.join() as node:
            node.register("doubler", methods={"double": double})
            return node.service("doubler").double(4)

    assert asyncio.run(cell()) == 8


def test_threads_share_a_node(node):
    node.register("echo", methods={"echo": lambda text: text})
    echo, total = node.service("echo"), node.space("s").register("total")

    def work(n):
        text = str(n) * (n % 3 * 40_000 + 1)  # Long and short lines are written in different ways.
        assert echo.echo(text) == text
        total.update(lambda before: (before or 0) + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(60)))
    assert total.get() == 60


def test_a_forked_child_is_told_and_can_join_for_itself(script):
    parent = script("""
        import djinn, multiprocessing
        def child():
            try:
                node.find()
            except djinn.Forked:
                node.close()
                with djinn.join() as own:
                    print(lock.lost, len(own.find("parent")))
        with djinn.join() as node, node.lock("scope") as lock:
            node.register("parent")
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join()
            print(lock.lost, len(node.find("parent")))
    """)
    assert parent.communicate(timeout=30)[0] == "True 1\nFalse 1\n"


def test_errors_cross_processes_and_nodes_do_not(node):
    with pytest.raises(TypeError, match="djinn.join"):
        pickle.dumps(node)
    error = pickle.loads(pickle.dumps(djinn.Timeout("late", "oven.slow")))
    assert (type(error), str(error), error.code) == (djinn.Timeout, "late", "oven.slow")


def test_sigkill_frees_everything_even_with_a_forked_child(peer, script, eventually):
    peer.space("s").write("Job")
    holder = script("""
        import djinn, os
        node = djinn.join()
        node.register("oven", lease=3600)
        node.lock("scope", lease=3600)
        node.space("s").claim(lease=3600)
        if os.fork():
            print("holding")
        os.read(0, 1)
    """)
    assert holder.stdout.readline() == "holding\n"
    holder.kill()
    peer.lock("scope", timeout=10)
    assert peer.space("s").claim(timeout=10).attempt == 2
    eventually(lambda: not peer.find("oven"))


def test_logging(djinn_server, cli, caplog, eventually):
    caplog.set_level(logging.DEBUG, "djinn")
    node = djinn_server.join(state=djinn_server.settings["state"])
    oven = node.register("oven", methods={"heat": lambda: 1 / 0})
    with pytest.raises(djinn.ServiceError):
        node.service("oven").heat()
    assert any(r.exc_info and r.exc_info[0] is ZeroDivisionError for r in caplog.records)
    cli("deregister", oven.item.id)
    assert oven.wait_lost(20)
    warned = ("djinn", logging.WARNING)
    eventually(lambda: any(r[:2] == warned and "no longer" in r[2] for r in caplog.record_tuples))


def test_a_slow_method_blocks_neither_renewals_nor_other_calls(node, peer, eventually):
    calls, finish = [], threading.Event()

    def slow():
        calls.append(djinn.current_call())
        finish.wait(60)

    node.register("oven", lease=1, methods={"slow": slow, "quick": lambda: len(calls)})
    lock = node.lock("scope", lease=1)
    with pytest.raises(djinn.Timeout):
        peer.service("oven", timeout=2).slow()
    assert peer.service("oven").quick() == 1
    assert peer.find("oven") and not lock.lost
    eventually(lambda: calls[0].cancelled)
    finish.set()


def test_a_dead_agent_raises_everywhere(node, cli, eventually):
    lock, messages = node.lock("scope"), node.subscribe("quiet")
    blocked = [node.space("s").take, messages.get, node.serve_forever, lambda: node.lock("scope")]
    with ThreadPoolExecutor(len(blocked)) as pool:
        waits = [pool.submit(wait) for wait in blocked]
        try:
            eventually(lambda: waiters(cli))
        finally:
            os.kill(node._connection.process.pid, signal.SIGKILL)
        for wait in waits:
            assert isinstance(wait.exception(20), djinn.AgentDied)
    assert lock.wait_lost(20)
    for use in (node.find, lock.release, messages.get):
        with pytest.raises(djinn.AgentDied, match="signal 9"):
            use()


def test_an_agent_that_is_told_to_stop_leaves_its_locks_lost(node):
    lock = node.lock("scope")
    os.kill(node._connection.process.pid, signal.SIGTERM)
    assert lock.wait_lost(20)
    with pytest.raises(djinn.AgentDied):
        node.serve_forever()


def test_an_agent_that_cannot_start_says_why(djinn_server, monkeypatch, tmp_path):
    with pytest.raises(djinn.AgentDied, match="missing.key"):
        djinn.join(key_file=tmp_path / "missing.key")
    monkeypatch.setenv("DJINN_BINARY", str(tmp_path / "absent"))
    with pytest.raises(djinn.AgentDied, match="DJINN_BINARY"):
        djinn.join()


def test_importing_starts_nothing(script):
    program = script(
        """
        import sys, threading
        seen = []
        sys.addaudithook(lambda event, _: seen.append(event))
        from djinn import *
        started = [event for event in seen if event.startswith(("subprocess.", "socket."))]
        print(started, threading.enumerate()[1:])
        """
    )
    assert program.communicate(timeout=30)[0] == "[] []\n"


def test_names_are_there_before_their_first_use(script):
    program = script(
        """
        import djinn
        print({"Space", "aio"} <= set(dir(djinn)), hasattr(djinn, "Spaces"), djinn.aio.Node)
        """
    )
    assert program.communicate(timeout=30)[0].startswith("True False djinn.")


def test_a_patched_name_stays_patched(script):
    program = script(
        """
        from unittest import mock
        import djinn

        with mock.patch("djinn.join") as fake:
            print(issubclass(djinn.Timeout, djinn.Error), djinn.join is fake)
        """
    )
    assert program.communicate(timeout=30)[0] == "True True\n"


def test_an_interrupted_join_leaves_no_agent(script):
    program = script(
        """
        import os, sys, djinn

        def interrupt(event, args):
            if event == "import" and args[0] == "djinn._node":
                raise KeyboardInterrupt

        sys.addaudithook(interrupt)
        try:
            djinn.join()
        except KeyboardInterrupt:
            try:
                os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                print("no child")
        """
    )
    assert program.communicate(timeout=30)[0] == "no child\n"


def test_importing_stays_light(script):
    heavy = '{"asyncio", "dataclasses", "inspect", "logging", "datetime", "djinn._space"}'
    program = script(f"import sys, djinn; djinn.join().find(); print({heavy} & set(sys.modules))")
    assert program.communicate(timeout=30)[0] == "set()\n"
