"""Finds the launches that work in place and would race, so that a build makes safe code for them.

cuTile assumes that arguments do not overlap, and libraries break that rule. It does no harm where a
block writes just the tile that it read, since each value waits for its own load. But a load of
another size, such as of one element that all threads need, may come after another thread's store.
How often it does depends on the code's speed, so it can show in a pack and not under the JIT.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.bundle.model import leaves
from tilebuild.cutile.model import Use

# Two arrays at one address. Each has its parameter's name, and its index among the call's arrays.
Pair = tuple[tuple[str, int], tuple[str, int]]


def pairs_in(call: Call, names: Sequence[str], values: Sequence[int]) -> tuple[Pair, ...]:
    named = (
        (name, leaf)
        for name, facts in zip(names, call.args, strict=True)
        for leaf in leaves([facts])
        if isinstance(leaf, ArrayFacts)
    )
    by_address: dict[int, list[tuple[str, int]]] = {}
    for index, (name, array) in enumerate(named):
        if not (array.is_list or array.empty):
            by_address.setdefault(values[array.slot], []).append((name, index))
    return tuple(pair for group in by_address.values() for pair in permutations(group, 2))


def racing(pairs: Sequence[Pair], use: Use) -> Iterator[tuple[str, ...]]:
    """The groups for `may-alias`."""
    for (reader, read), (writer, written) in pairs:
        if (sizes := use.arrays[written].writes) and use.arrays[read].reads - sizes:
            yield tuple(sorted({reader, writer}))
