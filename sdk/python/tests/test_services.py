import asyncio
import enum
import json
import math
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import djinn
import djinn.aio


class Fan(enum.Enum):
    OFF = "off"
    ON = "on"


@dataclass
class Program:
    celsius: float
    fan: Fan = Fan.OFF
    steps: list[int] = field(default_factory=list)
    note: str | None = None


class Oven:
    def __init__(self):
        self.stopped = threading.Event()

    def heat(self, celsius: float) -> str:
        """Sets the
        temperature.

        This paragraph is not listed.
        """
        if celsius > 300:
            raise djinn.Error("too hot", code="oven.hot")
        return f"heating to {celsius}"

    def run(self, program: Program) -> Program:
        assert isinstance(program.fan, Fan)
        return program

    def readings(self) -> Iterator[int]:
        try:
            yield from range(10**9)
        finally:
            self.stopped.set()

    def echo(self, value, /):
        return value

    def broken(self) -> None:
        raise KeyError("element")

    def odd(self):
        return object()

    @property
    def door(self):
        raise AssertionError("a property was evaluated")

    def _private(self):
        pass


@pytest.fixture
def oven(node, peer):
    node.register("oven", name="left", methods=Oven())
    return peer.service("oven")


def test_the_guides_examples_run(peer, script, cli):
    guide = (Path(__file__).parents[3] / "docs/guides/python.md").read_text()
    first, *rest = re.findall(r"```python\n(.*?)```", guide, re.S)
    levels = []
    methods = {"On": lambda level: levels.append(level)}
    peer.register("lamp", attributes={"Location.room": "201"}, methods=methods)
    peer.space("render").write("Job", frame=7)
    script(first)
    assert peer.space("render").take("Image", timeout=30) == djinn.Tuple("Image", frame=7)
    assert levels == [80]
    assert cli("call", "oven", "heat", '{"celsius":180}') == '"heating to 180.0"\n'
    assert rest
    for example in rest:
        assert script(example).wait(30) == 0, example


def test_hints_and_docstrings_describe_methods(oven, cli):
    listed = {m["name"]: m for m in map(json.loads, cli("call", "oven", "--json").splitlines())}
    assert list(listed.values()) == oven.methods()
    assert sorted(listed) == ["broken", "echo", "heat", "odd", "readings", "run"]
    assert listed["heat"] == {
        "name": "heat",
        "arg": "{celsius: float}",
        "result": "text",
        "stream": False,
        "doc": "Sets the temperature.",
    }
    assert listed["run"]["arg"] == "{celsius: float, fan: 'off' | 'on', steps: [int], note: text}"
    assert (listed["readings"]["stream"], listed["readings"]["result"]) == (True, "int")


def test_arguments_are_checked_and_converted(oven):
    assert oven.heat(celsius=200) == oven.heat(200) == "heating to 200.0"
    assert oven.run(Program(90, Fan.ON, [1])) == {"celsius": 90.0, "fan": "on", "steps": [1]}
    for call, says in [
        (lambda: oven.heat(), "needs the parameter celsius"),
        (lambda: oven.heat(celcius=1), "no parameter 'celcius'"),
        (lambda: oven.heat(celsius="hot"), "must be float"),
        (lambda: oven.run(celsius=1, steps=[True]), r"steps\[0\] must be int"),
        (lambda: oven.run(celsius=1, fan="fast"), "'off' | 'on'"),
        (lambda: oven.echo(datetime(2030, 1, 1)), "no zone"),
        (lambda: oven.echo(2**64), "64 bits"),
        (lambda: oven.echo({1: 2}), "not text"),
        (lambda: oven.echo("\udc80"), "Unicode"),
    ]:
        with pytest.raises(djinn.Invalid, match=says):
            call()
    with pytest.raises(djinn.LimitExceeded):
        oven.echo(bytes(13 << 20))


def test_values_come_back_as_they_went_in(oven, node):
    at = datetime(2030, 5, 6, 7, 8, 9, 120, timezone(timedelta(hours=5, minutes=30)))
    values = [b"\0\xff", bytes(900_000), at, 2**63 - 1, -(2**63), 3.0, -math.inf, "é\n\u2028🙂", ""]
    for value in [*values, False, [None, [b""]], {"$bytes": "text", "$$time": {"$float": 1}}]:
        node.space("s").write("T", v=value)
        for got in (oven.echo(value), node.space("s").take()["v"]):
            assert got == value and type(got) is type(value)
    assert oven.echo(2**64 - 1) == 2**64 - 1
    assert math.isnan(oven.echo(math.nan))


def test_a_time_that_python_lacks_fails_only_its_reader(node, cli):
    cli("space", "write", "s", "T", '{"at":{"$time":"0000-01-01T00:00:00Z"}}')
    with pytest.raises(djinn.Invalid, match="no form in Python"):
        node.space("s").read()
    assert node.space("s").count() == 1


def test_errors_keep_their_codes(oven, node, peer):
    with pytest.raises(djinn.ServiceError, match="too hot") as raised:
        oven.heat(900)
    assert raised.value.code == "oven.hot"
    with pytest.raises(djinn.ServiceError, match="KeyError: 'element'"):
        oven.broken()
    with pytest.raises(djinn.ServiceError, match="ran, but"):
        oven.odd()
    with pytest.raises(djinn.NoMethod):
        oven.call("_private")
    node.register("oven", name="right", methods=Oven())
    right = peer.wait("oven", count=2)[1]
    assert peer.service(right).item() == right
    assert oven.item().name == "left"
    with pytest.raises(djinn.Ambiguous):
        node.service("oven").heat(1)
    assert node.service("oven", any=True).heat(1)
    with pytest.raises(djinn.NoMatch) as raised:
        node.wait("fridge", timeout=0.01)
    assert raised.value.code == "no-match"


def test_a_method_that_reaches_no_server_has_run(node):
    def dispense():
        raise djinn.Unavailable("no store in reach", "no-store")

    node.register("pump", methods={"dispense": dispense})
    with pytest.raises(djinn.ServiceError, match="no store") as raised:
        node.service("pump").dispense()
    assert raised.value.code == "no-store"


def test_common_mistakes_are_named(node):
    class Nanoseconds:  # As NumPy's are
        dtype, tolist = "datetime64[ns]", lambda _: 1

    space, within = node.space("s"), node.transaction().space("s")
    for mistake, says in [
        (lambda: node.service("stage").move(1, 2), r"move\(x=1, y=2\)"),
        (lambda: node.register("oven", methods=[print]), "no public methods"),
        (lambda: node.register("oven", attributes="max=300"), "a dict such as"),
        (lambda: node.find("oven", {"max": 300}), "not a condition"),
        (lambda: space.take("Job", 5), "timeout="),
        (lambda: space.take(djinn.Tuple("Job", frame=7)), "type name or a dataclass"),
        (lambda: space.take(timeout=timedelta(seconds=1)), "number of seconds"),
        (lambda: space.write("Job", at=Nanoseconds()), "datetime64"),
        (lambda: within.claim(), "part of a transaction"),
        (lambda: within.register("r"), "part of a transaction"),
        (lambda: djinn.aio.join(grup="lab"), "keyword argument 'grup'"),
    ]:
        with pytest.raises((djinn.Invalid, TypeError), match=says):
            mistake()


def test_a_stream_keeps_its_readers_pace_and_stops_with_it(node, peer):
    node.register("oven", methods=(served := Oven()))
    for expected, got in zip(range(500), peer.service("oven").stream("readings"), strict=False):
        assert got == expected
    assert served.stopped.wait(20)


def test_updates_and_events(node, peer):
    changes = peer.watch("door")
    assert changes.get(20).kind == "synced"
    with node.register(
        "door", attributes={"open": False}, events="knock", ports={"tcp": 9}
    ) as door:
        assert changes.get(20).item.addrs() == ["127.0.0.1:9"]
        door.update(attributes={"open": True, "Location.room": "hall"})
        item = changes.get(20).item
        assert (item["open"], item["Location.room"], item.get("Attr.room")) == (True, "hall", None)
        knocks = peer.service("door").events("knock")
        door.emit("knock", times=2)
        assert knocks.get(20) == {"times": 2}
        with pytest.raises(djinn.Timeout):
            knocks.get(0.01)
    assert changes.get(20)[::2] == ("removed", "cancelled")


def test_two_nodes_need_no_server(djinn_server):
    djinn_server.stop()
    node, peer = (djinn_server.join(multicast=True) for _ in range(2))
    node.register("oven", methods=Oven())
    assert peer.service(peer.wait("oven", timeout=20)[0]).heat(1) == "heating to 1.0"
    with pytest.raises(djinn.Unavailable):
        djinn_server.join(no_peers=True, timeout=0.1).find()


def test_the_bus(node, peer):
    with pytest.raises(djinn.NoListeners):
        node.request("sum")
    with peer.subscribe("sum", share="adders") as requests:
        threading.Thread(target=lambda: (m := requests.get()).reply(sum=m["a"] + m["b"])).start()
        assert node.request("sum", a=1, b=2)["sum"] == 3
        for n in range(100):
            node.publish("sum", n=n)
        assert [requests.get(20)["n"] for _ in range(100)] == list(range(100))
    assert list(requests) == []


def test_asyncio(djinn_server):
    async def main():
        loop, started, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def forever():
            assert asyncio.get_running_loop() is loop
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        async def count(to: int):
            for n in range(to):
                yield n

        async with djinn.aio.join() as node:
            methods = {"forever": forever, "count": count, "twice": lambda n: 2 * n}
            await node.register("counter", methods=methods)
            counter = node.service("counter")
            call = asyncio.create_task(counter.forever())
            await started.wait()
            assert await asyncio.gather(*map(counter.twice, range(50))) == list(range(0, 100, 2))
            assert [n async for n in counter.stream("count", to=100)] == list(range(100))
            call.cancel()
            await cancelled.wait()

            async with node.lock("scope"):
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(node.lock("scope"), 0.05)
            await (await node.lock("scope", timeout=5)).release()

            await node.space("s").write("Job", n=1)
            async for job in node.space("s").work("Job", until_empty=True):
                async with job:
                    job.result("Done", n=job["n"])
            assert await node.space("s").take(timeout=0) == djinn.Tuple("Done", n=1)
            with pytest.raises(TypeError, match="async"), node:
                pass

    asyncio.run(asyncio.wait_for(main(), 60))


def test_a_comparison_that_misjudges_a_version_is_logged_once(node, caplog):
    def hints():
        return [record for record in caplog.records if "fw:>=v1.9" in record.getMessage()]

    with node.register("scope", name="new", attributes={"fw": "1.10.2"}):
        node.wait("scope", timeout=20)
        assert node.find("scope", "fw>=1.9") == node.find("scope", "fw>=1.9") == []
        deadline = time.monotonic() + 20
        while not hints() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert [record.levelname for record in hints()] == ["WARNING"]
