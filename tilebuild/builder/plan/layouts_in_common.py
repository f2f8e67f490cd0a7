"""The layouts that a kernel's general variants assume: what held in the recorded calls."""

import math
from collections.abc import Iterable, Sequence

from tilebuild.bundle.facts import ROUND
from tilebuild.bundle.model import Dim, map_leaves
from tilebuild.spec.model import ArraySpec, Seen, Spec, SpecLeaf
from tilebuild.spec.rungs import SEEN, Role, assumptions

Arrays = tuple[ArraySpec, ...]


def common_layout(calls: Iterable[Arrays], roles: Sequence[Role]) -> Arrays:
    """What held in all of these calls."""
    return tuple(map(_common, zip(*calls, strict=True), roles))


def speed_of(arrays: Arrays, roles: Sequence[Role]) -> object:
    """Equal for calls whose operands let the compiler make equally fast code."""
    return tuple(_speed(a) for a, role in zip(arrays, roles, strict=True) if role is not Role.SIDE)


def with_arrays(specs: Sequence[Spec], arrays: Iterable[ArraySpec]) -> tuple[Spec, ...]:
    others = iter(arrays)

    def replaced(leaf: SpecLeaf) -> SpecLeaf:
        return next(others) if isinstance(leaf, ArraySpec) else leaf

    return tuple(map_leaves(spec, replaced) for spec in specs)


def _speed(spec: ArraySpec) -> object:
    array = assumptions(spec, SEEN)
    is_round = bool(array.shape) and array.shape[spec.contiguous].divisor == ROUND
    return array.base, array.distinct, array.strides, is_round


def _common(specs: Sequence[ArraySpec], role: Role) -> ArraySpec:
    """What holds for all of these. Only the contiguous axis keeps a round extent: on the others it
    gains no speed, and it is usually round by chance."""
    bare = specs[0].unmarked()
    if role is Role.SIDE:
        return bare._replace(layout=bare.layout or "strided")
    arrays = [assumptions(spec, SEEN) for spec in specs]
    shape = (
        _weakest(extents) if axis == bare.contiguous else bare.shape[axis]
        for axis, extents in enumerate(zip(*(array.shape for array in arrays), strict=True))
    )
    seen = Seen(
        base=min(array.base for array in arrays),
        distinct=all(array.distinct for array in arrays),
        strides=tuple(map(_weakest, zip(*(array.strides for array in arrays), strict=True))),
    )
    return bare._replace(shape=tuple(shape), seen=seen)


def _weakest(dims: Sequence[Dim]) -> Dim:
    if len(set(dims)) == 1:
        return dims[0]
    return Dim(None, math.gcd(*(dim.divisor if dim.value is None else 1 for dim in dims)))
