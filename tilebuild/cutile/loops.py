"""A persistent kernel's `range(ct.bid(0), STOP, STEP)`, which runs at most once if STOP <= STEP.

The JIT sees that from the constants, and drops the loop. Where the loop stays, registers spill or
each tensor-core instruction waits for the one before, which can double a GEMM's time. The compiler
drops a loop of constant length only: telling it the two ranges does not help, nor does a `min`.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import cuda.tile as ct
from cuda.tile._ir.arithmetic_ops import RawComparisonOperation
from cuda.tile._ir.control_flow_ops import EndBranch, IfElse
from cuda.tile._ir.core_ops import Assign, TypedConst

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
    """Turns the loops with those bounds into `if start < STOP: for _ in range(1):`. The inner loop
    keeps the meaning of `continue`, `break` and the carried values."""
    _rewrite(body, {id(loop) for loop, bounds in block_loops(body, roots) if bounds in ordered})


def _rewrite(block: Any, loops: Collection[int]) -> None:
    operations: list[Any] = []
    for op in block:
        for inner in op.nested_blocks:
            _rewrite(inner, loops)
        operations += _guarded(op) if id(op) in loops else [op]
    block[:] = operations


def _guarded(loop: Any) -> tuple[Any, Any]:
    context, index, results = loop.body.ctx, loop.induction_var, loop.result_vars
    taken, skipped = loop.body.empty_like_self(), loop.body.empty_like_self()

    def value(of_type: Any) -> Any:
        made = context.make_temp()
        made.set_type(of_type)
        return made

    def operation(kind: Any, *result_vars: Any, **fields: Any) -> Any:
        return kind(result_vars=result_vars, loc=loop.loc, **fields)

    def constant(number: int) -> Any:
        made = value(index.get_type())
        made.set_constant(number)
        taken.append(operation(TypedConst, made, value=number))
        return made

    runs = value(context.typing_hooks.get_tensor_like_type(ct.bool_, ()))
    test = operation(RawComparisonOperation, runs, fn="lt", lhs=loop.start, rhs=loop.stop)
    loop.body[:0] = [operation(Assign, index, value=loop.start)]
    loop.body.params = value(index.get_type()), *loop.body_vars
    loop.start, loop.stop, loop.step = map(constant, (0, 1, 1))
    loop.result_vars = tuple(value(result.get_type()) for result in results)
    taken.extend([loop, operation(EndBranch, outputs=loop.result_vars)])
    skipped.append(operation(EndBranch, outputs=loop.initial_values))
    return test, operation(IfElse, *results, cond=runs, then_block=taken, else_block=skipped)
