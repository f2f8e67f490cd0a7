"""Whether two versions of a kernel's IR run the same operations on the same types."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any

from tilebuild.cutile.lifting.folding import line_of
from tilebuild.cutile.lifting.symbols import example_of

_MOVES = {"tile_reshape", "tile_broadcast"}
# Release 0.2 did these in the kernel, where the JIT does them on constants.
_FOLDED_BY_0_2 = {"tile_astype", "raw_cmp", "raw_where", "unaryop"}
_FOLDED_BY_0_2 |= {"raw_binary_arith", "raw_binary_bitwise", "raw_bitwise_shift"}


def first_difference(ours: Any, jits: Any, scalars: Collection[str] | None = None) -> str | None:
    """The line where they differ. A symbol counts as its value in the real call.

    `scalars` names the parameters of `ours` that release 0.2 made of constants. With them, the
    arithmetic on constants is left out on both sides, and so are their values.
    """
    for first, second in zip_longest(_steps(ours, scalars), _steps(jits, scalars and ())):
        if first is None or second is None or first[1] != second[1]:
            return line_of((first or second)[0])
    return None


def _steps(body: Any, scalars: Collection[str] | None) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each operation's location, and a form in which equal code is equal."""
    constants: dict[str, str] = dict.fromkeys(scalars or (), "")
    folded = _MOVES if scalars is None else _MOVES | _FOLDED_BY_0_2
    numbers: dict[str, int] = {}

    def form(value: Any) -> Any:
        if value is None or isinstance(value, tuple):
            return value and tuple(map(form, value))
        if value.name in constants:
            return str(value.get_type()), constants[value.name]
        return str(value.get_type()), numbers.setdefault(value.name, len(numbers))

    for value in body.params:
        form(value)
    for op in body.traverse():
        inputs = [value.name for value in op.all_inputs()]
        if op.op == "typed_const":
            value = example_of(op.value)
            value = (
                bool(value)
                if "bool_" in str(op.result_var.get_type()) and type(value) is not tuple
                else value
            )
            constants[op.result_var.name] = repr(value) if scalars is None else ""
        elif op.op in folded and constants.keys() >= {*inputs}:
            constants[op.result_var.name] = constants[inputs[0]]
        else:
            yield (
                op.loc,
                (op.op, dict(op.attributes), form((*op.operands.values(), op.result_vars))),
            )
