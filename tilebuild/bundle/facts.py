"""What a launch knows of its arguments, and what the JIT would assume of them.

A choice of variant is remembered under the call's key, together with each condition that was
consulted for it. So a choice may rest on these facts and on `Call.satisfies`, and on nothing else.
The fields named `actual` hold the call's own values, and are for messages and recordings.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from tilebuild.bundle import grids
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.expressions import Condition
from tilebuild.bundle.model import Array, Dim, Group, Param, ParamLeaf, Scalar, map_leaves

ROUND = 16  # the JIT notices an extent that is a multiple of this many elements
_SCALARS = {"int": ("int32", "int64"), "float": ("float32",), "bool": ("bool_",)}


class ValueFacts(NamedTuple):
    constant: Constant | None  # None for a number that no variant fixes
    scalars: tuple[str, ...]  # the scalar types that can carry it
    slot: int  # its index among the call's values
    actual: Constant


class ArrayFacts(NamedTuple):
    """What holds for an array, or for every array of a list."""

    dtype: str
    is_list: bool
    base: int
    distinct: bool
    empty: bool
    fits_int32: bool  # each extent and stride
    span_fits_int32: bool  # the offset of the last element
    shape: tuple[Dim, ...]
    strides: tuple[Dim | None, ...]  # None where the stride addresses nothing and can be replaced
    slot: int
    key_index: int
    actual_shape: tuple[int, ...]
    actual_strides: tuple[int, ...]


Facts: TypeAlias = ValueFacts | ArrayFacts | Group[ValueFacts | ArrayFacts]


class Call(NamedTuple):
    device: int
    args: tuple[Facts, ...]
    classes: frozenset[type]  # of its enums and dataclasses
    key_size: int
    value_count: int
    consulted: dict[Condition, bool]  # each condition that `satisfies` was asked, with its answer
    kernel: Any = None  # the object that was launched
    grid: int = grids.UNKNOWN  # its class

    def numbers(self) -> list[int | float | None]:
        """By position, each argument that is an integer or a float."""
        actual = (facts.actual if isinstance(facts, ValueFacts) else None for facts in self.args)
        return [c.number() if c else None for c in actual]

    def satisfies(self, condition: Condition) -> bool:
        if condition not in self.consulted:
            self.consulted[condition] = condition.holds(self.numbers())
        return self.consulted[condition]


def call_like(params: Iterable[Param]) -> Call:
    """A call of which nothing more is true than these assume."""

    def facts(param: ParamLeaf) -> ValueFacts | ArrayFacts:
        if isinstance(param, Constant):
            return ValueFacts(param, _SCALARS.get(param.kind, ()), 0, param)
        if isinstance(param, Scalar):
            return ValueFacts(None, (param.dtype,), 0, Constant(param.dtype.rstrip("_2346"), "0"))
        dtype, is_list, wide, base, distinct, shape, strides, _ = param
        sizes = False, True, not wide, shape, strides
        return ArrayFacts(dtype, is_list, base, distinct, *sizes, 0, 0, (), ())

    return Call(0, tuple(map_leaves(param, facts) for param in params), frozenset(), 0, 0, {})


def integers_among(args: Iterable[Facts]) -> tuple[int, ...]:
    constants = (facts.actual for facts in args if isinstance(facts, ValueFacts))
    return tuple(int(constant.text) for constant in constants if constant.kind == "int")


def assumed_by_jit(facts: ArrayFacts) -> Array:
    """What the JIT's code would assume of an array. A stride that addresses nothing gets none."""
    vector = Dim(None, per_16_bytes(facts.dtype))

    def stride(known: Dim | None) -> Dim:
        return next((best for best in (Dim(1), vector) if known and known.implies(best)), Dim())

    return Array(
        dtype=facts.dtype,
        is_list=facts.is_list,
        wide=not (facts.fits_int32 and facts.span_fits_int32),
        base=1 if facts.empty else facts.base,
        distinct=facts.distinct,
        shape=tuple(Dim(None, ROUND if dim.divisor == ROUND else 1) for dim in facts.shape),
        strides=tuple(map(stride, facts.strides)),
    )
