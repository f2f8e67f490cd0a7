"""From a call back to what tile.toml would say of it."""

from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Annotation, Dim, Group, Scalar
from tilebuild.runtime.facts import ArrayFacts, Facts
from tilebuild.spec.model import ArraySpec, Seen, Spec
from tilebuild.spec.rungs import SEEN, assumptions


def spec_of(facts: Facts, note: Annotation, seen: bool = False) -> Spec:
    """The parameter as ct.launch would type it. `seen` adds all that the JIT would assume."""
    if isinstance(facts, Group):
        items = (spec_of(item, note.item(i), seen) for i, item in enumerate(facts.items))
        return Group(tuple(items), facts.cls, facts.fields)
    if isinstance(facts, ArrayFacts):
        spec = _array_spec(facts, note)
        return _marked(spec, facts) if seen else spec
    if note.constant or not facts.scalars:
        return facts.actual
    return Scalar(facts.scalars[-1 if note.wide else 0])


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
        wide=note.wide or not (facts.fits_int32 and facts.span_fits_int32),
    )


def _among(axis: int, axes: tuple[int, ...], rank: int) -> bool:
    return axis in axes or axis - rank in axes


def _marked(spec: ArraySpec, facts: ArrayFacts) -> ArraySpec:
    vector = per_16_bytes(spec.dtype)
    shape = []
    for axis, (extent, known) in enumerate(zip(spec.shape, facts.shape, strict=True)):
        # On the other axes only the JIT's 16 elements are kept, or every batch size makes a row.
        divisor = known.divisor if axis == spec.contiguous or known.divisor == 16 else 1
        shape.append(Dim(None, divisor) if extent.value is None else extent)
    spec = spec._replace(shape=tuple(shape))

    usual = assumptions(spec, SEEN)
    strides = tuple(
        wanted
        if known is None or known.implies(wanted)
        else Dim(1)
        if known.value == 1
        else Dim(None, vector if known.divisor >= vector else 1)
        for known, wanted in zip(facts.strides, usual.strides, strict=True)
    )
    seen = Seen(
        base=1 if facts.base == 1 or facts.empty else None,
        distinct=None if facts.distinct or not usual.distinct else False,
        strides=None if strides == usual.strides else strides,
    )
    return spec._replace(seen=None if seen == Seen() else seen)
