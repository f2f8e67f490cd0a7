"""Runs a command with every Python process in it watched."""

import os
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tilebuild.errors import ConfigError
from tilebuild.watching import pipe
from tilebuild.watching.events import Event, Notice, ReadUnknown
from tilebuild.watching.orders import VARIABLE, Orders

_MOST_LINES = 5


def watch(
    command: Sequence[str], orders: Orders, stdout: int | None = None
) -> tuple[int, list[Event]]:
    """The command's exit status, as a shell would give it, and the events that it logged."""
    path = filter(None, (str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")))
    with tempfile.TemporaryDirectory(prefix="tilebuild-", ignore_cleanup_errors=True) as folder:
        os.mkfifo(fifo := os.path.join(folder, "events"))
        Path(folder, "orders").write_bytes(pickle.dumps(orders))
        added = {VARIABLE: folder, "PYTHONPATH": os.pathsep.join(path)}
        added |= orders.job.environment(folder)
        with open(fifo, "r+b", buffering=0) as ends, ThreadPoolExecutor(1) as pool:
            received = pool.submit(_distinct, pipe.receive(ends.fileno()))
            try:
                status = _run(command, {**os.environ, **added}, stdout)
            finally:
                pipe.finish(ends.fileno())
    return 128 - status if status < 0 else status, received.result()


def _distinct(events: Iterable[Event]) -> list[Event]:
    return [event for _, event in dict.fromkeys((type(event), event) for event in events)]


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Gives a list of the requests to stop that have come, none of which interrupts the block."""
    came: list[int] = []
    stops = [
        s
        for s in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(s) != signal.SIG_IGN
    ]
    before = {stop: signal.signal(stop, lambda number, _: came.append(number)) for stop in stops}
    try:
        yield came
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def pretend_notes(events: Sequence[Event], status: int) -> Iterator[str]:
    """What to tell the user after a run on the pretend GPU."""
    yield from (event.text for event in events if isinstance(event, Notice))
    shapes = [event.line for event in events if isinstance(event, ReadUnknown) and event.is_shape]
    if shapes:
        yield (
            f"the shape of an array follows from values that no kernel had computed, at "
            f"{_listed(shapes)}. A real GPU may give other shapes there, and so other launches."
        )
    lines = [*dict.fromkeys(event.line for event in events if isinstance(event, ReadUnknown))]
    where = _listed(lines)
    if lines and status:
        yield (
            f"the command failed after it read a value that no kernel had computed, at {where}. "
            "What it launched until then counts. Leave out checks of results when pretending."
        )
    elif lines:
        yield f"the command read values that no kernel had computed, at {where}"


def _listed(lines: Sequence[str]) -> str:
    return ", ".join(lines[::-1][:_MOST_LINES]) + " and elsewhere" * (len(lines) > _MOST_LINES)


def _run(command: Sequence[str], environment: Mapping[str, str], stdout: int | None) -> int:
    try:
        child = subprocess.Popen(command, env=environment, stdout=stdout)
    except OSError as error:
        cure = f"; for a script, write `-- python {command[0]}`" * command[0].endswith(".py")
        raise ConfigError(f"cannot run {command[0]}: {error.strerror}{cure}") from None
    # A server's warm-up ends with a signal, and what it launched must still be kept. The
    # terminal sends Ctrl-C to the command itself.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for stop in (signal.SIGTERM, signal.SIGHUP):
        before[stop] = signal.signal(stop, lambda number, _: child.send_signal(number))
    try:
        return child.wait()
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
