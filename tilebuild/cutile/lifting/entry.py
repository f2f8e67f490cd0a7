"""Decides which constants of a call to lift, and for which other calls that holds."""

import math
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

from cuda.tile import _compile

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.expressions import positions_in
from tilebuild.bundle.model import Param, Scalar
from tilebuild.cutile import kernels
from tilebuild.cutile.lifting import flow, holes, likeness, loops
from tilebuild.cutile.lifting.folding import following_symbols
from tilebuild.cutile.lifting.intervals import INT32
from tilebuild.cutile.lifting.tracing import Tracer
from tilebuild.cutile.lowering import front_end, keeper_of
from tilebuild.cutile.model import Rejected, Signature, Target, Trace
from tilebuild.cutile.patching import wrapped
from tilebuild.cutile.signatures import lifted_in_ir


def lift(kernel: Any, params: Sequence[Param], wanted: Collection[int], target: Target) -> Trace:
    """Lifts as many of the `wanted` positions as it can. `params` is one real call, and this raises
    Rejected if the JIT would refuse that."""
    jits = _unoptimized(kernel, params, target)
    kept = {i: why for i in wanted if (why := _why_no_scalar(params[i]))}
    while True:
        trying = [position for position in wanted if position not in kept]
        found = _attempt(kernel, params, trying, jits, target)
        if isinstance(found, Trace):
            return found._replace(kept=kept)
        if isinstance(found, str):  # it is not known which of them is the cause
            alone = (
                i for i in trying if isinstance(_attempt(kernel, params, [i], jits, target), str)
            )
            found = dict.fromkeys([*alone] or trying[-1:], found)
        kept |= found


def is_like_release_0_2(
    kernel: Any, params: Sequence[Param], real: Sequence[Param], target: Target
) -> bool:
    """Release 0.2 put a scalar in each lifted constant's stead. This tells whether the kernel, as
    it is now, runs the same operations that way as it does for the `real` call."""
    wanted = [i for i, param in enumerate(params) if isinstance(param, Scalar) and param.lifted]
    ours, jits = (_unoptimized(kernel, given, target) for given in (params, real))
    scalars = lifted_in_ir(ours, kernels.parameters_of(kernel), params)
    trace = lift(kernel, real, wanted, target)
    is_read = trace.read or any(trace.kept.values())
    return not is_read and not likeness.first_difference(ours, jits, scalars)


def _why_no_scalar(param: Param) -> str | None:
    number = param.number() if isinstance(param, Constant) else None
    if number is None or math.isnan(number):
        return "it is no number"
    fits = type(number) is float or INT32.low <= number <= INT32.high
    return None if fits else "its value does not fit int32"


def _attempt(
    kernel: Any, params: Sequence[Param], wanted: Sequence[int], jits: Any, target: Target
) -> Trace | dict[int, str] | str:
    """The trace; or the constants to keep, each with its reason; or only a reason."""
    example = {i: param for i in wanted if isinstance(param := params[i], Constant)}
    if not example:
        return Trace()
    tracer = Tracer(params, example)
    try:
        body = _unoptimized(kernel, params, target, tracer)
    except Rejected as error:
        first = str(error).partition("\n")[0]
        return tracer.path.kept or f"the front end needs a constant: {first}"
    ranges, lifting = tracer.finish(body)
    if tracer.path.kept:
        return tracer.path.kept
    if line := likeness.first_difference(body, jits):
        return f"the front end makes other code at {line} when it is not a constant"
    read = (positions_in(op.value.expression) for op in body.traverse() if holes.is_hole(op))
    used = frozenset[int]().union(*read)
    found = used, flow.addressing(body), *loops.lengths_in(body), frozenset(tracer.path.read)
    return Trace(ranges, lifting, {}, *found)


def _unoptimized(
    kernel: Any, params: Sequence[Param], target: Target, tracer: Tracer | None = None
) -> Any:
    """The kernel's IR before the optimizer, which would blur the likeness of two versions."""

    class Made(Exception):
        pass

    def stop(transform: Any, body: Any, *rest: Any) -> None:
        raise Made(body)

    with front_end(kernel, params) as made, wrapped(_compile, "_transform_ir", stop):
        signature, given = Signature("trace", tuple(params)), tracer.constraints() if tracer else {}
        try:
            with following_symbols() if tracer else nullcontext():
                keeper_of(made, [signature], target, [given]).get_final_ir(0)
        except Made as found:
            [body] = found.args
        if not tracer:
            holes.tidy(body)
    return body
