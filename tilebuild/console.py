"""How the commands and the plugin report. On a terminal, progress stays on one line."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilebuild.builder.reporter import Reporter

_SECONDS_A_LINE = 10


def say(message: str) -> None:
    print(f"tilebuild: {message}", file=sys.stderr, flush=True)


class Console(Reporter):
    """On standard error."""

    def __init__(self) -> None:
        self._running: dict[object, tuple[float, str]] = {}

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(f"warning: {message}")

    @contextmanager
    def working_on(self, kernel: str) -> Iterator[None]:
        self._running[key := object()] = time.monotonic(), kernel
        try:
            yield
        finally:
            del self._running[key]

    @contextmanager
    def progress(self, total: int, what: str) -> Iterator[Callable[[int], object]]:
        done, ended, is_terminal = 0, threading.Event(), sys.stderr.isatty()

        def advance(count: int) -> None:
            nonlocal done
            done += count

        def report() -> None:
            while not ended.wait(0.5 if is_terminal else _SECONDS_A_LINE):
                line = f"{done:,} of {total:,} {what}"
                if longest := min([*self._running.values()], default=None):
                    line += f"; {longest[1]} has taken {time.monotonic() - longest[0]:.0f} s"
                if is_terminal:
                    width = shutil.get_terminal_size().columns - 1
                    print(
                        f"\r\x1b[Ktilebuild: {line}"[: width + 4],
                        end="",
                        file=sys.stderr,
                        flush=True,
                    )
                else:
                    say(line)

        (thread := threading.Thread(target=report, daemon=True)).start()
        try:
            yield advance
        finally:
            ended.set()
            thread.join()
            print("\r\x1b[K" * is_terminal, end="", file=sys.stderr, flush=True)
