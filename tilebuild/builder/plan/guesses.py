"""What a kernel is likely to need besides, where no sweep has shown which calls come."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

from tilebuild.builder.plan.points import Wanted
from tilebuild.bundle.model import Dim
from tilebuild.needs.need import Alignment, Need, alignment_of
from tilebuild.needs.ways import Way
from tilebuild.spec.model import ArraySpec, Seen
from tilebuild.spec.rungs import SEEN, arrays_in, assumptions


def guessed_needs(
    needs: Mapping[Wanted, Need], ways: Mapping[Wanted, Way]
) -> Iterator[tuple[Wanted, Need]]:
    """A recording seldom has each alignment for each tile size. So every family gets all the
    alignments of the kernel's calls, and the one that they have in common."""
    by_form: dict[Hashable, list[Wanted]] = {}
    for call in needs:
        by_form.setdefault(_form(call), []).append(call)
    known: dict[Hashable, list[Alignment]] = {}
    for call, need in needs.items():
        way = ways[call]
        if (key := (_form(call), way.use, way.trace.addressing)) not in known:
            met = [*dict.fromkeys(alignment_of(c.point.specs, way) for c in by_form[key[0]])]
            columns = zip(*(alignment.arrays for alignment in met), strict=True)
            known[key] = [*met, Alignment(tuple(map(_common, columns)))]
        # Few sizes fit a single pass, so a recording lacks most of its alignments too.
        once = tuple(loop for loop in need.loops if loop.low is None)
        for alignment in known[key]:
            yield from ((call, Need(need.family, alignment, loops)) for loops in ((), once))


def _form(call: Wanted) -> Hashable:
    return call.point.recorded, *(array.unmarked() for array in arrays_in(call.point.specs))


def _common(specs: Sequence[ArraySpec]) -> ArraySpec:
    if len({*specs}) == 1:
        return specs[0]
    arrays = [assumptions(spec, SEEN) for spec in specs]
    seen = Seen(
        base=min(array.base for array in arrays),
        distinct=all(array.distinct for array in arrays),
        strides=tuple(map(_weakest, zip(*(array.strides for array in arrays), strict=True))),
    )
    shape = map(_weakest, zip(*(array.shape for array in arrays), strict=True))
    return specs[0]._replace(shape=tuple(shape), seen=seen)


def _weakest(dims: Sequence[Dim]) -> Dim:
    if len(set(dims)) == 1:
        return dims[0]
    return Dim(None, math.gcd(*(dim.divisor if dim.value is None else 1 for dim in dims)))
