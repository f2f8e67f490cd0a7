"""Estimates a build's size and CPU time, from compiling a few of its batches."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tilebuild.builder.compile.tasks import Outcome, Task
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.storing import LEAST_FOR_BLOCKS
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Array, is_constant, leaves
from tilebuild.bundle.storage import blocks
from tilebuild.cutile.model import Lowered

_OVERHEAD = 1000  # starting the compiler, and each variant, cost as much as so many instructions
_SHARED = 0.87  # a fatbin's size in a block, over its size when it is compressed alone
_JSON, _COMPRESSED_JSON = 450, 250  # bytes for each variant


class Cost(NamedTuple):
    size: int
    seconds: float


Costs = dict[tuple[KernelId, str], Cost]  # by definition and arch


def estimated(
    lowered: Sequence[tuple[Task, Lowered]], compile: Callable[[list[Task]], list[Outcome]]
) -> Costs:
    """A batch's cost is taken to be in proportion to its instructions, at a rate that differs
    several times between kernels. So each kernel is sampled apart."""
    groups: dict[tuple[KernelId, str], list[tuple[Task, Lowered]]] = {}
    for task, own in lowered:
        groups.setdefault(_key(task), []).append((task, own))
    picks = [pair for own in groups.values() for pair in _sample(own)]
    tasks = {id(task): task for task, _ in picks}
    outcomes = dict(zip(tasks, compile([*tasks.values()]), strict=True))

    rates: dict[tuple[KernelId, str], list[tuple[float, ...]]] = {}
    for task, own in picks:
        if code := outcomes[id(task)].compiled:
            found = len(code.fatbin), _SHARED * len(blocks.compress(code.plain)), code.seconds
            rates.setdefault(_key(task), []).append(tuple(x / _weight(own) for x in found))
    means = {key: [sum(x) / len(x) for x in zip(*own, strict=True)] for key, own in rates.items()}
    known = [(task, own, means[_key(task)]) for task, own in lowered if _key(task) in means]
    has_blocks = sum(_weight(own) * rate[0] for _, own, rate in known) >= LEAST_FOR_BLOCKS

    costs = Costs()
    for task, own, rate in known:
        json = len(task.batch.signatures) * (_COMPRESSED_JSON if has_blocks else _JSON)
        size, seconds = costs.get(key := _key(task), (0, 0.0))
        size += round(_weight(own) * rate[has_blocks]) + json
        costs[key] = Cost(size, seconds + _weight(own) * rate[2] + own.seconds)
    return costs


def _key(task: Task) -> tuple[KernelId, str]:
    return task.kernel.name.definition, task.arch


def _weight(lowered: Lowered) -> int:
    return _OVERHEAD * (1 + len(lowered.digests)) + lowered.work


def _sample(batches: list[tuple[Task, Lowered]]) -> Iterator[tuple[Task, Lowered]]:
    """A batch's chance to be in it is in proportion to its instructions."""
    ordered = sorted(batches, key=lambda pair: pair[1].work)
    ends, count = [*accumulate(_weight(own) for _, own in ordered)], math.isqrt(len(batches))
    return (ordered[bisect(ends, ends[-1] * (index + 0.5) / count)] for index in range(count))


def multipliers(tasks: Sequence[Task]) -> dict[str, int]:
    """What differs among one kernel's variants, each with its count of values, the most first."""
    values: dict[str, set[Hashable]] = {}
    for task in tasks:
        for signature in task.batch.signatures:
            for name, value in _traits(task, task.planned(signature)):
                values.setdefault(name, set()).add(value)
    counts = Counter({name: len(own) for name, own in values.items() if len(own) > 1})
    return dict(counts.most_common())


def _traits(task: Task, variant: Planned) -> Iterator[tuple[str, Hashable]]:
    _, params, _, lifting = variant.signature
    arrays = [leaf for leaf in leaves(params) if isinstance(leaf, Array)]
    pairs = zip(task.kernel.listed.info.parameters, params, strict=False)
    yield from ((f"values of {name}", param) for name, param in pairs if is_constant(param))
    yield "kernels of its factory", task.kernel.name
    yield "sets of dtypes", tuple(array.dtype for array in arrays)
    yield (
        "alignments",
        tuple((x.base, *(d.divisor > 1 for d in x.shape + x.strides)) for x in arrays),
    )
    yield "sets of hints", variant.hints
    yield "lengths of loops", lifting.loops if lifting else ()
