"""Searches a space for the points at which a step needs something new.

It starts from likely points, and from those that users bring. Through each point that finds
something, it walks along every axis, and halves the gaps in which the findings change. That reaches
thresholds, remainders, and sizes that matter only together. Random points then check the result,
and it goes on if they find more.
"""

from collections import Counter, deque
from collections.abc import Hashable, Iterable
from itertools import pairwise
from random import Random

from tilebuild.sweeping.favourites import favourites, rounded
from tilebuild.sweeping.runs import Finding, Findings, Runs
from tilebuild.sweeping.space import Point

_FULL_WALKS = 2  # for each kernel and axis; later ones take only the values that mattered


class Explorer:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._space = runs, runs.space
        self.results: dict[Point, Findings] = {}
        self.found: set[Finding] = set()
        self._queue: deque[tuple[Point, Finding]] = deque()
        self._walked: set[tuple[Finding, int]] = set()
        self._walks: Counter[tuple[Hashable, int]] = Counter()
        self._mattered: dict[tuple[Hashable, int], set[int]] = {}
        self._halved: set[tuple[int, Findings]] = set()

    def visit(self, point: Point) -> Findings:
        if point not in self.results:
            self.results[point] = findings = self._runs.run(point)
            self._queue += ((point, new) for new in sorted(findings - self.found, key=repr))
            self.found |= findings
        return self.results[point]

    def explore(self, in_a_row: int) -> int:
        """Returns how many random points in a row launched something, and nothing new. That is
        fewer than asked for if the space has no more, or if hardly any point launches."""
        for point in self._space.likely(Random(0)):
            self.visit(point)
        # A walk may reach other modules, with more tables.
        read = None
        while read != self._runs.literals:
            for point in favourites(self._space, read := self._runs.literals, Random(0)):
                self.visit(point)
            self._expand()
        count, fresh = 0, (p for p in self._space.drawn(0) if p not in self.results)
        for point in self._runs.sample(fresh, in_a_row):
            count += bool(self.visit(point))
            # A random point found something new, so every axis is walked again from it.
            if self._queue:
                count = 0
                self._walk_all(point)
                self._expand()
            if count == in_a_row:
                break
        return count

    def _walk_all(self, point: Point) -> None:
        for position, axis in enumerate(self._space.axes):
            self._walk(point, position, {*axis.few(), *axis.around(point[position])}, halves=True)

    def _expand(self) -> None:
        while self._queue:
            point, finding = self._queue.popleft()
            for other in rounded(self._space, point):  # it has the best alignment
                self.visit(other)
            for position, axis in enumerate(self._space.axes):
                key = finding[0], position
                if (finding, position) in self._walked:
                    continue
                if self._walks[key] < _FULL_WALKS:
                    self._walk(
                        point, position, axis.likely(self._runs.literals.numbers), halves=True
                    )
                    self._walks.update(
                        (kernel, position) for kernel in {k for k, _ in self.results[point]}
                    )
                elif key in self._mattered:
                    self._walk(point, position, {*axis.few(), *self._mattered[key]}, halves=False)

    def _walk(self, start: Point, position: int, indices: Iterable[int], halves: bool) -> None:
        axis, line = self._space.axes[position], dict[int, Findings]()

        def at(index: int) -> Findings:
            line[index] = self.visit((*start[:position], index, *start[position + 1 :]))
            return line[index]

        def halve(low: int, high: int) -> None:
            """Bisects among equally round values, where a change can only come from a threshold."""
            if high - low <= 2:
                for index in axis.around(low + 1):
                    at(index)
                return
            before, middle = len(self.found), low + (high - low) // 4 * 2
            at(middle)
            sides = [(a, b) for a, b in ((low, middle), (middle, high)) if line[a] != line[b]]
            for side in sides if len(self.found) > before else sides[:1]:
                halve(*side)

        before = len(self.found)
        for index in sorted({start[position], *indices}):
            at(index)
        if axis.size > 2 and (halves or len(self.found) > before):
            for low, high in [*pairwise(filter(axis.is_least_round, sorted(line)))]:
                change = position, line[low] ^ line[high]
                if change[1] and change not in self._halved:
                    self._halved.add(change)
                    halve(low, high)

        for kernel in {kernel for findings in line.values() for kernel, _ in findings}:
            firsts: dict[Findings, int] = {}
            for index in sorted(index for index in line if line[index]):
                firsts.setdefault(frozenset(f for f in line[index] if f[0] == kernel), index)
            if len(firsts) > 1:
                self._mattered.setdefault((kernel, position), set()).update(firsts.values())
        self._walked.update((finding, position) for found in line.values() for finding in found)
