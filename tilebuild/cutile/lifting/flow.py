"""What the symbols in a kernel's IR flow into."""

from collections.abc import Iterator
from typing import Any

from tilebuild.bundle.expressions import Expression, positions_in
from tilebuild.cutile.lifting.folding import line_of
from tilebuild.cutile.lifting.holes import is_hole

# The GPU approximates these, and the compiler may compute them in another way for a constant.
_APPROXIMATE = {"exp", "exp2", "log", "log2", "rsqrt", "pow", "atan2", "raw_fpowi"}
_APPROXIMATE |= {"sin", "cos", "tan", "sinh", "cosh", "tanh"}
_NOT_KNOWN = ("tile_bid", "tile_num_blocks", "loop", "ifelse")


def unsafe_uses(body: Any) -> Iterator[tuple[Expression, str]]:
    """Each symbol for which the compiler's result may depend on its being a constant, and why."""
    known: dict[str, set[Expression]] = {}  # the symbols in each value that the JIT could fold
    for op in body.traverse():
        inputs = [known.get(value.name) for value in op.all_inputs()]
        found = {expression for symbols in inputs for expression in symbols or ()}
        is_known = None not in inputs and op.op not in _NOT_KNOWN
        name, rounding = getattr(op, "fn", op.op), getattr(op, "rounding_mode", None)
        is_rough = getattr(rounding, "name", "") in ("APPROX", "FULL")
        if name in ("pow", "raw_fpowi") or is_rough and name == "truediv":
            risky = inputs[-1] or set()
        else:
            is_rough |= name in _APPROXIMATE or getattr(op, "flush_to_zero", False)
            risky = found if is_known and is_rough else set()
        why = f"{line_of(op.loc)} approximates `{name}` of it, and may round a constant otherwise"
        yield from ((expression, why) for expression in risky)
        if hasattr(op, "identities"):
            why = f"the function that {line_of(op.loc)} reduces or scans with reads it"
            yield from ((x.value.expression, why) for x in op.body.traverse() if is_hole(x))
        if is_known:
            own = {op.value.expression} if is_hole(op) else found
            known |= {value.name: own for value in op.result_vars}


def addressing(body: Any) -> frozenset[int]:
    """The positions of the lifted constants that an address or a mask depends on."""
    sources: dict[str, set[int]] = {}
    found: set[int] = set()
    for op in body.traverse():
        positions = {n for value in op.all_inputs() for n in sources.get(value.name, ())}
        if is_hole(op):
            sources[op.result_var.name] = positions_in(op.value.expression)
        elif op.op in ("pointer_offset", "make_tensor_view"):
            found |= positions
        elif (mask := getattr(op, "mask", None)) is not None:
            found |= sources.get(mask.name, set())
        elif op.op != "tile_load":
            sources |= {value.name: positions for value in op.result_vars}
            if op.op == "loop" and op.is_for_loop:  # its index is as round as its start and step
                bounds = op.start.name, op.step.name
                sources[op.induction_var.name] = {n for x in bounds for n in sources.get(x, ())}
    return frozenset(found)
