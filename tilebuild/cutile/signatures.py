"""A variant's parameters as cuda-tile's constraints."""

from collections.abc import Sequence
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation as cc

from tilebuild.bundle.constants import Constant, import_name
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Group, Param, Scalar, value_of
from tilebuild.cutile import kernels as cutile


def signature_of(symbol: str, params: Sequence[Param]) -> Any:
    made = cc.KernelSignature((), cc.CallingConvention.cutile_python_v3(), symbol)
    # Set afterwards: the constructor misses the alias groups inside dataclasses, and then
    # rejects a group as having one member. The plan has checked the groups.
    object.__setattr__(made, "parameters", tuple(map(_constraint, params)))
    return made


def _constraint(param: Param) -> Any:
    if isinstance(param, Scalar):
        return cc.ScalarConstraint(cutile.dtype(param.dtype))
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
