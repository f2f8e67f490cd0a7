"""A call that a program made, in tile.toml's terms.

A hit, a miss, a recording and printed advice all carry this one form.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tilebuild.bundle.facts import ArrayFacts, Call, Facts, assumed_by_jit
from tilebuild.bundle.hints import HintValue
from tilebuild.bundle.model import Annotation, Dim, Group, Scalar, Value
from tilebuild.spec.model import ArraySpec, Seen, Spec
from tilebuild.spec.rungs import SEEN, assumptions


class ObservedCall(NamedTuple):
    """Each part is sorted by name, so equal calls are equal. Its arrays carry marks."""

    params: tuple[tuple[str, Spec], ...]
    hints: tuple[tuple[str, HintValue], ...] = ()
    factory: tuple[tuple[str, Value], ...] | None = None
    candidate: bool = False  # of a search that was not run, so it may not compile


def observe(
    call: Call,
    parameters: Mapping[str, Annotation],
    hints: Mapping[str, HintValue],
    factory: Mapping[str, Value] | None = None,
) -> ObservedCall:
    specs = (spec_of(*pair) for pair in zip(call.args, parameters.values(), strict=True))
    return ObservedCall(
        params=tuple(sorted(zip(parameters, specs, strict=True))),
        hints=tuple(sorted(hints.items())),
        factory=None if factory is None else tuple(sorted(factory.items())),
    )


def spec_of(facts: Facts, note: Annotation) -> Spec:
    """The parameter as ct.launch would type it, with marks for what the JIT would assume."""
    if isinstance(facts, Group):
        items = (spec_of(item, note.item(i)) for i, item in enumerate(facts.items))
        return Group(tuple(items), facts.cls, facts.fields)
    if isinstance(facts, ArrayFacts):
        is_static = note.static_shape or note.static_strides
        return _array(
            facts if is_static else facts._replace(actual_shape=(), actual_strides=()), note
        )
    if note.constant or not facts.scalars:
        return facts.actual
    return Scalar(facts.scalars[-1 if note.wide else 0])


@lru_cache(maxsize=4096)  # a sweep comes here for each array of each launch
def _array(facts: ArrayFacts, note: Annotation) -> ArraySpec:
    return _marked(_array_spec(facts, note), facts)


def _array_spec(facts: ArrayFacts, note: Annotation) -> ArraySpec:
    rank = len(facts.shape)
    axes = range(rank)
    shape = [
        Dim(facts.actual_shape[a]) if _among(a, note.static_shape, rank) else Dim() for a in axes
    ]
    strides = [
        max(facts.actual_strides[a], 0) if _among(a, note.static_strides, rank) else None
        for a in axes
    ]
    units = [a for a, stride in enumerate(facts.strides) if stride and stride.value == 1]
    units += [a for a in axes if strides[a] == 1]
    contiguous = max(units, default=rank - 1)
    return ArraySpec(
        facts.dtype,
        tuple(shape),
        # As the parser gives it: the contiguous axis implies its stride of 1.
        tuple(None if (a, s) == (contiguous, 1) else s for a, s in enumerate(strides)),
        contiguous=contiguous,
        is_list=facts.is_list,
        wide=note.wide or assumed_by_jit(facts).wide,
    )


def _among(axis: int, axes: tuple[int, ...], rank: int) -> bool:
    return axis in axes or axis - rank in axes


def _marked(spec: ArraySpec, facts: ArrayFacts) -> ArraySpec:
    jit = assumed_by_jit(facts)
    # On the contiguous axis a multiple of 16 bytes is noted too, since that makes code fast.
    divisors = (
        (known if axis == spec.contiguous else assumed).divisor
        for axis, (known, assumed) in enumerate(zip(facts.shape, jit.shape, strict=True))
    )
    pairs = zip(spec.shape, divisors, strict=True)
    spec = spec._replace(shape=tuple(Dim(None, n) if d.value is None else d for d, n in pairs))

    usual = assumptions(spec, SEEN)
    strides = tuple(
        wanted if known is None or known.implies(wanted) else assumed
        for known, wanted, assumed in zip(facts.strides, usual.strides, jit.strides, strict=True)
    )
    seen = Seen(
        base=1 if jit.base == 1 else None,
        distinct=False if usual.distinct and not jit.distinct else None,
        strides=None if strides == usual.strides else strides,
    )
    return spec._replace(seen=None if seen == Seen() else seen)
