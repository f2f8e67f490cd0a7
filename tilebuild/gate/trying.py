"""A sweep under `coverage`: tries points that `record` did not, and narrows each miss."""

from collections import Counter
from collections.abc import Hashable
from random import Random

from tilebuild.errors import counted
from tilebuild.gate.events import Narrowed
from tilebuild.gate.observer import Fate, Gate
from tilebuild.sweeping.favourites import favourites
from tilebuild.sweeping.runs import Findings, Runs
from tilebuild.sweeping.space import Point, Space
from tilebuild.watching.events import Counts
from tilebuild.watching.sweeps import watched_sweep

_MOST_NARROWED = 20


def try_points(space: Space, gate: Gate, points: int) -> None:
    """All points, or the likely ones and random ones that `record` did not draw."""
    verdicts, firsts, tried = Counter[str](), dict[Hashable, Point](), set[Point]()
    space.status = lambda: f", {verdicts['missed']:,} missed"

    def launches_at(point: Point) -> bool:
        if point in tried:
            return False
        tried.add(point)
        outcomes = _outcomes(sweep.runs.run(point))
        for miss in (outcome.miss for outcome in outcomes if outcome.verdict == "missed"):
            firsts[miss] = min(firsts.get(miss, point), point, key=sum)
        if outcomes:
            verdicts[max((x.verdict for x in outcomes), key=Counts._fields.index)] += 1
            sweep.points = Counts(**verdicts)
        return bool(outcomes)

    with watched_sweep(space, gate.log, must_launch=True) as sweep:
        sweep.is_sample, sweep.claim = not space.is_small(points), f"all {space.size:,} points"
        for point in space.likely(Random(1)) if sweep.is_sample else space.whole():
            launches_at(point)
        if sweep.is_sample:
            literals, count = sweep.runs.literals, 0
            likely = space.likely(Random(1), literals.numbers)
            for point in *likely, *favourites(space, literals, Random(1)):
                launches_at(point)
            for point in sweep.runs.sample(space.drawn(1), points):
                if (count := count + launches_at(point)) == points:
                    break
            drawn = counted(count, "random one")
            sweep.claim = f"likely points, and {drawn} that `record` did not draw"
    with gate.uncounted():
        for index, miss in enumerate(sorted(firsts, key=lambda miss: (firsts[miss], repr(miss)))):
            point = firsts[miss]
            small = _narrowed(sweep.runs, miss, point) if index < _MOST_NARROWED else point
            gate.log(Narrowed(miss, space.text(small)))


def _outcomes(findings: Findings) -> list[Fate]:
    return [outcome for _, outcome in findings if isinstance(outcome, Fate)]


def _narrowed(runs: Runs, miss: Hashable, point: Point) -> Point:
    def misses(position: int, index: int) -> bool:
        other = *point[:position], index, *point[position + 1 :]
        return Fate("missed", miss) in _outcomes(runs.run(other))

    for position, axis in enumerate(runs.space.axes):
        lower = [index for index in axis.few() if index < point[position]]
        high = next((index for index in lower if misses(position, index)), point[position])
        low = max((index for index in lower if index < high), default=high)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if misses(position, middle) else (middle, high)
        point = *point[:position], high, *point[position + 1 :]
    return point
