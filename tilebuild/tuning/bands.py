"""Finds the lifted lengths that leave part of a tile empty.

The JIT knows such a length, and drops the work on the elements that it masks. Code for a band of
lengths can drop most of that work too.
"""

from collections.abc import Iterator

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.facts import Call
from tilebuild.bundle.model import Variant
from tilebuild.spec.tuned import Band

_PARTS = 8  # of a tile
_NARROWEST = 128 * _PARTS  # a part needs an element for each thread of a block


def bands_of(variant: Variant, call: Call) -> Iterator[tuple[int, Band]]:
    """A kept constant is taken for the tile's width if it is the length's next power of two."""
    params = (variant.unbound or variant).params
    kept = {param.number() for param in params if isinstance(param, Constant)}
    for position, (param, length) in enumerate(zip(params, call.numbers(), strict=False)):
        if not (getattr(param, "lifted", None) and isinstance(length, int)):
            continue
        width = 1 << max(length - 1, 0).bit_length()
        part = width // _PARTS
        # In the tile's last part, a cap would leave nothing out.
        if width in kept and width >= _NARROWEST and length <= width - part:
            high = -(-length // part) * part
            yield position, Band(high - part + 1, high)
