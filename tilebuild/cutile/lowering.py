"""From a kernel's signatures to Tile IR bytecode."""

import io
import typing
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation as cc

from tilebuild.bundle.constants import Constant, import_name
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.model import Array, Group, Hints, Param, Scalar, value_of
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.target import Rejected, Target


def lower(
    kernel: Any,
    signatures: Mapping[str, Sequence[Param]],
    hints: Hints,
    runtime: frozenset[str],
    target: Target,
) -> bytes:
    """`signatures` is by symbol, and `runtime` names the constants that are passed at run time."""
    output = io.BytesIO()
    try:
        function = _without_constants(cutile.function_of(kernel), runtime)
        cc.export_kernel(
            ct.kernel(function, **dict(hints)),
            [signature_of(symbol, params) for symbol, params in signatures.items()],
            output,
            gpu_code=target.arch,
            output_format="tileir_bytecode",
            bytecode_version=target.bytecode_version,
            debug_info="line" if target.line_info else "none",
        )
    except Exception as error:
        place = getattr(error, "loc", None)
        where = f"{place.filename}:{place.line}: " if place and place.filename else ""
        text = str(getattr(error, "message", None) or error)
        if not isinstance(error, ct.TileError | TypeError | ValueError):  # a crash, not a verdict
            text = f"cuda-tile failed with {type(error).__name__}: {text}"
        raise Rejected(where + text) from None
    return output.getvalue()


def _without_constants(function: FunctionType, names: frozenset[str]) -> FunctionType:
    """A copy of the function in which those parameters are ordinary ones."""
    if not names:
        return function
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    hints = typing.get_type_hints(function, include_extras=True)
    copy.__annotations__ = {name: hint for name, hint in hints.items() if name not in names}
    return copy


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
