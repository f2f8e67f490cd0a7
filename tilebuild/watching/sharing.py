"""Shares a script's sweeps among the cores, by running each in a fork of its process."""

import atexit
import fcntl
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle

from tilebuild.sweeping import entry as sweeping
from tilebuild.sweeping.ranks import is_one_of_several
from tilebuild.sweeping.space import Space
from tilebuild.watching.events import Log
from tilebuild.watching.sweeps import announce

_at_end: list[Callable[[], object]] = []


def at_end(action: Callable[[], object]) -> None:
    """As `atexit.register`, and at the end of a sweep's own process too."""
    atexit.register(action)
    _at_end.append(action)


def share(slots: tuple[str, ...], log: Log) -> None:
    """`slots` are files, and a sweep holds the lock of one while it runs."""
    guide = sweeping.guide or Space.warm_up

    def in_a_fork(space: Space) -> None:
        if is_one_of_several():  # the ranks of a job run the same points together
            return guide(space)
        announce(space, log)
        slot = _free_slot(slots)
        sys.stdout.flush()
        sys.stderr.flush()
        if child := os.fork():
            os.close(slot)
            atexit.register(_wait, child)
            return
        sweeping.guide = guide
        try:
            guide(space)
            for action in _at_end:
                action()
        except BaseException:  # the sweep has reported that it was stopped
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)

    sweeping.guide = in_a_fork


def _free_slot(slots: tuple[str, ...]) -> int:
    for path in cycle(slots):
        slot = os.open(path, os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(slot)
            time.sleep(0.05 / len(slots))
    return slot


def _wait(child: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
