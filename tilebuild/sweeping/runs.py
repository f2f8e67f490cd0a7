"""Runs the points of one sweep under a command, and learns what the step launches at each."""

import sys
from collections.abc import Hashable, Iterator
from itertools import islice

from tilebuild.sweeping.literals import Literals, literals_of
from tilebuild.sweeping.ranks import Ranks
from tilebuild.sweeping.space import Point, Space

Finding = tuple[Hashable, Hashable]  # a kernel, and what the command made of a launch of it
Findings = frozenset[Finding]

# How many idle points a sample may pass over: so many for each that it wants, and for each it got.
_IDLE_AT_FIRST, _IDLE_FOR_EACH = 20, 1000

_current: "Runs | None" = None


def is_running() -> bool:
    return _current is not None


def note(kernel: Hashable, module: str, found: Hashable) -> None:
    """A command calls this for each launch. `module` is the kernel's."""
    if _current:
        _current.note(kernel, module, found)


class Runs:
    def __init__(self, space: Space) -> None:
        self.space, self.literals, self.idle = space, Literals(), 0
        self._ranks, self._kernels = Ranks(), set[Hashable]()
        self._found, self._modules, self._read = set[Finding](), set[str](), set[str]()

    def run(self, point: Point) -> Findings:
        """What the step launched on any rank. A point at which it raised counts as no idle one."""
        global _current
        _current, self._found = self, set()
        try:
            if not self.space.run(point):
                self._found.add((None, "raised"))
        finally:
            _current = None
        new, self._read = sorted(self._modules - self._read), {*self._modules}
        shares = self._ranks.gathered((self._found, [*map(literals_of, new)]))
        for literals in (literals for _, found in shares for literals in found):
            self.literals |= literals
        findings = frozenset[Finding]().union(*(found for found, _ in shares))
        self.idle += not findings
        return findings

    def note(self, kernel: Hashable, module: str, found: Hashable) -> None:
        self._found.add((kernel, found))
        if kernel not in self._kernels:
            self._kernels.add(kernel)
            self._modules |= _host_modules(module)

    def on_any_rank(self, holds: bool) -> bool:
        """The ranks must stop at the same point, though each has its own clock."""
        return any(self._ranks.gathered(holds))

    def sample(self, points: Iterator[Point], count: int) -> Iterator[Point]:
        """Gives points to run, until it seems that hardly any of them launches something."""
        idle, runs = self.idle, self.space.runs
        for point in points:
            passed = self.idle - idle
            if passed > _IDLE_AT_FIRST * count + _IDLE_FOR_EACH * (self.space.runs - runs - passed):
                return
            yield point


def _host_modules(module: str) -> set[str]:
    """The kernel's own, and those on the stack that are of its package or that launched it."""
    frame, names = sys._getframe(), list[str]()
    while frame.f_back and frame.f_code is not Space.run.__code__:
        names.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    others = (name for name in names if not name.startswith(("tilebuild.", "cuda.tile")))
    packages = {name.partition(".")[0] for name in (module, *islice(others, 1))} - {"__main__"}
    return {module, *(name for name in names if name.partition(".")[0] in packages)}
