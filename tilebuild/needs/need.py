"""The one rule for which calls share a variant. It is pure, and parameters go by position."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.expressions import Condition, Expression, Undefined, evaluate
from tilebuild.bundle.model import Scalar
from tilebuild.needs.roles import roles_of
from tilebuild.needs.ways import Way, numbers_in
from tilebuild.spec.model import ArraySpec, Seen, Spec, without_marks
from tilebuild.spec.rungs import Role, arrays_in

_SHORT = 2  # the JIT removes a loop of up to this many passes


class Family(NamedTuple):
    """The calls that take one way through a kernel. They differ only in their arrays' alignment
    and in the constants that are lifted."""

    specs: tuple[Spec, ...]  # without marks, and with a scalar for each lifted constant
    conditions: tuple[Condition, ...] = ()


class Alignment(NamedTuple):
    """What decides how wide a variant's loads and stores are."""

    arrays: tuple[ArraySpec, ...]  # with only the marks that matter
    divisors: tuple[tuple[int, int], ...] = ()  # of the lifted constants that address memory


class Need(NamedTuple):
    """One variant serves, at full speed, all the calls that have the same need."""

    family: Family
    alignment: Alignment
    loops: tuple[Condition, ...] = ()  # what makes a loop so short that the JIT would remove it


def need_of(specs: Sequence[Spec], way: Way | None) -> Need:
    """`way` is None for a kernel that is not generalized. Each of its calls needs its own."""
    if way is None:
        return Need(Family(tuple(map(without_marks, specs))), Alignment(tuple(arrays_in(specs))))
    return Need(_family(specs, way), alignment_of(specs, way), tuple(_loops(specs, way)))


def alignment_of(specs: Sequence[Spec], way: Way) -> Alignment:
    arrays, numbers = arrays_in(specs), numbers_in(specs)
    roles = roles_of(specs, way.use) or [Role.MAIN] * len(arrays)
    # A divisor counts where it lets the compiler move 16 bytes, or at least 4 elements, at a time.
    # That also decides which thread adds which elements of a sum.
    steps = sorted({4, *(max(4, per_16_bytes(array.dtype)) for array in arrays)}, reverse=True)
    integers = ((i, n) for i in sorted(way.trace.addressing) if isinstance(n := numbers[i], int))
    divisors = ((i, next((step for step in steps if n % step == 0), 1)) for i, n in integers)
    return Alignment(
        tuple(map(_what_matters, arrays, roles)), tuple(pair for pair in divisors if pair[1] > 1)
    )


@lru_cache(maxsize=4096)
def _what_matters(spec: ArraySpec, role: Role) -> ArraySpec:
    """Only the contiguous axis keeps a round extent. On the others it gains no speed."""
    bare = spec.unmarked()
    if role is Role.SIDE:
        return bare._replace(layout=bare.layout or "strided")
    shape = (spec.shape[a] if a == spec.contiguous else dim for a, dim in enumerate(bare.shape))
    return bare._replace(shape=tuple(shape), seen=None if spec.seen == Seen() else spec.seen)


def _family(specs: Sequence[Spec], way: Way) -> Family:
    lifting, ranges = way.trace.lifting, way.trace.ranges
    if lifting is None:
        return Family(tuple(map(without_marks, specs)))
    scalars = {i: Scalar(f"{example.kind}32", ranges[i]) for i, example in lifting.example}
    own = (scalars.get(i) or without_marks(spec) for i, spec in enumerate(specs))
    return Family(tuple(own), lifting.conditions)


def _loops(specs: Sequence[Spec], way: Way) -> Iterator[Condition]:
    numbers = numbers_in(specs)
    lengths = _values(way.trace.loop_lengths, numbers)
    yield from (Condition(x, n, n) for x, n in lengths if 0 < n <= _SHORT)
    excesses = _values(way.trace.loop_excesses, numbers)
    yield from (Condition(x, None, 0) for x, n in excesses if n <= 0)


def _values(
    expressions: Iterable[Expression], numbers: Sequence[int | float | None]
) -> Iterator[tuple[Expression, int]]:
    for expression in expressions:
        with suppress(Undefined):
            yield expression, evaluate(expression, numbers)
