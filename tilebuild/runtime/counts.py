"""`stats`. The C extension counts the launches that it makes, and this module the others."""

import os
from _thread import allocate_lock

from tilebuild.runtime import _native

_others = {"jit": 0, "misses": 0}
_lock = allocate_lock()


class Stats(dict[str, int]):
    """A dictionary whose keys are attributes too."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def stats() -> Stats:
    """This process's launches so far. Each is in one of `hits`, `slow`, `jit` and `misses`, which
    are those that raised."""
    hits, slow = _native.launch_counts(False)
    return Stats(hits=hits, slow=slow, **_others)


def count(what: str) -> None:
    with _lock:
        _others[what] += 1


def _start_afresh() -> None:
    global _lock
    _lock = allocate_lock()
    _others.update(jit=0, misses=0)
    _native.launch_counts(True)


os.register_at_fork(after_in_child=_start_afresh)
