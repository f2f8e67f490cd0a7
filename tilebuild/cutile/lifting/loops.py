"""Loops whose length follows from lifted constants.

The JIT knows that length, and drops a short loop. Where the loop stays, values are loaded again,
registers spill, or each tensor-core instruction waits for the one before. The compiler drops only a
loop of constant length: telling it the ranges does not help, nor does a `min`.

A persistent kernel's `range(ct.bid(0), STOP, STEP)` has no one length, but it runs at most once if
STOP <= STEP.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import cuda.tile as ct
from cuda.tile._ir.arithmetic_ops import RawComparisonOperation
from cuda.tile._ir.control_flow_ops import EndBranch, IfElse
from cuda.tile._ir.core_ops import Assign, TypedConst

from tilebuild.bundle.expressions import Condition, Expression, Operation, integer
from tilebuild.cutile.lifting.symbols import is_symbol


def lengths_in(body: Any) -> tuple[tuple[Expression, ...], tuple[Expression, ...]]:
    """How often each loop runs that has only its stop lifted; and STOP - STEP of each persistent
    loop that has either lifted."""
    counted, persistent = (
        dict.fromkeys(x for _, x in find(body)) for find in (_counted, _persistent)
    )
    return (*counted,), (*persistent,)


def shorten(body: Any, assumed: Collection[Condition]) -> None:
    """`assumed` fixes some of the expressions that `lengths_in` gives, or keeps them at most 0."""
    passes = {expression: low for expression, low, high in assumed if low == high}
    once = {id(loop) for loop, excess in _persistent(body) if Condition(excess, None, 0) in assumed}
    constants = []
    for loop, length in [*_counted(body)]:
        if length in passes:
            stop = loop.start.get_constant() + passes[length] * loop.step.get_constant()
            loop.stop = body.ctx.make_temp()
            loop.stop.set_type(loop.start.get_type())
            loop.stop.set_constant(stop)
            constants.append(TypedConst(value=stop, result_vars=(loop.stop,), loc=loop.loc))
    body[:0] = constants
    _rewrite(body, once)


def run_once(body: Any, scalars: Mapping[str, str], ordered: Collection[tuple[str, str]]) -> None:
    """For a variant of release 0.2. `scalars` gives the parameter of a value in the IR, and
    `ordered` has the stop and the step of each persistent loop that runs at most once."""
    bounds = (
        (op, (scalars.get(op.stop.name), scalars.get(op.step.name))) for op in _from_bid(body)
    )
    _rewrite(body, {id(loop) for loop, pair in bounds if pair in ordered})


def _counted(body: Any) -> Iterator[tuple[Any, Expression]]:
    for op in _ranges(body):
        start, stop, step = (value._constant for value in (op.start, op.stop, op.step))
        if is_symbol(stop) and type(start) is type(step) is int:
            length = (
                Operation("sub", (stop.expression, integer(start))) if start else stop.expression
            )
            yield op, length if step == 1 else Operation("cdiv", (length, integer(step)))


def _persistent(body: Any) -> Iterator[tuple[Any, Expression]]:
    for op in _from_bid(body):
        bounds = op.stop._constant, op.step._constant
        if any(map(is_symbol, bounds)) and all(isinstance(bound, int) for bound in bounds):
            stop, step = (x.expression if is_symbol(x) else integer(x) for x in bounds)
            yield op, Operation("sub", (stop, step))


def _ranges(body: Any) -> Iterator[Any]:
    return (op for op in body.traverse() if op.op == "loop" and op.step is not None)


def _from_bid(body: Any) -> Iterator[Any]:
    block_ids = {op.result_var.name for op in body.traverse() if op.op == "tile_bid"}
    return (op for op in _ranges(body) if op.start.name in block_ids)


def _rewrite(block: Any, loops: Collection[int]) -> None:
    operations: list[Any] = []
    for op in block:
        for inner in op.nested_blocks:
            _rewrite(inner, loops)
        operations += _guarded(op) if id(op) in loops else [op]
    block[:] = operations


def _guarded(loop: Any) -> tuple[Any, Any]:
    """The loop as `if start < STOP: for _ in range(1):`. The inner loop keeps the meaning of
    `continue`, `break` and the carried values."""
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
