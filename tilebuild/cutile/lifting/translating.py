"""Makes the IR of signatures in which some constants are lifted."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from cuda.tile import _compile
from cuda.tile._passes import dataflow_analysis

from tilebuild.bundle.expressions import Lifting
from tilebuild.bundle.model import ordered_pairs
from tilebuild.cutile.lifting import loops
from tilebuild.cutile.lifting.folding import following_symbols
from tilebuild.cutile.lifting.tracing import Tracer
from tilebuild.cutile.model import Signature
from tilebuild.cutile.patching import wrapped
from tilebuild.cutile.signatures import lifted_in_ir


def translate(
    keeper_with: Callable[..., Any], names: Sequence[str], signatures: Sequence[Signature]
) -> tuple[Any, dict[str, Lifting]]:
    """`keeper_with` makes the keeper, from the constraints of each signature's lifted constants."""
    tracers = [s.lifting and Tracer(s.params, dict(s.lifting.example)) for s in signatures]
    keeper = keeper_with([tracer.constraints() if tracer else {} for tracer in tracers])
    liftings = dict[str, Lifting]()

    def prepare(transform: Any, body: Any, version: Any, known: Any) -> Any:
        if tracer and signature.lifting:
            liftings[signature.symbol] = tracer.make_parameters(
                body, known, signature.lifting.loops
            )
        elif pairs := ordered_pairs(signature.params):  # only a variant of release 0.2 has any
            _compile.eliminate_assign_ops(body)
            ordered = {(names[stop], names[step]) for stop, step in pairs}
            loops.run_once(body, lifted_in_ir(body, names, signature.params), ordered)
        return transform(body, version, known)

    with (
        wrapped(dataflow_analysis, "_register_leaf_param", _assume_divisor),
        wrapped(_compile, "_transform_ir", prepare),
    ):
        for index, signature in enumerate(signatures):  # noqa: B007
            with following_symbols() if (tracer := tracers[index]) else nullcontext():
                keeper.get_final_ir(index)
    return keeper, liftings


def _assume_divisor(register: Any, state: Any, constraint: Any, values: Any, *rest: Any) -> None:
    """Wraps the step that tells cuda-tile's dataflow analysis what holds for a parameter."""
    if (divisor := getattr(constraint, "divisor", 1)) > 1:
        known = dataflow_analysis.ALWAYS_TRUE_PREDICATE.replace(div_by=divisor)
        state.tracker.update(values[0], known)
        state.list_array_tracker.update(values[0], dataflow_analysis.ALWAYS_TRUE_AGG_PREDICATE)
    else:
        register(state, constraint, values, *rest)
