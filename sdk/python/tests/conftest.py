import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session", autouse=True)
def binary(tmp_path_factory):
    """The program that DJINN_BINARY names, or else one built from this checkout."""
    if "DJINN_BINARY" not in os.environ:
        built = tmp_path_factory.mktemp("bin") / "djinn"
        subprocess.run(["go", "build", "-o", built, "./cmd/djinn"], cwd=ROOT, check=True)
        os.environ["DJINN_BINARY"] = str(built)
    return os.environ["DJINN_BINARY"]


@pytest.fixture
def node(djinn_node):
    return djinn_node


@pytest.fixture
def peer(djinn_server):
    return djinn_server.join()


@pytest.fixture
def cli(djinn_server, binary):
    return lambda *args: subprocess.check_output([binary, *args], text=True)


@pytest.fixture
def eventually():
    def wait(condition, within=20):
        deadline = time.monotonic() + within
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait


@pytest.fixture
def script(djinn_server):
    """Starts Python on some source, in a process group of its own, as a shell would."""
    started = []

    def start(source):
        process = subprocess.Popen(
            [sys.executable, "-uc", textwrap.dedent(source)],
            env={**os.environ, "PYTHONPATH": str(ROOT / "sdk/python")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
