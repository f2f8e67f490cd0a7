"""A persistent kernel's `range(ct.bid(0), STOP, STEP)`, which runs at most once if STOP <= STEP.

The JIT sees that from the constants. Without it the compiler keeps the loop's state in registers,
which can spill and double a GEMM's time. Telling it the two ranges does not help.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from cuda.tile._ir.arithmetic_ops import RawBinaryArithmeticOperation
from cuda.tile._ir.core_ops import TypedConst

Bounds = tuple[str, str]  # the parameters that are a loop's stop and its step


def block_loops(body: Any, roots: Mapping[str, str]) -> Iterator[tuple[Any, Bounds]]:
    """`roots` gives the parameter of a value in the IR, which must have no assignments left."""
    block_ids = {op.result_var.name for op in body.traverse() if op.op == "tile_bid"}
    for op in body.traverse():
        if op.op == "loop" and op.step is not None and op.start.name in block_ids:
            stop, step = roots.get(op.stop.name), roots.get(op.step.name)
            if stop and step and stop != step:
                yield op, (stop, step)


def run_once(body: Any, roots: Mapping[str, str], ordered: Collection[Bounds]) -> None:
    """Turns the loops with those bounds into `range(start, min(STOP, start + 1))`."""
    _rewrite(body, {id(loop) for loop, bounds in block_loops(body, roots) if bounds in ordered})


def _rewrite(block: Any, loops: Collection[int]) -> None:
    operations = []

    def add(loop: Any, kind: Any, **fields: Any) -> Any:
        result = block.ctx.make_temp()
        result.set_type(loop.start.get_type())
        operations.append(kind(result_vars=(result,), loc=loop.loc, **fields))
        return result

    def one(loop: Any) -> Any:
        result = add(loop, TypedConst, value=1)
        result.set_constant(1)
        return result

    for op in block:
        for inner in op.nested_blocks:
            _rewrite(inner, loops)
        if id(op) in loops:
            following = add(op, RawBinaryArithmeticOperation, fn="add", lhs=op.start, rhs=one(op))
            op.stop = add(op, RawBinaryArithmeticOperation, fn="min", lhs=op.stop, rhs=following)
            op.step = one(op)
        operations.append(op)
    block[:] = operations
