"""Chooses a variant for a `cutile_call` as JAX lowers it, when its arrays do not exist yet."""

from collections.abc import Callable
from typing import Any

from tilebuild.bundle.dtypes import foreign_dtype, per_16_bytes
from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.bundle.model import Dim, map_leaves
from tilebuild.cutile import jax_lowering
from tilebuild.cutile.jax_lowering import Callee, Operand
from tilebuild.errors import NoVariantError
from tilebuild.runtime import driver, programs
from tilebuild.runtime.arguments.views import View
from tilebuild.runtime.live import matching

_ADDRESS = 256  # XLA's alignment


def serve(is_in_scope: Callable[[Any], bool]) -> None:
    def provide(kernel: Any, args: tuple[Any, ...]) -> Callee | None:
        if not is_in_scope(kernel):
            return None
        dispatcher, arch = matching.dispatcher_of(kernel), driver.device(0).arch
        if _has_alias(args):
            error = NoVariantError(
                f"{dispatcher.name} gets one array as an InputOutput and as another argument, "
                "and variants take their arrays for separate. Pass a copy as the other."
            )
            dispatcher.fall_back(error, None, arch)
            return None
        call = with_real_strides(dispatcher.read(0, kernel, stand_ins(args)))
        taken = dispatcher.take(call, arch)
        if taken is None:
            return None
        source, variant, _ = taken
        image = source.bundle.fatbin(variant.fatbin)
        return Callee(variant.symbol, image, variant.params, programs.computed_words(variant, call))

    jax_lowering.intercept(provide)


def stand_ins(value: Any) -> Any:
    """The arguments, with something that a launch can read for each array."""
    if isinstance(value, Operand):
        return View(_ADDRESS, foreign_dtype(value.dtype) or "", value.shape)
    return tuple(map(stand_ins, value)) if isinstance(value, tuple) else value


def with_real_strides(call: Call) -> Call:
    """`launch` replaces a stride that addresses nothing with one that fits. XLA does not."""

    def real(facts: Any) -> Any:
        if not isinstance(facts, ArrayFacts):
            return facts
        vector = per_16_bytes(facts.dtype)
        strides = (
            known or Dim(1 if stride == 1 else None, 1 if stride % vector else vector)
            for known, stride in zip(facts.strides, facts.actual_strides, strict=True)
        )
        return facts._replace(strides=tuple(strides))

    return call._replace(args=tuple(map_leaves(facts, real) for facts in call.args))


def _has_alias(value: Any) -> bool:
    if isinstance(value, Operand):
        return value.overwritten_alias
    return isinstance(value, tuple) and any(map(_has_alias, value))
