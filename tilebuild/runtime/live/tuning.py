"""Answers a search from the searches that were timed when the pack was recorded."""

import math
from collections.abc import Collection, Iterable, Sequence

from tilebuild.bundle.model import TimedSearch, Timing, leaves
from tilebuild.runtime.facts import ArrayFacts, Call, Facts, ValueFacts

Sizes = tuple[tuple[str, tuple[int, ...]], ...]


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


def nearest(
    searches: Iterable[TimedSearch], kind: str, sizes: Sizes, shipped: Collection[str]
) -> dict[str, Timing]:
    """By config, the timings of the nearest search that timed any of the shipped ones."""

    def distance(search: TimedSearch) -> tuple[int, float]:
        theirs = dict(search.sizes)
        pairs = (
            pair for name, own in sizes for pair in zip(own, theirs.get(name, ()), strict=False)
        )
        ratios = (abs(math.log((abs(a) + 1) / (abs(b) + 1))) for a, b in pairs)
        return len({*kind.split()} ^ {*search.kind.split()}), sum(ratios)

    useful = (search for search in searches if any(c in shipped for c, _ in search.timings))
    found = min(useful, key=distance, default=None)
    return dict(found.timings) if found else {}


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
