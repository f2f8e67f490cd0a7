"""The layout ladder: from the arrays that tile.toml describes to what a variant assumes of them."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Dim, Param, ParamLeaf, leaves, map_leaves
from tilebuild.spec.model import ArraySpec, Seen, Spec, SpecLeaf

# What can be assumed of one array, strongest first.
PINNABLE = ("packed", "aligned", "contiguous", "strided")
_UNALIGNED = PINNABLE[2:]

# The extra rung of a row whose arrays carry marks such as `16n`: just what a recorded call had.
SEEN = "seen"


class Role(Enum):
    """What an array is to its kernel."""

    MAIN = auto()  # a main operand
    MINOR = auto()  # any other that is loaded or stored as tiles, such as a weight vector
    GATHERED = auto()  # many elements at a time, through pointers
    SIDE = auto()  # a few elements, or none


class Rung(NamedTuple):
    name: str
    position: int  # of the valid variants, a launch takes one with the lowest
    layout: str = "contiguous"  # of the main and minor arrays that `packed` does not select
    packed: slice = slice(0)  # selects among the main operands
    gathered: str = "strided"
    side: str = "strided"
    turned: int | None = None  # the main operand that is transposed
    matrices: int = 0  # it is built only for kernels with this many arrays of rank 2 and up
    slow: bool = False
    # An optional rung serves calls that the file does not list. It does not count toward
    # `max-variants`, is left out to meet `max-size`, and yields to a row that lists its axes.
    optional: bool = False


_ALL = slice(None)
RUNGS = {
    rung.name: rung
    for rung in (
        Rung("packed", 0, "packed", gathered="packed", side="packed"),
        Rung("operands", 1, "packed", gathered="packed", optional=True),
        Rung("tiles", 2, "packed", optional=True),
        Rung("mixed", 3, packed=_ALL),
        Rung("aligned", 4, "aligned"),
        Rung("first-transposed", 5, packed=_ALL, turned=0, matrices=1, optional=True),
        # The second of two matrices is most often the output, which is seldom transposed.
        Rung("second-transposed", 5, packed=_ALL, turned=1, matrices=3, optional=True),
        Rung("trailing", 6, packed=slice(1, None), matrices=2, slow=True),
        Rung("leading", 7, packed=slice(-1), matrices=2, slow=True),
        Rung("first", 8, packed=slice(1), matrices=2, slow=True),
        Rung("contiguous", 9, "contiguous", slow=True),
        Rung("strided", 11, "strided", slow=True),
    )
}
YIELDED = 10  # the position of an optional rung that has yielded
DEFAULT_LADDER = tuple(RUNGS)
# Those that a file can list. There the roles go by rank, so two rungs would equal `packed`.
LADDER = tuple(name for name in RUNGS if name not in ("operands", "tiles"))

Roles = Sequence[Role] | None  # for each array; None makes those of the highest rank main


def rung_named(name: str) -> Rung:
    """Also `seen`, and a rung of a later release, which a bundle may name."""
    return RUNGS.get(name) or Rung(name, 0, SEEN, gathered=SEEN, side=SEEN)


def required(rungs: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in rungs if not rung_named(name).optional)


def rungs_for(specs: Sequence[Spec], rungs: Sequence[str], roles: Roles = None) -> list[str]:
    """The rungs that apply to a kernel with this many matrices."""
    arrays = [a for i, a in enumerate(arrays_in(specs)) if not roles or roles[i] is Role.MAIN]
    matrices = sum(len(array.shape) > 1 for array in arrays)
    if roles and any(array.is_list for array in arrays):
        # tileiras 13.5 can make faulting code of aligned and unaligned lists in one kernel.
        rungs = [
            name for name in rungs if not (rung_named(name).slow and rung_named(name).matrices)
        ]
    return [name for name in rungs if matrices >= rung_named(name).matrices] or list(rungs)


def arrays_in(specs: Iterable[Spec]) -> list[ArraySpec]:
    return [leaf for leaf in leaves(specs) if isinstance(leaf, ArraySpec)]


def on_rung(specs: Sequence[Spec], name: str, roles: Roles = None) -> tuple[Param, ...]:
    """A call's parameters, each ArraySpec replaced by the assumptions of the rung."""
    rung, ranks, indices = rung_named(name), [len(a.shape) for a in arrays_in(specs)], count()
    parts = roles or [Role.MAIN if rank == max(ranks) else Role.MINOR for rank in ranks]
    main = [index for index, role in enumerate(parts) if role is Role.MAIN]
    turned = [] if rung.turned is None else main[rung.turned :][:1]
    by_role = {Role.GATHERED: rung.gathered, Role.SIDE: rung.side}

    def assume(spec: SpecLeaf) -> ParamLeaf:
        if not isinstance(spec, ArraySpec):
            return spec
        index = next(indices)
        layout = "packed" if index in main[rung.packed] else by_role.get(parts[index], rung.layout)
        return assumptions(spec.transposed() if index in turned else spec, spec.layout or layout)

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


def position(specs: Sequence[Spec], name: str, roles: Roles = None) -> int:
    """A rung's position on the ladder. `seen` stands with the best rung that it implies."""
    if name != SEEN:
        return RUNGS[name].position
    seen = _arrays(on_rung(specs, SEEN))
    return next(
        rung.position
        for rung in RUNGS.values()
        if all(map(_implies, seen, _arrays(on_rung(specs, rung.name, roles))))
    )


def _arrays(params: Sequence[Param]) -> list[Array]:
    return [leaf for leaf in leaves(params) if isinstance(leaf, Array)]


def _implies(strong: Array, weak: Array) -> bool:
    return (
        strong.base >= weak.base
        and strong.distinct >= weak.distinct
        and all(map(Dim.implies, strong.shape + strong.strides, weak.shape + weak.strides))
    )
