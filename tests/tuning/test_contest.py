"""What wins in `tune`, given times that the test makes up."""

import math
from types import SimpleNamespace as Bag

import pytest

from tilebuild.bundle.facts import call_like
from tilebuild.bundle.grids import class_of
from tilebuild.comparing.verdicts import DIFFERENT, EQUAL
from tilebuild.cutile.model import Rejected
from tilebuild.tuning.bench import LaunchFailed
from tilebuild.tuning.contest import Contest
from tilebuild.tuning.samples import Sample, spread
from tilebuild.tuning.workshop import Code

FOUR, EIGHT, WARPS = (("occupancy", 4),), (("occupancy", 8),), (("num_worker_warps", 8),)
SMALL, LARGE = 1, 4  # classes of grids


class Tools:
    """A workshop and a bench. `time_of` gets the hints, the sample and the count of rounds."""

    def __init__(self, time_of, wrong=(), broken=()):
        self.time_of, self.wrong, self.broken = time_of, wrong, broken

    def built(self, symbol):
        return self.with_hints(None, ())

    def with_hints(self, sample, hints):
        if hints in self.broken:
            raise Rejected("no")
        return Code(Bag(hints=()), hints, repr(hints).encode())

    def lifted_in(self, sample):
        return ()

    def serves(self, code, sample):
        return True

    def as_the_jit(self, sample):
        return self.built("")

    def launch_of(self, code, sample):
        return code.hints

    def time(self, sample, launches, rounds):
        return [[self.time_of(hints, sample, rounds)] * rounds for hints in launches]

    def verdict(self, sample, ours, jits, may_round):
        return DIFFERENT if ours in self.wrong else EQUAL


def sample_of(blocks, size):
    grid = blocks if isinstance(blocks, tuple) else (blocks,)
    call = call_like([])._replace(grid=class_of(math.prod(grid)))
    return Sample("k", "s", "sm_90", call, (), grid, size, True, str(size))


def run(tools, samples=None):
    samples = samples or [sample_of(10, 1), sample_of(5000, 100), sample_of(5000, 10_000)]
    (contest := Contest(tools, tools, samples, False)).run()
    return contest, {winner.hints: winner.grids for winner in contest.winners}


def test_a_winner_is_kept_only_for_the_grids_at_which_it_wins():
    def time_of(hints, sample, rounds):
        return {(EIGHT, LARGE): 4, (EIGHT, SMALL): 12}.get((hints, sample.call.grid), 10)

    contest, winners = run(Tools(time_of))
    assert winners == {EIGHT: (LARGE,)}
    cut = {("100", 2): 10, ("100", 3): 10, ("10000", 2): 10, ("10000", 3): 10}
    assert contest.after == {("1", SMALL): 10, ("100", LARGE): 4, ("10000", LARGE): 4, **cut}
    assert contest.gain == pytest.approx(1 - 0.4 ** (2 / 7))


def test_a_smaller_class_that_no_launch_had_is_timed_on_part_of_a_larger_launch():
    samples = [sample_of(10, 1), sample_of(3000, 100)]
    assert sorted(sample.timed_grid for sample in spread(samples)) == [(10,), (512,), (3000,)]
    tools = Tools(lambda hints, x, _: 5 if hints == FOUR and x.timed_grid[0] > 500 else 10)
    assert run(tools, samples)[1] == {FOUR: (2, 3)}


@pytest.mark.parametrize("grid", [(4096,), (3, 1366), (17, 17, 17), (1, 2, 65535), (2**20, 1025)])
def test_a_cut_grid_is_of_its_class_and_within_the_real_one(grid):
    samples = spread([sample_of(grid, 1)])
    assert sorted(sample.call.grid for sample in samples) == [1, 2, 3, 4]
    for sample in samples:
        assert class_of(math.prod(sample.timed_grid)) == sample.call.grid and sample.grid == grid
        assert all(0 < a <= b for a, b in zip(sample.timed_grid, grid, strict=True))


def test_one_that_loses_at_any_size_of_a_class_does_not_win_it():
    assert not run(Tools(lambda h, s, _: {100: 2, 10_000: 11}.get(s.size, 10) if h else 10))[1]


@pytest.mark.parametrize("between, grids", [(11.1, (3,)), (10.2, (2, 3))])
def test_one_that_loses_at_another_count_of_blocks_does_not_win_their_class(between, grids):
    """The rival is faster on both launches, and slower only from 529 to 792 blocks."""

    def time_of(hints, sample, rounds):
        [blocks] = sample.timed_grid
        return 10 if hints != EIGHT or blocks <= 528 else between if blocks <= 792 else 9

    assert run(Tools(time_of), [sample_of(999, 100), sample_of(1024, 100)])[1] == {EIGHT: grids}


def test_luck_in_the_first_measurement_is_not_enough():
    assert not run(Tools(lambda hints, _, rounds: 5 if hints and rounds < 5 else 10))[1]


@pytest.mark.parametrize("fault", ["wrong", "broken", "hangs"])
def test_the_fastest_is_dropped_if_it_fails_and_the_next_wins(fault):
    def time_of(hints, sample, rounds):
        if (hints, fault) == (WARPS, "hangs"):
            raise LaunchFailed("it ran for too long")
        return {WARPS: 1, FOUR: 5}.get(hints, 10)

    contest, winners = run(Tools(time_of, **{} if fault == "hangs" else {fault: [WARPS]}))
    assert winners == {FOUR: (1, 2, 3, 4)} and len(contest.dropped) == 1
