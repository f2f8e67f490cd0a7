"""From how a kernel uses its arrays to their roles on the ladder."""

import math
from collections.abc import Sequence

from tilebuild.cutile.model import Access, Use
from tilebuild.spec.model import Spec
from tilebuild.spec.rungs import Role, arrays_in

_WIDE = 64  # elements; a narrower gather gains next to nothing from alignment


def roles_of(specs: Sequence[Spec], use: Use | None) -> tuple[Role, ...] | None:
    """None if nothing is known, or if the kernel moves single elements at most."""
    if use is None:
        return None
    arrays = arrays_in(specs)
    pairs = list(zip(arrays, use.arrays, strict=True))
    # A tile that is one element wide on the contiguous axis is read as a gather is.
    tiles = [_elements(a) if a.tile and a.tile[s.contiguous] > 1 else 0 for s, a in pairs]
    gathers = [max(a.gather, _elements(a)) for _, a in pairs]
    # A kernel may gather its main operands, and then those gathers are its widest accesses.
    least = max([1, *tiles, *((gather - 1) // 4 for gather in gathers)])
    needs = [tile > 0 or gather > least for tile, gather in zip(tiles, gathers, strict=True)]
    if not any(needs):
        return None
    has_matrix = any(need and len(a.shape) > 1 for a, need in zip(arrays, needs, strict=True))

    def role(index: int) -> Role:
        if needs[index]:
            return Role.MINOR if has_matrix and len(arrays[index].shape) < 2 else Role.MAIN
        return Role.GATHERED if gathers[index] >= _WIDE else Role.SIDE

    return tuple(map(role, range(len(arrays))))


def side_arrays(specs: Sequence[Spec], use: Use) -> tuple[int, ...]:
    """The indices of the arrays whose alignment does not decide the kernel's speed."""
    roles = roles_of(specs, use) or [Role.SIDE] * len(use.arrays)
    return tuple(index for index, role in enumerate(roles) if role in (Role.GATHERED, Role.SIDE))


def _elements(access: Access) -> int:
    return math.prod(access.tile) if access.tile else 0
