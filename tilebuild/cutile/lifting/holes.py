"""Turns the symbols in a kernel's IR into parameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cuda.tile import _compile
from cuda.tile._ir import arithmetic_ops, ir
from cuda.tile._ir.core_ops import Assign, TypedConst
from cuda.tile._ir.type import TileTy

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import Argument, Computed, Condition, Expression, Operation
from tilebuild.cutile import kernels
from tilebuild.cutile.lifting import symbols
from tilebuild.cutile.lifting.folding import symbol_in


def tidy(body: Any) -> None:
    """Leaves each symbol in a constant of its own, and removes what nothing uses."""
    _compile.eliminate_assign_ops(body)
    mapper = ir.Mapper(body.ctx)
    _make_constants(body, mapper)
    for op in body.traverse():
        op.remap_operands(mapper)
    _compile.lower_for_with_return(body)
    _compile.lower_for_with_break(body)
    _compile.dead_code_elimination_pass(body)


def is_hole(op: Any) -> bool:
    return bool(op.op == "typed_const" and symbols.is_symbol(op.value))


def computed_in(body: Any) -> tuple[Computed, ...]:
    """The values that the host must compute, in the order of their parameters."""
    carried = dict.fromkeys(map(_carried, filter(is_hole, body.traverse())))
    return tuple(value for value in carried if not isinstance(value[0], Argument))


def fill(body: Any, parameters: Mapping[Computed, Any]) -> None:
    """Makes each constant that holds a symbol from the parameter that carries its value."""
    operations: list[Any] = []
    for op in body:
        for inner in op.nested_blocks:
            fill(inner, parameters)
        operations += _from_parameter(op, parameters[_carried(op)]) if is_hole(op) else [op]
    body[:] = operations


def parameter(context: Any, dtype: str) -> Any:
    made = context.make_temp()
    made.set_type(TileTy(kernels.dtype(dtype), ()))
    return made


def cap(body: Any, given: Any, most: int) -> None:
    """Replaces each use of the integer parameter `given` with `min(given, most)`.

    The compiler then knows which elements a mask leaves out, and drops the work on them. It does
    not if it is merely told the bound.
    """
    bound, capped = (parameter(body.ctx, given.get_type().dtype.name) for _ in range(2))
    bound.set_constant(most)
    (mapper := ir.Mapper(body.ctx)).set_var(given, capped)
    for op in body.traverse():
        op.remap_operands(mapper)
    body[:0] = [
        TypedConst(value=most, result_vars=(bound,), loc=body.loc),
        arithmetic_ops.RawBinaryArithmeticOperation(
            fn="min", lhs=given, rhs=bound, result_vars=(capped,), loc=body.loc
        ),
    ]


def divisor_of(
    expression: Expression, divisors: Mapping[int, int], conditions: Sequence[Condition]
) -> int:
    """A number that divides it, given one for each argument. The JIT would know as much."""

    def of(part: Expression) -> int:
        found = divisors.get(part.position, 1) if isinstance(part, Argument) else 1
        match part:
            case Constant("int", text):
                found = abs(int(text))
            case Operation("add" | "sub" | "min" | "max" | "mod", (a, b)):
                found = math.gcd(of(a), of(b))
            case Operation("mul", (a, b)):
                found = of(a) * of(b)
            case Operation("lshift", (a, Constant("int", text))):
                found = of(a) << int(text)
            case Operation("floordiv" | "cdiv", (a, Constant() as b)) if of(a) % of(b) == 0:
                found = of(a) // of(b)
        for test, low, high in conditions:
            match test:
                case Operation("mod", (a, Constant() as b)) if a == part and low == high == 0:
                    found = math.lcm(found, of(b))
        return found

    return math.gcd(of(expression), 1024)


def _make_constants(block: Any, mapper: Any) -> None:
    """A branch whose arms give equal constants has a symbol for its result."""
    operations = []
    for op in block:
        for inner in op.nested_blocks:
            _make_constants(inner, mapper)
        operations.append(op)
        for result in op.result_vars if op.op != "typed_const" else ():
            if (symbol := symbol_in(result)) is not None:
                made = mapper.clone_var(result)
                operations.append(TypedConst(value=symbol, result_vars=(made,), loc=op.loc))
                result._constant = ir._UNSET_CONSTANT
    block[:] = operations


def _carried(op: Any) -> Computed:
    """The expression and the dtype of a parameter from which the constant converts exactly."""
    expression, dtype = op.value.expression, op.result_var.get_type().dtype.name
    if dtype == "bool_" and type(op.value.example) is not bool:
        expression = (op.value != 0).expression
    if "float" not in dtype:
        is_wide = dtype in ("uint32", "int64", "uint64") and not isinstance(expression, Argument)
        return expression, "int64" if is_wide else "int32"
    match expression:
        case Operation("fround32", (unrounded,)):  # a float32 parameter is rounded anyway
            return unrounded, "float32"
    return expression, "float32" if symbols.rounding_of(expression) else "float64"


def _from_parameter(op: Any, value: Any) -> Iterator[Any]:
    wanted, result = op.result_var.get_type(), op.result_var
    steps = (
        (arithmetic_ops.TileAsType, TileTy(wanted.dtype, ())),
        (arithmetic_ops.TileReshape, TileTy(wanted.dtype, (1,) * len(wanted.shape))),
        (arithmetic_ops.TileBroadcast, wanted),
    )
    for kind, tile_type in steps:
        if tile_type != value.get_type():
            made = value.ctx.make_temp()
            made.set_type(tile_type)
            yield kind(x=value, result_vars=(made,), loc=op.loc)
            value = made
    result._constant, result._loose_type = ir._UNSET_CONSTANT, None
    yield Assign(value=value, result_vars=(result,), loc=op.loc)
