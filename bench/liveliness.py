"""Zenoh's side of the peer rows, with its default configuration.

declare NAME   holds a liveliness token until killed
ask COUNT      prints the milliseconds from opening a session to the first token, and to COUNT
"""

import signal
import sys
import time

import zenoh

PATIENCE_SECONDS = 60


def declare(name: str) -> None:
    with (
        zenoh.open(zenoh.Config()) as session,
        session.liveliness().declare_token(f"printer/{name}"),
    ):
        signal.pause()


def ask(count: int) -> None:
    began = time.perf_counter()
    heard: dict[str, float] = {}
    with zenoh.open(zenoh.Config()) as session:
        while len(heard) < count:
            for reply in session.liveliness().get("printer/*"):
                if reply.ok is not None:
                    heard.setdefault(str(reply.ok.key_expr), time.perf_counter() - began)
            if time.perf_counter() - began > PATIENCE_SECONDS:
                sys.exit(f"only {len(heard)} tokens were found")
            time.sleep(0.005)
    print(min(heard.values()) * 1000, max(heard.values()) * 1000)


if __name__ == "__main__":
    if sys.argv[1] == "declare":
        declare(sys.argv[2])
    else:
        ask(int(sys.argv[2]))
