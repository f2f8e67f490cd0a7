"""The search for points, on plain functions that stand for a library's host code."""

import math
import sys
from types import SimpleNamespace

import pytest

import tilebuild
from tilebuild.sweeping import runs
from tilebuild.sweeping.explorer import Explorer
from tilebuild.sweeping.space import Space

SIZES = {"m": range(1, 65537), "n": range(1, 16385)}


def power(n):
    return 1 << (n - 1).bit_length()


CHOICES = {
    "a power of two": lambda m, n: power(n),
    "thresholds": lambda m, n: sum(n > edge for edge in (300, 5003, 5010, 12345)),
    "a remainder": lambda m, n: (power(n), n % min(power(n), 1024) == 0),
    "a common divisor": lambda m, n: (math.gcd(n, 128), m < 700),
    "two sizes together": lambda m, n: (min(power(m), 256), min(power(n), 256)),
    "all sizes round": lambda m, n: m % 512 == 0 and n % 256 == 0,
    "a product": lambda m, n: power(m * n // 4096 + 1),
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_it_finds_what_other_points_need(choice):
    space = Space(lambda m, n: runs.note("k", "", choice(m, n)), SIZES)
    explorer = Explorer(runs.Runs(space))
    assert explorer.explore(1000) == 1000 and len(explorer.results) < 6000
    others = [point for point, _ in zip(space.drawn(1), range(5000), strict=False)]
    along = [(m, n) for m in (0, 9999) for n in range(16384)]
    assert {("k", choice(**space.values(point))) for point in others + along} <= explorer.found


def test_record_and_coverage_draw_other_points_and_the_same_in_each_run():
    def drawn(half):
        return [p for p, _ in zip(Space(dict, SIZES).drawn(half), range(500), strict=False)]

    assert drawn(0) == drawn(0) and not {*drawn(0)} & {*drawn(1)}
    assert 150 < sum(m < 1000 for m, _ in drawn(1)) < 300  # two in three are log-uniform


def test_with_no_command_it_is_a_small_warm_up():
    points = []
    tilebuild.sweep(lambda **point: points.append(point), **SIZES, dtype=["half", "float"])
    assert len(points) <= 12 and {point["dtype"] for point in points} == {"half", "float"}
    assert {1, 65536} <= {point["m"] for point in points}


def test_a_step_that_raises_fails_the_sweep_at_its_end():
    seen = []
    with pytest.raises(tilebuild.Error, match=r"(?s)1 of 4 points.*n=2:.*ZeroDivisionError"):
        tilebuild.sweep(lambda n: seen.append(n) or 1 / (n - 2), n=[1, 2, 3, 4])
    assert seen == [1, 2, 3, 4]


@pytest.mark.parametrize("domain", [5, "half", {1, 2}, {"a": 1}, iter([1]), [], range(0)])
def test_a_bad_domain_is_named(domain):
    with pytest.raises((TypeError, ValueError), match="sweep: size "):
        tilebuild.sweep(print, size=domain)


TABLES = {
    "tuples": lambda: {(11008, 4544): 1, (1234, 8960): 2},
    "nested": lambda: {"11008": {"4544": 1}, "1234": {"8960": 2}},
    "text": lambda: {"N=11008,K=4544,dtype=float16": 1, "1234x8960": 2},
    "records": lambda: [{"n": 11008, "k": 4544, "name": "a"}, {"n": 1234, "k": 8960}],
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_the_sizes_in_a_table_are_tried_together(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "tuned", SimpleNamespace(TABLE=table()))

    def step(k, n, m, dtype):
        found = {(11008, 4544): 1, (1234, 8960): 2}.get((n, k)) if dtype == "b" else None
        runs.note("k", "tuned", found)

    sizes = dict.fromkeys("knm", range(1, 16385))
    explorer = Explorer(runs.Runs(Space(step, {**sizes, "dtype": ["a", "b"]})))
    explorer.explore(10)
    assert {found for _, found in explorer.found} == {None, 1, 2}
