"""Finds Python code that runs at compile time and tells a constant from a run-time scalar."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from unittest import mock

from cuda.tile._ir import static_eval_ops
from cuda.tile._ir.ir import Builder
from cuda.tile._passes import hir2ir

from tilebuild.cutile.lowering import front_end, translate
from tilebuild.cutile.model import Rejected, Signature, Target

# By the chain of calls that leads to an expression, each result that it had. None is a result
# that is known only at run time.
_Results = dict[tuple[tuple[str, int, int], ...], set[str | None]]


def flipped_test(
    kernel: Any,
    general: Signature,
    runtime: frozenset[str],
    samples: Iterable[Signature],
    target: Target,
) -> str | None:
    """Where a compile-time expression has another result in `general` than in some sample.

    The samples have constants for the parameters that `general` takes at run time.
    """
    lifted = _results(kernel, general, runtime, target)
    for sample in samples if lifted else ():
        with suppress(Rejected):  # the kernel does not take this value
            for chain, results in _results(kernel, sample, frozenset(), target).items():
                others = lifted.get(chain, {None})
                if None not in others and results - others:
                    file, line, _ = chain[0]
                    return f"{file}:{line}"
    return None


def _results(
    kernel: Any, signature: Signature, runtime: frozenset[str], target: Target
) -> _Results:
    results: _Results = {}

    def watched(evaluate: Callable[..., Any]) -> Callable[..., Any]:
        def evaluate_and_note(what: Any, inputs: Sequence[Any], *rest: Any) -> Any:
            result, chain, place = evaluate(what, inputs, *rest), [], Builder.get_current().loc
            while place is not None:
                chain.append((place.filename, place.line, place.col))
                place = place.call_site
            results.setdefault(tuple(chain), set()).add(_described(result, inputs))
            return result

        return evaluate_and_note

    with (
        front_end(kernel, runtime) as made,
        mock.patch.object(
            static_eval_ops, "_do_static_eval", watched(static_eval_ops._do_static_eval)
        ),
        mock.patch.object(
            hir2ir, "_call_static_def_function", watched(hir2ir._call_static_def_function)
        ),
    ):
        translate(made, [signature], target)
    return results


def _described(value: Any, inputs: Sequence[Any]) -> str | None:
    if value.is_constant():
        return repr(value.get_constant())
    if hasattr(value.get_type(), "value_types"):  # a tuple
        items = [_described(item, inputs) for item in value.get_aggregate().items]
        return None if None in items else repr(items)
    is_scalar = getattr(value.get_type(), "shape", None) == ()
    places = [place for place, given in enumerate(inputs) if given is value]
    return f"input {places[0]}" if places and not is_scalar else None
