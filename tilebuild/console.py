"""How the commands and the plugin report: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_A_LINE = 10


def say(message: str) -> None:
    print(f"tilebuild: {message}", file=sys.stderr, flush=True)


class Console:
    """The builder's Reporter for standard error."""

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        say(f"warning: {message}")

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[int], object]]:
        if sys.stderr.isatty():
            from tqdm import tqdm

            with tqdm(total=total, desc="tilebuild", unit=" variants", leave=False) as bar:
                yield bar.update
            return
        done, last = 0, time.monotonic()

        def advance(count: int) -> None:
            nonlocal done, last
            done += count
            if time.monotonic() - last >= _SECONDS_A_LINE:
                last = time.monotonic()
                say(f"{done:,} of {total:,} variants")

        yield advance
