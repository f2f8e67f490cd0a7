"""What the symbols in a kernel's IR flow into."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tilebuild.bundle.expressions import Expression, positions_in
from tilebuild.cutile.lifting.folding import line_of
from tilebuild.cutile.lifting.holes import is_hole

# The GPU approximates these, and the compiler may compute them in another way for a constant.
_APPROXIMATE = {"exp", "exp2", "log", "log2", "rsqrt", "pow", "atan2", "raw_fpowi"}
_APPROXIMATE |= {"sin", "cos", "tan", "sinh", "cosh", "tanh"}
_NOT_KNOWN = ("tile_bid", "tile_num_blocks")

# The symbols in a value that the compiler might fold for the JIT; None for any other value.
Known = frozenset[Expression] | None


def unsafe_uses(body: Any) -> Iterator[tuple[Expression, str]]:
    """Each symbol for which the compiler's result may depend on its being a constant, and why."""
    known: dict[str, Known] = {}
    before = None
    while known != before:  # a loop passes values back to its start
        before = {**known}
        _follow(body, known, None)
    for op in body.traverse():
        inputs = [known.get(value.name) for value in op.all_inputs()]
        name, rounding = getattr(op, "fn", op.op), getattr(op, "rounding_mode", None)
        is_rough = getattr(rounding, "name", "") in ("APPROX", "FULL")
        risky = None
        if is_rough or name in _APPROXIMATE or getattr(op, "flush_to_zero", False):
            risky = _all_of(inputs)
        if name in ("pow", "raw_fpowi") or name == "truediv" and is_rough:
            risky = risky or inputs[-1]  # a constant exponent or divisor alone gives other code
        why = f"{line_of(op.loc)} approximates `{name}` of it, and may round a constant otherwise"
        yield from ((expression, why) for expression in risky or ())
        if hasattr(op, "identities"):
            why = f"the function that {line_of(op.loc)} reduces or scans with reads it"
            yield from ((x.value.expression, why) for x in op.body.traverse() if is_hole(x))


def _follow(block: Any, known: dict[str, Known], loop: Any) -> None:
    """The compiler unrolls a loop of constant length, and folds through a choice of constants."""

    def of(*values: Any) -> Known:
        return _all_of([known.get(value.name) for value in values])

    def may_be(value: Any, found: Known, also: Known = None) -> None:
        if found is not None:
            known[value.name] = found.union(also or (), known.get(value.name) or ())

    for op in block:
        if op.op == "loop":
            bounds = of(op.start, op.stop, op.step) if op.is_for_loop else None
            if op.is_for_loop:
                may_be(op.induction_var, bounds)
            for carried, first in zip(op.body_vars, op.initial_values, strict=True):
                may_be(carried, of(first), bounds)
            _follow(op.body, known, op)
        elif op.op in ("continue", "break"):
            is_last = op.op == "break" or loop.is_for_loop
            for targets in loop.body_vars * (op.op == "continue"), loop.result_vars * is_last:
                for target, value in zip(targets, op.values, strict=False):
                    may_be(target, of(value))
        elif op.op == "ifelse":
            for inner in op.nested_blocks:
                _follow(inner, known, loop)
            ends = [inner[-1].outputs for inner in op.nested_blocks if inner[-1].op == "end_branch"]
            for result, *values in zip(op.result_vars, *ends, strict=False):
                _choose(of(op.cond), [of(value) for value in values], partial(may_be, result))
        elif op.op == "raw_where":
            _choose(of(op.cond), [of(op.x), of(op.y)], partial(may_be, op.result_var))
        elif op.op not in _NOT_KNOWN:
            found = frozenset([op.value.expression]) if is_hole(op) else of(*op.all_inputs())
            for result in op.result_vars:
                may_be(result, found)


def _choose(test: Known, arms: list[Known], may_be: Callable[[Known, Known], None]) -> None:
    """A test that the compiler knows may pick either arm alone."""
    for found in [_all_of(arms)] if test is None else arms:
        may_be(found, test)


def _all_of(values: list[Known]) -> Known:
    """Known only if each of them is."""
    found = [value for value in values if value is not None]
    return frozenset[Expression]().union(*found) if len(found) == len(values) else None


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
