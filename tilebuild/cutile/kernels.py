"""Reads `@ct.kernel` objects, helpers, hints and dtypes."""

import sys
import typing
from contextlib import suppress
from types import FunctionType
from typing import Any

from tilebuild.bundle.constants import Constant, constant_of
from tilebuild.bundle.hints import HINT_VALUES, HintValue
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Annotation


def is_kernel(thing: object) -> bool:
    tile = sys.modules.get("cuda.tile")
    # By type, not isinstance, which would wake lazy proxies through their __class__.
    return tile is not None and issubclass(type(thing), tile.kernel)


def kernel_in(thing: Any) -> Any:
    """The kernel that `thing` is, or that it wraps in the manner of functools.wraps; or None."""
    for _ in range(16):
        if thing is None or is_kernel(thing):
            return thing
        try:
            thing = object.__getattribute__(thing, "__dict__").get("__wrapped__")
        except AttributeError:
            break
    return None


def function_of(kernel: Any) -> FunctionType:
    return typing.cast(FunctionType, kernel._pyfunc)


def origin_of(kernel: Any) -> KernelId:
    """Where the kernel's function is defined, whatever name holds the kernel."""
    function = function_of(kernel)
    return KernelId.of(function.__globals__.get("__name__", ""), function.__code__.co_qualname)


def closure_numbers(function: FunctionType) -> dict[str, Constant]:
    """The integers and floats that it closes over, sorted by name."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            if type(cell.cell_contents) in (int, float) and (c := constant_of(cell.cell_contents)):
                found[name] = c
    return dict(sorted(found.items()))


def unwrap_helper(function: FunctionType) -> FunctionType:
    """The function under `@ct.function`, which is the one that the compiler reads."""
    # functools.wraps copies the marker to any outer wrapper, and the compiler skips those too.
    while getattr(function, "_cutile_function_wrapper", False):
        function = function.__wrapped__  # type: ignore[attr-defined]
    return function


def runs_at_compile_time(function: FunctionType) -> bool:
    return bool(getattr(function, "_cutile_python_static_def", False))


def parameters_of(kernel: Any) -> dict[str, Annotation]:
    function = kernel._annotated_function
    notes = map(_annotation, function.parameter_annotations)
    return dict(zip(function.pysig.parameters, notes, strict=True))


def int64_scalars(kernel: Any) -> list[str]:
    function = kernel._annotated_function
    nodes = zip(function.pysig.parameters, function.parameter_annotations, strict=True)
    return [
        name for name, node in nodes if getattr(node, "scalar", None) and _annotation(node).wide
    ]


def hints_of(kernel: Any) -> dict[str, HintValue]:
    """With those that tilebuild does not know, where they are set."""
    options = kernel._compiler_options
    others = (
        field for field in options.__dataclass_fields__.values() if field.name not in HINT_VALUES
    )
    unknown = {field.name: 1 for field in others if getattr(options, field.name) != field.default}
    return {**{name: hint_value(getattr(options, name)) for name in HINT_VALUES}, **unknown}


def hint_value(value: Any) -> HintValue:
    if not hasattr(value, "_by_target"):
        return typing.cast(int | None, value)
    default = {"default": value._default} if isinstance(value._default, int) else {}
    return tuple(sorted({**value._by_target, **default}.items()))


def dtype(name: str) -> Any:
    from cuda.tile import _cext

    return getattr(_cext, name)


def _annotation(node: Any) -> Annotation:
    if node.KIND != "leaf":
        items = tuple(map(_annotation, [node.each] if hasattr(node, "each") else node.items))
        return Annotation(bool(items) and all(item.constant for item in items), items=items)
    array = node.list.element if node.list else node.array
    if array:
        wide = array.index_dtype.name == "int64"
        strides = getattr(array, "static_stride_dims", ())  # older releases have none
        return Annotation(node.constant, wide, array.static_shape_dims, strides)
    return Annotation(node.constant, bool(node.scalar) and node.scalar.dtype.name == "int64")
