"""Runs a command with every Python process in it watched."""

import os
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from tilebuild.errors import ConfigError
from tilebuild.watching import pipe
from tilebuild.watching.events import Event, Notice, ReadUnknown
from tilebuild.watching.orders import VARIABLE, Orders

_MOST_LINES = 5


Watched = tuple[int, list[Event]]  # the exit status, as a shell would give it, and the events


def watch(command: Sequence[str], orders: Orders, stdout: int | None = None) -> Watched:
    return watch_each(command, [orders], None, stdout)[0]


def watch_each(
    command: Sequence[str], runs: Sequence[Orders], jobs: int | None, stdout: int | None = None
) -> list[Watched]:
    """Runs the command once for each of the orders, until a signal stops it. With `jobs`, so many
    run at once, and so many of their sweeps do."""
    children, started = list[subprocess.Popen[bytes]](), list[Future[Watched]]()
    with (
        tempfile.TemporaryDirectory(prefix="tilebuild-", ignore_cleanup_errors=True) as scratch,
        _passing_signals(children) as stops,
        ThreadPoolExecutor(jobs or 1) as pool,
    ):
        slots = tuple(os.path.join(scratch, f"slot{n}") for n in range(jobs or 0))
        for orders in runs:
            while sum(not run.done() for run in started) == (jobs or 1):
                wait([run for run in started if not run.done()], return_when=FIRST_COMPLETED)
            if stops or any(run.done() and run.result()[0] > 128 for run in started):
                break
            folder = tempfile.mkdtemp(dir=scratch)
            own = orders._replace(slots=slots if orders.pretend else ())
            started.append(pool.submit(_watch, command, own, folder, stdout, children))
    return [run.result() for run in started]


def _watch(
    command: Sequence[str],
    orders: Orders,
    folder: str,
    stdout: int | None,
    children: list["subprocess.Popen[bytes]"],
) -> Watched:
    path = filter(None, (str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")))
    os.mkfifo(fifo := os.path.join(folder, "events"))
    Path(folder, "orders").write_bytes(pickle.dumps(orders))
    added = {VARIABLE: folder, "PYTHONPATH": os.pathsep.join(path)}
    added |= orders.job.environment(folder)
    with open(fifo, "r+b", buffering=0) as ends, ThreadPoolExecutor(1) as pool:
        received = pool.submit(_distinct, pipe.receive(ends.fileno()))
        try:
            children.append(child := _start(command, {**os.environ, **added}, stdout))
            status = child.wait()
        finally:
            pipe.finish(ends.fileno())
    return 128 - status if status < 0 else status, received.result()


def _distinct(events: Iterable[Event]) -> list[Event]:
    return [event for _, event in dict.fromkeys((type(event), event) for event in events)]


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Gives a list of the requests to stop that have come, none of which interrupts the block."""
    came: list[int] = []
    with _handling_stops(lambda number, _: came.append(number)):
        yield came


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


def _start(
    command: Sequence[str], environment: Mapping[str, str], stdout: int | None
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, env=environment, stdout=stdout)
    except OSError as error:
        cure = f"; for a script, write `-- python {command[0]}`" * command[0].endswith(".py")
        raise ConfigError(f"cannot run {command[0]}: {error.strerror}{cure}") from None


@contextmanager
def _passing_signals(children: list["subprocess.Popen[bytes]"]) -> Iterator[list[int]]:
    """A server's warm-up ends with a signal, and what it launched must still be kept."""
    came: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        came.append(number)
        for child in children if number != signal.SIGINT else ():  # the terminal sends that to all
            child.send_signal(number)

    with _handling_stops(pass_on):
        yield came


@contextmanager
def _handling_stops(handler: Callable[[int, object], None]) -> Iterator[None]:
    stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    heeded = (stop for stop in stops if signal.getsignal(stop) != signal.SIG_IGN)
    before = {stop: signal.signal(stop, handler) for stop in heeded}
    try:
        yield
    finally:
        for stop, earlier in before.items():
            signal.signal(stop, earlier)
