"""`stats`. The C extension counts the launches that it makes, and this module the others."""

import os
from _thread import allocate_lock

from tilebuild.bundle.identity import KernelId
from tilebuild.runtime import _native

_NAMES = "hits", "slow", "jit", "misses"

_others = {"jit": 0, "misses": 0}
_by_kernel: dict[str, bytearray] = {}  # a word for each name; C writes the first three too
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
    hits, slow, jit = _native.launch_counts(False)
    return Stats(hits=hits, slow=slow, jit=jit + _others["jit"], misses=_others["misses"])


def by_kernel() -> dict[str, Stats]:
    """The kernels of a factory count together."""
    words = ((name, memoryview(own).cast("Q")) for name, own in sorted(_by_kernel.items()))
    return {name: Stats(zip(_NAMES, own, strict=True)) for name, own in words if any(own)}


def words_for(kernel: KernelId) -> bytearray:
    return _by_kernel.setdefault(str(kernel.definition), bytearray(8 * len(_NAMES)))


def count(kernel: KernelId, what: str) -> None:
    with _lock:
        _others[what] += 1
        memoryview(words_for(kernel)).cast("Q")[_NAMES.index(what)] += 1


def _start_afresh() -> None:
    global _lock
    _lock = allocate_lock()
    _others.update(jit=0, misses=0)
    for words in _by_kernel.values():
        words[:] = bytes(len(words))
    _native.launch_counts(True)


os.register_at_fork(after_in_child=_start_afresh)
