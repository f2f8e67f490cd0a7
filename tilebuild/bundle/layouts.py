"""The layout ladder: from the arrays that tile.toml describes to what a variant assumes of them."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Dim, Param, leaves, map_leaves

_SPLIT, _UNALIGNED = ("trailing", "leading", "first"), ("contiguous", "strided")
SLOW = (*_SPLIT, *_UNALIGNED)
TRANSPOSED = ("first-transposed", "second-transposed")
LADDER = ("packed", "mixed", "aligned", *TRANSPOSED, *SLOW)
PINNABLE = ("packed", "aligned", *_UNALIGNED)
# The second of two matrices is most often the output, which is seldom transposed.
_FEWEST_MATRICES = {**dict.fromkeys(_SPLIT, 2), "first-transposed": 1, "second-transposed": 3}

# The extra rung of a row whose arrays carry marks such as `16n`: just what a recorded call had.
SEEN = "seen"


class Seen(NamedTuple):
    """Where an array departs from `aligned` on the rung `seen`."""

    base: int | None = None
    distinct: bool | None = None
    strides: tuple[Dim, ...] | None = None


class ArraySpec(NamedTuple):
    """An array as tile.toml gives it."""

    dtype: str
    shape: tuple[Dim, ...]  # a divisor is a mark for the rung `seen`
    strides: tuple[int | None, ...]  # the fixed ones
    contiguous: int
    is_list: bool = False
    wide: bool = False
    layout: str | None = None
    seen: Seen | None = None
    alias_groups: tuple[int, ...] = ()

    def marked(self) -> bool:
        return self.seen is not None or any(dim.divisor > 1 for dim in self.shape)

    def transposed(self) -> "ArraySpec":
        """Contiguous on the other of its last two axes, unless its layout or a stride is fixed."""
        rank, free = len(self.shape), all(stride is None for stride in self.strides)
        if rank < 2 or self.contiguous < rank - 2 or self.layout or not free:
            return self
        return self._replace(contiguous=2 * rank - 3 - self.contiguous)


def rungs_for(specs: Sequence[Any], rungs: Sequence[str]) -> list[str]:
    """Less those that need more matrices than there are."""
    matrices = sum(isinstance(s, ArraySpec) and len(s.shape) > 1 for s in leaves(specs))
    useful = [rung for rung in rungs if matrices >= _FEWEST_MATRICES.get(rung, 0)]
    return useful or list(rungs)


def on_rung(specs: Sequence[Any], rung: str) -> tuple[Param, ...]:
    """A call's parameters, each ArraySpec replaced by the assumptions of `rung`."""
    ranks = [len(s.shape) for s in leaves(specs) if isinstance(s, ArraySpec)]
    top = max(ranks, default=0)
    highest, met = range(ranks.count(top)), count()
    packed = {
        **dict.fromkeys(("mixed", *TRANSPOSED), highest),
        "trailing": highest[1:],
        "leading": highest[:-1],
        "first": highest[:1],
    }.get(rung)

    def assume(spec: Any) -> Any:
        if not isinstance(spec, ArraySpec):
            return spec
        layout = rung
        if packed is not None:
            place = next(met) if len(spec.shape) == top else -1
            layout = "packed" if place in packed else "contiguous"
            if rung in TRANSPOSED and place == TRANSPOSED.index(rung):
                spec = spec.transposed()
        return assumptions(spec, spec.layout or layout)

    return tuple(map_leaves(spec, assume) for spec in specs)


def assumptions(spec: ArraySpec, layout: str) -> Array:
    vector = 1 if layout in _UNALIGNED else per_16_bytes(spec.dtype)
    seen = spec.seen if layout == SEEN and spec.seen else Seen()
    shape, strides = [], []
    for axis, (extent, fixed) in enumerate(zip(spec.shape, spec.strides, strict=True)):
        contiguous = axis == spec.contiguous and fixed in (None, 1) and layout != "strided"
        if extent.value is not None or layout == SEEN:
            shape.append(extent)
        else:
            shape.append(Dim(divisor=vector if contiguous and layout == "packed" else 1))
        if fixed is not None:
            strides.append(Dim(fixed))
        elif seen.strides:
            strides.append(seen.strides[axis])
        else:
            strides.append(Dim(1) if contiguous else Dim(divisor=vector))
    base = seen.base or (1 if layout in _UNALIGNED else 16)
    distinct = layout != "strided" and 0 not in spec.strides and seen.distinct is not False
    return Array(
        spec.dtype,
        spec.is_list,
        spec.wide,
        base,
        distinct,
        tuple(shape),
        tuple(strides),
        spec.alias_groups,
    )


def position(specs: Sequence[Any], rung: str) -> int:
    """A rung's place on the ladder. `seen` stands with the best rung that it implies."""
    if rung != SEEN:
        # Neither transposed rung is the better, so between them the rows' order decides.
        return LADDER.index(TRANSPOSED[0] if rung in TRANSPOSED else rung)
    seen = _arrays(on_rung(specs, SEEN))
    return next(
        place
        for place, other in enumerate(LADDER)
        if all(map(_implies, seen, _arrays(on_rung(specs, other))))
    )


def strength(params: Sequence[Param]) -> int:
    """Grows with each assumption, so a variant that implies another is the stronger."""
    return sum(
        (array.base > 1)
        + array.distinct
        + sum(5 if d.value is not None else d.divisor.bit_length() for d in array.strides)
        + sum(d.divisor.bit_length() for d in array.shape)
        for array in _arrays(params)
    )


def _arrays(params: Sequence[Param]) -> list[Array]:
    return [leaf for leaf in leaves(params) if isinstance(leaf, Array)]


def _implies(strong: Array, weak: Array) -> bool:
    return (
        strong.base >= weak.base
        and strong.distinct >= weak.distinct
        and all(map(Dim.implies, strong.shape + strong.strides, weak.shape + weak.strides))
    )
