"""Asks cuda-tile's front end whether a live kernel is the one that a variant was built from."""

from contextlib import suppress

from tilebuild.bundle.facts import Call, ValueFacts
from tilebuild.bundle.model import Param, Scalar, Variant
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.runtime.live.identity import Verdicts


def confirms(
    variant: Variant, call: Call, target: Target, verdicts: Verdicts, classes: object
) -> bool:
    """The front end runs once for each signature, which the kernels of one factory share.
    `classes` stands for the state of the call's enums and dataclasses."""
    variant = variant.unbound or variant
    signature = Signature("judged", variant.params, variant.jit_padding, variant.lifting)
    key = signature, variant.hints, target, classes
    if key not in verdicts:
        verdicts[key] = _digest(signature, variant, call, target)
    return variant.bytecode is not None and verdicts[key] == variant.bytecode


def _digest(signature: Signature, variant: Variant, call: Call, target: Target) -> str | None:
    """The digest of the live kernel's bytecode, or None if it cannot be the variant's.

    Equal code is not enough: it must also be right for the same values of the lifted constants.
    """
    with suppress(Rejected, ImportError, AttributeError):
        from tilebuild.cutile.lowering import lower

        lowered = lower(call.kernel, [signature], variant.hints, target)
        if lowered.liftings.get(signature.symbol) != variant.lifting:
            return None
        real = tuple(map(_as_called, variant.params, call.args))
        if variant.lifting is None and real != variant.params[: len(real)]:
            from tilebuild.cutile.lifting.entry import is_like_release_0_2

            if not is_like_release_0_2(call.kernel, variant.params, real, target):
                return None
        return lowered.digests[signature.symbol]
    return None


def _as_called(param: Param, facts: object) -> Param:
    is_lifted = isinstance(param, Scalar) and param.lifted
    return facts.actual if is_lifted and isinstance(facts, ValueFacts) else param
