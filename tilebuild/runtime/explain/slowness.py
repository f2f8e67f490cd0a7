"""Words why a call runs a slow variant."""

from collections.abc import Iterable

from tilebuild.bundle.checks import Check, checks_of, failures
from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Variant, leaves
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain.reasons import argument_name, reason
from tilebuild.spec.rungs import rung_named
from tilebuild.spec.toml import toml_value

_UNUSED = {
    "stride": "the stride of '{name}' on axis {axis}",
    "extent": "the round extent of '{name}' on axis {axis}",
    "base": "the aligned address of '{name}'",
    "distinct": "the distinct elements of '{name}'",
}
_CURE_OF_EXTENT = "Pad that axis"
_CURE = (
    "Pass a contiguous, 16-byte aligned array, give the array's own contiguous axis as `::1` in "
    "tile.toml"
)


def why_slow(
    kernel: Chooser,
    call: Call,
    chosen: Variant,
    faster: Iterable[Variant],
    shortfall: Check | None,
) -> str | None:
    """Returns None if the launch is not slow."""
    arrays = [facts for facts in leaves(call.args) if isinstance(facts, ArrayFacts)]
    head = f"{kernel.name} runs its {chosen.layout!r} layout, which can be many times slower than"
    obstacle = _obstacle(call, faster)
    if obstacle and (shortfall or not any(array.empty for array in arrays)):
        cure = _CURE_OF_EXTENT if obstacle.about == "extent" else _CURE
        why = reason(obstacle, kernel.names, chosen.params, call)
        return f"{head} its best: {why}. {cure}, or record this call."
    if shortfall:
        name = argument_name(shortfall, kernel.names, call)
        unused = _UNUSED[shortfall.about].format(name=name, axis=shortfall.axis)
        return f"{head} the JIT's code, which would make use of {unused}. Record this call."
    return None


def other_hints(kernel: Chooser, chosen: Variant, arch: str) -> str:
    asked, built = hints_for(arch, kernel.hints), kernel.asked_of(chosen.hints)
    return (
        f"{kernel.name} runs with the hints {toml_value(dict(built))}, which may be slow, since "
        f"{toml_value(dict(asked))} was not built. Record this call."
    )


def _obstacle(call: Call, faster: Iterable[Variant]) -> Check | None:
    """A check of layout that keeps the call from a faster variant. The one that is easiest to
    explain comes from the lowest rung that has the call's contiguous axes."""

    def remoteness(pair: tuple[Variant, list[Check]]) -> tuple[int, ...]:
        variant, found = pair
        turned = rung_named(variant.layout).turned is not None
        return any(o.is_about_axis() for o in found), turned, -variant.priority

    failed = [(v, failures(checks_of(v), call)) for v in faster if not v.jit_padding]
    for _, found in sorted(failed, key=remoteness):
        if found and all(o.is_about_layout() for o in found):
            return found[0]
    return None
