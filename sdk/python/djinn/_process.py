"""The agent as a child process: finding it, its pipes, its log, and forks."""

from __future__ import annotations

import os
import re
import select
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue

from ._errors import AgentDied, LimitExceeded

TYPE_CHECKING = False  # The agent does not wait for the import of `typing`.
if TYPE_CHECKING:
    from typing import IO, Any

_MAX_LINE = 16 << 20
# A write of up to this size happens whole or not at all, even if Ctrl-C interrupts it.
_ATOMIC_WRITE = getattr(select, "PIPE_BUF", 512)
_LOG_LINE = r"time=\S+ level=([A-Z]+)\S* (?:msg=)?(.*)"
_LEVELS = {"DEBUG": 10, "INFO": 20, "WARN": 30, "ERROR": 40}


def find_binary() -> str:
    """Returns the djinn program that was installed with this package, or else the one on PATH."""
    if chosen := os.environ.get("DJINN_BINARY"):
        return chosen
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    name = "djinn.exe" if sys.platform == "win32" else "djinn"
    # Where pip puts scripts: with --target, for a prefix or a user, and for those on Windows.
    for scripts in ("bin", "../../../bin", "../../Scripts", "../Scripts"):
        if os.path.isfile(path := os.path.normpath(os.path.join(packages, scripts, name))):
            return path
    import sysconfig

    path = os.path.join(sysconfig.get_path("scripts"), name)
    return path if os.path.isfile(path) else name


def flags_of(settings: Mapping[str, Any]) -> list[str]:
    """Spells keyword arguments as the command line's flags."""
    flags = []
    for name, setting in settings.items():
        for value in setting if isinstance(setting, (list, tuple)) else [setting]:
            if value is not None:
                unit = "s" if name == "timeout" else ""
                flags.append(f"--{name.replace('_', '-')}={value}{unit}")
    return flags


def lines_of(pipe: IO[bytes]) -> Iterator[bytes]:
    """Yields whole lines. A buffered reader would have a lock, which a fork could leave held."""
    start: list[bytes] = []
    while chunk := pipe.read(1 << 16):
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            yield b"".join((*start, line)) if start else line
            start.clear()
        if rest:
            start.append(rest)


def log(level: int, message: str, *args: object, cause: BaseException | None = None) -> None:
    import logging

    logging.getLogger("djinn").log(level, message, *args, exc_info=cause)


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"djinn-{name}", daemon=True)
    thread.start()
    return thread


def _launch(command: list[str]) -> subprocess.Popen[bytes]:
    try:
        # With a session of its own, it does not get the terminal's Ctrl-C.
        return subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        advice = "install Djinn's wheel, or set DJINN_BINARY"
        raise AgentDied(f"cannot run {command[0]}: {error.strerror}; {advice}") from error


class Process:
    """A running agent. Any thread may write to it, and one reads its lines."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        command = [find_binary(), "agent", *flags_of(settings)]
        if "logging" in sys.modules and sys.modules["logging"].getLogger("djinn").isEnabledFor(10):
            command.append("--verbose")
        with _forking:
            self._child = child = _launch(command)
            assert child.stdin and child.stdout and child.stderr
            self._stdin, self._stdout, self._stderr = child.stdin, child.stdout, child.stderr
            _running.add(self)
        self.pid = child.pid
        self._writing = threading.RLock()  # A finalizer may write in the middle of a write.
        self._unsent: deque[bytes] = deque()  # An empty one closes the pipe.
        self._queued: SimpleQueue[None] = SimpleQueue()
        self._last_words: deque[str] = deque(maxlen=20)
        start_thread("writer", self._write_queued)
        self._logging = start_thread("log", self._forward_log)

    def write(self, line: bytes) -> None:
        """Sends a line whole, whatever interrupts the caller. The reader reports a dead agent."""
        if len(line) > _MAX_LINE:
            raise LimitExceeded(f"message size limit exceeded: {len(line)}, at most {_MAX_LINE}")
        if 0 < len(line) <= _ATOMIC_WRITE and not self._unsent:
            with self._writing, suppress(OSError, ValueError):
                self._stdin.write(line)
        else:
            try:
                self._unsent.append(line)
            finally:
                self._queued.put(None)

    def _write_queued(self) -> None:
        while True:
            self._queued.get()
            while self._unsent:
                with self._writing, suppress(OSError, ValueError):
                    if not (rest := memoryview(self._unsent[0])):
                        self._stdin.close()
                        return
                    while rest:
                        rest = rest[self._stdin.write(rest) :]
                self._unsent.popleft()

    def _forward_log(self) -> None:
        with self._stderr:
            for line in lines_of(self._stderr):
                if record := re.match(_LOG_LINE, text := line.decode(errors="replace")):
                    log(_LEVELS.get(record[1], 30), "%s", record[2])
                else:
                    self._last_words.append(text)

    def lines(self) -> Iterator[bytes]:
        with self._stdout:
            yield from lines_of(self._stdout)

    def stop(self) -> None:
        """Closes the agent's input, after what is queued."""
        self.write(b"")

    def kill(self) -> None:
        self._child.kill()

    def abandon(self) -> None:
        """Ends an agent whose lines nobody reads."""
        self.kill()
        self.stop()
        self._stdout.close()
        self.wait()

    def wait(self) -> str:
        """Waits for the agent's end, and describes it."""
        status = self._child.wait()
        _running.discard(self)
        self._logging.join(1)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return "\n".join([f"the djinn agent {how}", *self._last_words])

    def disown(self) -> None:
        """Closes a forked child's copies of the pipes, which would keep the agent alive."""
        for pipe in (self._stdin, self._stdout, self._stderr):
            pipe.close()
        self._child.returncode = 0  # It is not this process's to wait for.


_running: set[Process] = set()
# Held while an agent starts, so that no fork copies pipes that it does not know of.
_forking = threading.RLock()


def _after_fork_in_child() -> None:
    global _forking
    _forking = threading.RLock()
    while _running:
        _running.pop().disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _forking.acquire(),
        after_in_parent=lambda: _forking.release(),
        after_in_child=_after_fork_in_child,
    )
