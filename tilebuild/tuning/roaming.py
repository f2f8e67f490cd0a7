"""Chooses a sweep's points under `tune`, so that a short time reaches many variants."""

import math
import time
from collections.abc import Iterator
from itertools import chain, cycle
from random import Random

from tilebuild.sweeping.favourites import favourites
from tilebuild.sweeping.runs import Finding, Runs
from tilebuild.sweeping.space import Point, Space
from tilebuild.watching.events import Log
from tilebuild.watching.sweeps import watched_sweep

_SPREAD = 48
_SHARE = 1 / 8  # of the time until the deadline, since more sweeps may follow
_MANNERS = 2, 0, 2, 1  # of `Domain.draw`: half are round, since most users bring such sizes
_STEPS = 3  # from points that found something, for each fresh one


def roam(space: Space, log: Log, patience: int, deadline: float) -> None:
    """Until its time is up, or `patience` points in a row have launched nothing new."""
    with watched_sweep(space, log, must_launch=False) as sweep:
        runs, end, calm = sweep.runs, math.inf, 0
        seen, known, fruitful = set[Point](), set[Finding](), list[Point]()
        points = chain(space.spread(_SPREAD), _later(runs, fruitful, patience))
        for point in runs.sample((point for point in points if point not in seen), patience):
            seen.add(point)
            found, now = runs.run(point), time.monotonic()
            if found - known:
                fruitful.append(point)
            calm, known = calm + bool(found) if found <= known else 0, known | found
            if found and end == math.inf:  # the first launch also pays for the imports
                end = now + (deadline - now) * _SHARE
            if runs.on_any_rank(calm >= patience or now > end):
                break
        sweep.claim = f"{space.runs - runs.idle:,} points"


def _later(runs: Runs, fruitful: list[Point], patience: int) -> Iterator[Point]:
    """A variant's neighbours are one size or one case away, so most points change one axis of a
    point that found something. The caller adds to `fruitful` as it goes."""
    space, rng, manners = runs.space, Random(0), cycle(_MANNERS)
    others = space.whole() if space.is_small(patience // 5) else space.drawn(0)
    for fresh in chain(favourites(space, runs.literals, rng), others):
        yield fresh
        for _ in range(_STEPS if fruitful and space.axes else 0):
            point, at = [*rng.choice(fruitful)], rng.randrange(len(space.axes))
            point[at] = space.axes[at].draw(rng, next(manners))
            yield tuple(point)
