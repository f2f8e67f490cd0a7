"""A variant's parameters as cuda-tile's constraints."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation as cc

from tilebuild.bundle.constants import Constant, import_name
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Group, Param, ParamLeaf, Scalar, leaves, value_of
from tilebuild.cutile import kernels as cutile


def signature_of(
    symbol: str, params: Sequence[Param], given: Mapping[int, Any] | None = None
) -> Any:
    """`given` has cuda-tile's constraints for some positions, to be used in the params' stead."""
    made = cc.KernelSignature((), cc.CallingConvention.cutile_python_v3(), symbol)
    constraints = ((given or {}).get(i) or _constraint(param) for i, param in enumerate(params))
    # Set afterwards: the constructor misses the alias groups inside dataclasses, and then
    # rejects a group as having one member. The plan has checked the groups.
    object.__setattr__(made, "parameters", tuple(constraints))
    return made


def constant_holding(value: Any) -> Any:
    """A constraint that holds `value`. It bypasses the constructor, which refuses a symbol."""
    made = cc.ConstantConstraint(0)
    object.__setattr__(made, "value", value)
    return made


def scalar(dtype: str, divisor: int = 1) -> Any:
    made = cc.ScalarConstraint(cutile.dtype(dtype))
    object.__setattr__(made, "divisor", divisor)  # cuda-tile has no such field; lifting reads it
    return made


def count_passed(params: Sequence[Param]) -> int:
    """How many scalars and arrays these hold."""
    return sum(not isinstance(leaf, Constant) for leaf in leaves(params))


def indices_in_ir(params: Sequence[Param]) -> Iterator[tuple[ParamLeaf, int]]:
    """Each leaf, with the index of its first value among the parameters of the kernel's IR."""
    index = 0
    found: Iterator[ParamLeaf] = leaves(params)
    for leaf in found:
        yield leaf, index
        if isinstance(leaf, Array):
            index += 2 if leaf.is_list else 1 + 2 * len(leaf.shape)
        index += isinstance(leaf, Scalar)


def lifted_in_ir(body: Any, names: Iterable[str], params: Sequence[Param]) -> dict[str, str]:
    """The names of the parameters that release 0.2 lifted, by their values in the kernel's IR."""
    owners = [name for name, param in zip(names, params, strict=True) for _ in leaves([param])]
    return {
        body.params[index].name: name
        for name, (leaf, index) in zip(owners, indices_in_ir(params), strict=True)
        if isinstance(leaf, Scalar) and leaf.lifted
    }


def _constraint(param: Param) -> Any:
    if isinstance(param, Scalar):
        return scalar(param.dtype, param.lifted.divisor if param.lifted else 1)
    if isinstance(param, Constant):
        return cc.ConstantConstraint(value_of(param, cutile.dtype))
    if isinstance(param, Group):
        items = [_constraint(item) for item in param.items]
        if param.cls:
            return cc.DataclassConstraint(import_name(param.cls), items)
        return cc.TupleConstraint(items)
    if param.is_list:
        return cc.ListConstraint(_array(param), alias_groups=(), elements_may_alias=True)
    return _array(param)


def _array(array: Array) -> Any:
    return cc.ArrayConstraint(
        cutile.dtype(array.dtype),
        len(array.shape),
        index_dtype=ct.int64 if array.wide else ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=[f"group{number}" for number in array.alias_groups],
        may_alias_internally=not array.distinct,
        shape_constant=[dim.value for dim in array.shape],
        shape_divisible_by=[dim.divisor for dim in array.shape],
        stride_constant=[dim.value for dim in array.strides],
        stride_divisible_by=[dim.divisor for dim in array.strides],
        # A launch always checks for whole elements, but the compiler has to be told: it scatters
        # a warp's accesses otherwise, which makes a transpose six times slower.
        base_addr_divisible_by=max(array.base, 16 // per_16_bytes(array.dtype)),
    )
