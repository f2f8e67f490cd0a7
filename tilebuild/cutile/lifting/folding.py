"""Lets symbols through cuda-tile's front end, wherever it handles constants.

The front end's Python code gets a symbol only in the functions named in `_READERS`, which have been
read and do nothing with one but test it or pass it on. Its native code never gets a symbol: the
evaluator sees a run-time scalar, which it hands back unchanged, and the folding that it would do
is done here. Each folded value is checked against the native result for the real call.
"""

import dis
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import CodeType
from typing import Any

import cuda.tile as ct
from cuda.tile._ir import arithmetic_ops, core_ops, ops, ops_utils, static_eval_ops, typing_support
from cuda.tile._ir import type as types
from cuda.tile._ir.ir import Builder, Var
from cuda.tile._passes import hir2ir

from tilebuild.cutile.lifting import symbols
from tilebuild.cutile.lifting.symbols import Symbol, example_of, is_symbol
from tilebuild.cutile.patching import wrapped

_READERS = {
    *("PhiState.propagate", "_if_else", "_tuple_comp_if", "_do_static_assert", "range_"),
    *("bool_constructor_impl", "logical_not_impl", "is_contained_in_tuple_impl", "unary"),
    *("build_tuple", "build_dict", "build_dataclass_instance", "full", "arange_impl"),
    *("array_slice_impl", "set_array_value", "_parse_array_shape_or_strides", "assume_div_by"),
    *("_resolve_subtile_index", "raw_array_memory_load_offset_impl", "_process_custom_mask"),
}
# What a constant was needed for, by a function on the stack.
_USES = {
    "require_constant_shape": "a tile's shape",
    "reshape_impl": "a tile's shape",
    "arange_impl": "a tile's shape",
    "_do_static_eval": "a compile-time expression",
    "_call_static_def_function": "a compile-time function",
    "getitem_tuple_item_impl": "an index into a tuple",
}
_FUNCTIONS = {"sqrt": "fsqrt", "exp": "fexp", "log": "flog", "log2": "flog2"}


def symbol_in(var: Any) -> Symbol | None:
    """The symbol that a value of the IR is known to equal."""
    return var._constant if is_symbol(var._constant) else None


def explain(use: str) -> str:
    """Why a constant is kept, for a use that the front end is making now."""
    frame: Any = sys._getframe()
    while not use and (frame := frame.f_back):
        use = _USES.get(frame.f_code.co_name, "")
    where = f" at {line_of(Builder.get_current().loc)}" if Builder.have_current() else ""
    return f"the front end needs a constant{where}" + (f", for {use}" if use else "")


def line_of(loc: Any) -> str:
    return f"{loc.filename}:{loc.line}"


@contextmanager
def following_symbols() -> Iterator[None]:
    """The caller holds the front end's lock."""
    readers = set(_READERS)
    patches: list[tuple[Any, str, Callable[..., Any]]] = [
        (Var, "get_constant", partial(_get_constant, readers)),
        (Var, "get_loose_type_allow_invalid", _loose_type),
        (types.TileTy, "make_symbol", _for_the_evaluator),
        (typing_support, "classify_constant", lambda own, value: own(example_of(value))),
        (core_ops, "canonicalize_const_value_for_type", _canonical),
        (static_eval_ops, "_do_static_eval", partial(_static_eval, readers)),
        (hir2ir, "_call_builtin", _call_builtin),
        # In this module, a value with a symbol goes to the wrappers below as it is.
        (arithmetic_ops, "var2sym", lambda own, var: var if _is_symbolic(var) else own(var)),
        (arithmetic_ops, "sym2var", lambda own, x: x if type(x) is Var else own(x)),
        (arithmetic_ops, "_unary_propagate_constant", _function),
        (arithmetic_ops, "_tensorlike_astype", _astype),
        (arithmetic_ops, "_dtype_constructor", _astype),
        (arithmetic_ops, "_tensorlike_negative", partial(_unary, lambda x: -x)),
        (arithmetic_ops, "_tensorlike_positive", partial(_unary, lambda x: +x)),
        (arithmetic_ops, "_tensorlike_invert", partial(_unary, lambda x: ~x)),
        (arithmetic_ops, "_binary_arithmetic_tensorlike", _binary),
        (arithmetic_ops, "_comparison_tensorlike", _binary),
        (arithmetic_ops, "_binary_bitwise_tensorlike", _binary),
        (arithmetic_ops, "_bitwise_shift_tensorlike", _binary),
        (arithmetic_ops, "_binary_wrapping_arithmetic_tensorlike", _reading),
        (arithmetic_ops, "_divmod_tensorlike", _reading),
        (arithmetic_ops, "_tile_reshape", _reading),
        (ops, "_tile_store_impl_inner", _store),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(wrapped(*patch))
        yield


def _caller() -> str:
    """The function of cuda-tile that called a patched one."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals["__name__"].startswith("tilebuild."):
        frame = frame.f_back
    return frame.f_code.co_qualname.partition(".<locals>")[0]


def _is_symbolic(value: Any) -> bool:
    return type(value) is Var and is_symbol(value._constant)


def _get_constant(readers: set[str], own: Any, var: Any) -> Any:
    value = own(var)
    found = [item._constant for item in var.flatten_aggregate() if _is_symbolic(item)]
    if not found or _caller() in readers:
        return value
    for symbol in found:
        symbol.read()
    return _examples(value)


def _examples(value: Any) -> Any:
    return tuple(map(_examples, value)) if type(value) is tuple else example_of(value)


def _loose_type(own: Any, var: Any) -> Any:
    is_hidden = _is_symbolic(var) and _caller() != "PhiState.propagate"
    return var.get_type_allow_invalid() if is_hidden else own(var)


def _for_the_evaluator(own: Any, tile_type: Any, var: Any) -> Any:
    is_hidden = _is_symbolic(var) and _caller() != "var2sym"
    return _run_time(var) if is_hidden else own(tile_type, var)


def _run_time(var: Any) -> Any:
    """Wraps `var` so that native code sees a scalar of unknown value, and hands `var` back."""
    return types._make_symbolic_tensor(var, True)


def _read(value: Any) -> Any:
    """What the native code would have got. This keeps the constants in a symbol."""
    return types.var2sym(value) if type(value) is Var else value


def _reading(own: Any, *args: Any) -> Any:
    return own(*map(_read, args))


def _real(value: Any) -> Any:
    """What the native code would have got, only to check a result against."""
    if type(value) is not Var:
        return value
    example = value._constant.example
    if _is_loose(value):
        return example
    return types._make_constant_0d_tensor(example, value.get_type().dtype, True)


def _is_loose(var: Any) -> bool:
    return isinstance(var.get_loose_type(), types.LooselyTypedScalar)


def _as_var(value: Any) -> Any:
    return value if type(value) is Var else core_ops.sym2var(value)


def _canonical(own: Any, value: Any, tile_type: Any) -> Any:
    if not is_symbol(value):
        return own(value, tile_type)
    dtype = tile_type.tensor_dtype().name
    return value if dtype == "bool_" else symbols.cast(value, dtype, own(value.example, tile_type))


def _converted(var: Any, dtype: Any) -> Any:
    """A constant in another dtype, as a number or a symbol."""
    value = var._constant
    if dtype == ct.bool_:
        return symbols.cast(value, dtype.name, bool(example_of(value)))
    return core_ops.canonicalize_const_value_for_type(value, types.TileTy(dtype, ()))


def _like(real: Any, value: Any, *operands: Any) -> Any:
    """A constant with `value` and the type of the native result `real`, which it must equal."""
    made = core_ops.sym2var(real)
    if value is NotImplemented or not made.is_constant():
        found = made
    elif _is_loose(made):
        found = core_ops.loosely_typed_const(value)
    else:
        found = core_ops.strictly_typed_const(value, made.get_type())
    same = made.get_type(), repr(made._constant)
    if found is made or (found.get_type(), repr(example_of(found._constant))) != same:
        for operand in filter(_is_symbolic, operands):
            operand._constant.read("arithmetic that cannot be done at each launch")
        return made
    return found


def _astype(own: Any, x: Any, dtype: Any, *options: Any) -> Any:
    if type(x) is not Var:
        return own(x, dtype, *options)
    if isinstance(options[0], ct.RoundingMode) and options[0] != ct.RoundingMode.RN:
        return own(_read(x), dtype, *options)
    return _like(own(_real(x), dtype, *options), _converted(x, dtype), x)


def _unary(function: Callable[[Any], Any], own: Any, x: Any, *options: Any) -> Any:
    if type(x) is not Var:
        return own(x, *options)
    return _like(own(_real(x), *options), function(x._constant), x)


def _function(own: Any, name: str, value: Any) -> Any:
    if is_symbol(value) and name in _FUNCTIONS:
        return symbols.unary(_FUNCTIONS[name], value, own(name, value.example))
    return own(name, value)


def _binary(own: Any, name: str, x: Any, y: Any, *options: Any) -> Any:
    if Var not in (type(x), type(y)):
        return own(name, x, y, *options)
    a, b = _as_var(x), _as_var(y)
    is_folded = a.is_constant() and b.is_constant()
    # A constant exponent gives other code, and the native folding has its own ways with options.
    if name == "atan2" or (any(options) if is_folded else name == "pow"):
        return own(name, _read(x), _read(y), *options)
    name_in_python = name.rstrip("_")
    if is_folded and _is_loose(a) and _is_loose(b):
        real = own(name, _real(x), _real(y), *options)
        return _like(real, symbols.binary(name_in_python, a._constant, b._constant), a, b)

    dtypes = (var.get_loose_type() if _is_loose(var) else var.get_type().dtype for var in (a, b))
    dtype = ops_utils.promote_dtypes(*dtypes, force_float=name == "truediv")
    if not is_folded:
        scalar = types.TileTy(dtype, ())
        x, y = (
            _run_time(core_ops.strictly_typed_const(_converted(value, dtype), scalar))
            if type(value) is Var
            else value
            for value in (x, y)
        )
        return own(name, x, y, *options)
    real, first, second = (
        own(name, _real(x), _real(y), *options),
        *(_converted(v, dtype) for v in (a, b)),
    )
    if name.endswith("shift") and not 0 <= second < dtype.bitwidth or name == "pow":
        return _like(real, NotImplemented, a, b)
    # Converting the operands has already read their symbols, so those constants are kept.
    if not (is_symbol(first) or is_symbol(second)):
        return real
    return _like(real, symbols.binary(name_in_python, first, second), a, b)


def _store(own: Any, array: Any, index: Any, tile: Any, *options: Any, **named: Any) -> Any:
    """A scalar is stored as a tile of one element. It has the array's dtype by now."""
    if _is_symbolic(tile) and not tile.get_type().shape:
        scalar = core_ops.strictly_typed_const(tile._constant, tile.get_type())
        tile = arithmetic_ops.reshape_raw(scalar, (1,) * array.get_type().ndim)
    return own(array, index, tile, *options, **named)


async def _call_builtin(own: Any, callee: Any, impl: Any, args: Any, *rest: Any) -> Any:
    """Python insists that `float(x)` and `int(x)` give real numbers, so a symbol cannot."""
    if callee in (int, float) and len(args) == 1 and _is_symbolic(args[0]):
        value = args[0]._constant
        made = (
            math.trunc(value)
            if callee is int
            else symbols.cast(value, "float64", float(value.example))
        )
        return core_ops.loosely_typed_const(made)
    return await own(callee, impl, args, *rest)


def _static_eval(readers: set[str], own: Any, expression: Any, inputs: Any) -> Any:
    """The author's Python code gets symbols only if it is nothing but arithmetic on numbers."""
    code, space = expression.compiled_expr.__code__, expression.compiled_expr.__globals__
    steps = {step.opname for step in dis.get_instructions(code)}
    closed = {name for name in _names_in(code) if is_symbol(space.get(name))}
    is_plain = _only_computes(code, space) and not steps & {"IS_OP", "MAKE_FUNCTION"}
    if not (is_plain and all(map(_is_loose, inputs))):
        # The expression has its own copy of the kernel's globals and closure.
        space |= {name: space[name].read() for name in sorted(closed)}
        return own(expression, inputs)
    readers.add("var2sym")
    try:
        return own(expression, inputs)
    finally:
        readers.discard("var2sym")


def _only_computes(code: CodeType, space: dict[str, Any]) -> bool:
    """Whether all that it names is a number, or a function that uses only a number's operators."""
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname and step.opname != "LOAD_GLOBAL" and step.argval != "cdiv":
            return False
        if step.opname == "LOAD_GLOBAL":
            value = example_of(space.get(step.argval))
            is_known = any(value is known for known in (range, min, max, abs, ct, ct.cdiv))
            if not (is_known or type(value) in (bool, int, float)):
                return False
    return True


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return {*code.co_names}.union(*inner)
