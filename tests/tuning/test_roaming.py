"""Which points of a sweep `tune` runs."""

import math
import time

from tilebuild.sweeping import runs
from tilebuild.sweeping.space import Space
from tilebuild.tuning.roaming import roam

SIZES = range(1, 65537)


def roamed(step, deadline=math.inf, patience=300, **domains):
    roam(space := Space(step, domains), lambda event: None, patience, deadline)
    return space


def test_it_reaches_each_variant_though_most_points_are_too_large_to_launch():
    reached = set()

    def step(batch, rows, columns, case):
        if batch * rows * columns < 2**20:
            reached.add(variant := (case, (columns - 1).bit_length()))
            runs.note("kernel", __name__, variant)

    roamed(step, batch=SIZES, rows=SIZES, columns=SIZES[63:16384], case=[*"abcdefghijkl"])
    assert len(reached) == 12 * 9


def test_it_ends_when_nothing_is_new_or_the_time_is_up():
    assert roamed(lambda n: runs.note("kernel", __name__, "one"), n=SIZES).runs == 301
    assert roamed(lambda n: runs.note("kernel", __name__, n), time.monotonic(), n=SIZES).runs == 1


def test_a_rank_stops_at_the_point_at_which_another_runs_out_of_time(monkeypatch):
    late = iter([False] * 6 + [True])

    def gathered(self, own):
        return [own, next(late) if isinstance(own, bool) else own]

    monkeypatch.setattr(runs.Ranks, "gathered", gathered)
    assert roamed(lambda n: runs.note("kernel", __name__, n), n=SIZES).runs == 7
