"""Which of two valid variants a launch should take."""

from collections.abc import Sequence

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.model import Array, Param, Scalar, leaves, ordered_pairs


def preference(
    layout_cost: int,
    params: Sequence[Param],
    jit_padding: bool,
    lifting: Lifting | None,
    order: int,
) -> tuple[int, ...]:
    """The lowest wins: the best layout, then the most fixed values, then the most assumptions.

    A build passes a variant's position on the ladder as `layout_cost`. Positions from different
    bundles cannot be compared, so a launch passes how many of the JIT's assumptions it lacks.
    """
    found = [*leaves(params)]
    arrays = [leaf for leaf in found if isinstance(leaf, Array)]
    fixed = sum(isinstance(leaf, Constant) for leaf in found) + sum(map(_fixed_sizes, arrays))
    divisors = (x.lifted.divisor for x in found if isinstance(x, Scalar) and x.lifted)
    assumed = strength_of(params) + sum(divisor.bit_length() - 1 for divisor in divisors)
    # A capped length only breaks ties, so its variant passes its original and no better variant.
    bands = sum(condition.is_band for condition in lifting.loops) if lifting else 0
    loops = len(lifting.loops if lifting else ordered_pairs(params)) - bands
    return layout_cost, -fixed, -assumed - loops, not jit_padding, order, -bands


def strength_of(params: Sequence[Param]) -> int:
    """How much they assume of their arrays."""
    return sum(_strength(leaf) for leaf in leaves(params) if isinstance(leaf, Array))


def _fixed_sizes(array: Array) -> int:
    extents = sum(dim.value is not None for dim in array.shape)
    return extents + sum(dim.value not in (None, 1) for dim in array.strides)


def _strength(array: Array) -> int:
    """Grows with each assumption, so an array that implies another is the stronger."""
    strides = sum(5 if dim.value is not None else dim.divisor.bit_length() for dim in array.strides)
    extents = sum(dim.divisor.bit_length() for dim in array.shape)
    return (array.base > 1) + array.distinct + strides + extents
