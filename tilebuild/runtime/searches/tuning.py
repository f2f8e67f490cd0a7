"""Answers a search from the searches that were timed when the pack was recorded."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilebuild.bundle.facts import ArrayFacts, Call, Facts, ValueFacts, integers_among
from tilebuild.bundle.model import TimedSearch, Timing, leaves
from tilebuild.runtime.searches.configs import text_of

Sizes = tuple[tuple[str, tuple[int, ...]], ...]
# For the stop and the step of each persistent loop, whether a call has stop <= step.
Orders = Mapping[tuple[str, str], bool]


def problem_of(names: Sequence[str], calls: Sequence[Call]) -> tuple[str, Sizes]:
    """The kind and the sizes of a search: what its candidates' calls have in common."""
    kinds, sizes = [], []
    for name, *column in zip(names, *(call.args for call in calls), strict=True):
        described = {_described(facts) for facts in column}
        if len(described) == 1:
            [(kind, numbers)] = described
            kinds += [f"{name}={kind}"] * bool(kind)
            sizes += [(name, numbers)] * bool(numbers)
    return " ".join(kinds), tuple(sizes)


def varying(names: Sequence[str], calls: Sequence[Call]) -> Sizes:
    """The integer parameters that differ among the calls, with their value in each."""
    found = []
    for name, *column in zip(names, *(call.args for call in calls), strict=True):
        numbers = integers_among(column)
        found += [(name, numbers)] * (len(numbers) == len(calls) and len({*numbers}) > 1)
    return tuple(found)


def timed_search(
    arch: str, names: Sequence[str], runs: Sequence[tuple[Any, Call]]
) -> TimedSearch | None:
    """From each success of a search with its call. None if two configs have the same text."""
    runs = sorted(runs, key=lambda run: run[0].mean_us)
    calls = [call for _, call in runs if len(call.args) == len(names)]
    timings = {
        text_of(m.config): Timing(round(m.mean_us, 3), round(m.error_margin_us, 3), m.num_samples)
        for m, _ in runs
    }
    if len(timings) < len(runs):
        return None
    differing = varying(names, calls) if len(calls) == len(runs) else ()
    return TimedSearch(arch, *problem_of(names, calls), tuple(timings.items()), differing)


def nearest(
    searches: Iterable[TimedSearch], kind: str, sizes: Sizes, shipped: Mapping[str, Orders]
) -> dict[str, Timing]:
    """By config, the timings of the nearest search that timed any of the shipped ones."""

    def distance(search: TimedSearch) -> tuple[int, int, float]:
        theirs = dict(search.sizes)
        pairs = (
            pair for name, own in sizes for pair in zip(own, theirs.get(name, ()), strict=False)
        )
        ratios = (abs(math.log((abs(a) + 1) / (abs(b) + 1))) for a, b in pairs)
        kinds = len({*kind.split()} ^ {*search.kind.split()})
        return kinds, _reordered(search, shipped), sum(ratios)

    useful = (search for search in searches if any(c in shipped for c, _ in search.timings))
    found = min(useful, key=distance, default=None)
    return dict(found.timings) if found else {}


def _reordered(search: TimedSearch, shipped: Mapping[str, Orders]) -> int:
    """Counts the candidates whose recorded timing was for a different number of passes. One more
    pass can double a time."""
    count, common = 0, {name: numbers[0] for name, numbers in search.sizes if numbers}
    for index, (config, _) in enumerate(search.timings):
        then = common | {name: xs[index] for name, xs in search.varying if index < len(xs)}
        for (stop, step), now in shipped.get(config, {}).items():
            count += stop in then and step in then and (then[stop] <= then[step]) != now
    return count


def _described(facts: Facts) -> tuple[str, tuple[int, ...]]:
    words, numbers = [], list[int]()
    found: Iterable[ArrayFacts | ValueFacts] = leaves([facts])
    for leaf in found:
        if isinstance(leaf, ArrayFacts):
            words.append(leaf.dtype)
            numbers += leaf.actual_shape
        elif leaf.actual.kind == "int":
            numbers.append(int(leaf.actual.text))
        elif leaf.actual.kind != "float":  # a scale does not change the time
            words.append(leaf.actual.text)
    return ",".join(words).replace(" ", "_"), tuple(numbers)
