"""Tells the watching command how each sweep ended, and notices one that never did."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tilebuild.errors import counted
from tilebuild.sweeping.runs import Runs
from tilebuild.sweeping.space import Space
from tilebuild.watching.events import Counts, Event, Log


class Swept(NamedTuple):
    """Sent as a sweep starts, and again when it has ended."""

    serial: tuple[int, ...]
    summary: str
    failure: str
    points: Counts | None = None  # under `coverage`
    is_sample: bool = False  # it left some points untried


@dataclass
class Sweep:
    """The job fills this in while the sweep runs."""

    runs: Runs
    claim: str = ""
    failure: str = ""
    points: Counts | None = None
    is_sample: bool = False


def announce(space: Space, log: Log) -> None:
    lost = f"the process ended in the middle of the sweep of {space.name}"
    log(Swept(space.serial, f"{space.name}: it did not end, so it claims nothing", lost))


@contextmanager
def watched_sweep(space: Space, log: Log, must_launch: bool) -> Iterator[Sweep]:
    serial, name = space.serial, space.name
    announce(space, log)
    sweep = Sweep(Runs(space))
    try:
        yield sweep
    except BaseException as error:
        sweep.claim = f"stopped after {counted(space.runs, 'point')}, so it claims nothing"
        sweep.failure = (
            f"the sweep of {name} was stopped by {type(error).__name__}. To pass over a point, let "
            "the step return."
        )
        raise
    finally:
        if must_launch and sweep.runs.idle == space.runs and not sweep.failure:
            sweep.failure = (
                f"{name} launched no kernel of the pack at any of {space.runs:,} points. Check "
                "whether it returns early, or catches an error, at all of them."
            )
        failure = space.failure() or sweep.failure
        log(Swept(serial, f"{name}: {sweep.claim}", failure, sweep.points, sweep.is_sample))


def sweeps_in(events: Sequence[Event]) -> list[Swept]:
    """The last word of each. The ranks of a job say the same, and count once."""
    last = {event.serial: event for event in events if isinstance(event, Swept)}
    return [*dict.fromkeys(last[serial]._replace(serial=()) for serial in sorted(last))]
