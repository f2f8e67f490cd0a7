"""Watches the Python code that a kernel runs at compile time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tilebuild.cutile.lowering import front_end, translate
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.cutile.patching import wrapped

# By the chain of calls that leads to an expression, each result that it had. None is a result
# that is known only at run time.
_Results = dict[tuple[tuple[str, int, int], ...], set[str | None]]


@contextmanager
def watching(note: Callable[[Any, list[Any], Any], None]) -> Iterator[None]:
    """`note` gets the location, the inputs and the result of each compile-time expression."""
    from cuda.tile._ir import static_eval_ops
    from cuda.tile._ir.ir import Builder
    from cuda.tile._passes import hir2ir

    def evaluate(original: Any, what: Any, inputs: Sequence[Any], *keywords: Any) -> Any:
        result = original(what, inputs, *keywords)
        named = (value for given in keywords for value in given.values())
        note(Builder.get_current().loc, [*inputs, *named], result)
        return result

    with (
        wrapped(static_eval_ops, "_do_static_eval", evaluate),
        wrapped(hir2ir, "_call_static_def_function", evaluate),
    ):
        yield


def flipped_test(
    kernel: Any, general: Signature, samples: Iterable[Signature], target: Target
) -> str | None:
    """Where a compile-time expression has another result in `general` than in some sample.

    The samples have constants for parameters that `general` takes at run time.
    """
    lifted = _results(kernel, general, target)
    for sample in samples if lifted else ():
        with suppress(Rejected):  # the kernel does not take this value
            for chain, results in _results(kernel, sample, target).items():
                others = lifted.get(chain, {None})
                if None not in others and results - others:
                    file, line, _ = chain[0]
                    return f"{file}:{line}"
    return None


def _results(kernel: Any, signature: Signature, target: Target) -> _Results:
    results: _Results = {}

    def note(loc: Any, inputs: list[Any], result: Any) -> None:
        chain = []
        while loc is not None:
            chain.append((loc.filename, loc.line, loc.col))
            loc = loc.call_site
        results.setdefault(tuple(chain), set()).add(_described(result, inputs))

    with front_end(kernel, signature.params) as made, watching(note):
        translate(made, [signature], target)
    return results


def _described(value: Any, inputs: Sequence[Any]) -> str | None:
    if value.is_constant():
        return repr(value.get_constant())
    if hasattr(value.get_type(), "value_types"):  # a tuple
        items = [_described(item, inputs) for item in value.get_aggregate().items]
        return None if None in items else repr(items)
    is_scalar = getattr(value.get_type(), "shape", None) == ()
    indices = [index for index, given in enumerate(inputs) if given is value]
    return f"input {indices[0]}" if indices and not is_scalar else None
