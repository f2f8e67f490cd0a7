"""Words a miss and a slow layout: what differs, and what is nearest."""

from collections.abc import Iterable, Iterator
from typing import Any

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import (
    Annotation,
    Group,
    Variant,
    arch_number,
    leaves,
)
from tilebuild.errors import NoVariantError
from tilebuild.runtime import match
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain import suggestions
from tilebuild.runtime.explain.describe import spec_of
from tilebuild.runtime.facts import ArrayFacts, Call, Facts
from tilebuild.runtime.match import Objection
from tilebuild.spec.rungs import rung_named
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import spec_of_param, spec_text, variant_text

_NEAREST = 3


def miss(kernel: Chooser, call: Call, arch: str) -> Exception:
    """The error for a call that no variant is valid for."""
    if error := malformed_call(kernel, call):
        return error
    for source in kernel.shipped:
        if cls := kernel.changed_class(source, call):
            return NoVariantError(
                f"{kernel.name} was built for another definition of {cls}. "
                f"Rebuild {source.bundle.package}."
            )

    nearest = _nearest(kernel, call, arch)
    if nearest:
        reasons, found = nearest[0][1:]
        head = f"{kernel.name} has no variant for this call on {arch}: {'; '.join(reasons)}."
        text = [head, "", "The nearest variants:"]
        text += [f"  {variant_text(kernel.names, v)}  ({v.layout})" for v, _, _ in nearest]
    else:
        built = {arch for source in kernel.shipped for arch in source.entry.shards}
        found = []
        text = [
            f"{kernel.name} was not built for {arch}, the architecture of GPU {call.device}. "
            f"It was built for {', '.join(sorted(built, key=arch_number))}."
        ]
    text += ["", *suggestions.for_built_kernel(kernel, call, arch)]
    too_wide = found and all(objection.about == "width" for objection in found)
    return (OverflowError if too_wide else NoVariantError)("\n".join(text))


def malformed_call(kernel: Chooser, call: Call) -> Exception | None:
    """The error that ct.launch has for this call, whatever is built."""
    for (name, note), facts in zip(kernel.parameters.items(), call.args, strict=True):
        if error := _malformed(f"argument '{name}' of {kernel.name.name}", facts, note):
            return error
    return None


def _malformed(what: str, facts: Facts, note: Annotation) -> Exception | None:
    if isinstance(facts, Group):
        errors = (_malformed(what, item, note.item(i)) for i, item in enumerate(facts.items))
        return next(filter(None, errors), None)
    if isinstance(facts, ArrayFacts):
        if note.constant:
            return TypeError(f"{what} is a ct.Constant, so it cannot be an array")
        if not facts.fits_int32 and not note.wide:
            return OverflowError(
                f"{what} has an extent or a stride past int32; annotate it ct.IndexedWithInt64"
            )
    elif not note.constant and facts.actual.kind == "int":
        if ("int64" if note.wide else "int32") not in facts.scalars:
            cure = "" if note.wide else "; annotate it ct.ScalarInt64"
            return OverflowError(f"{what} is {facts.actual.text}, too large for its type{cure}")
    elif not note.constant and not facts.scalars:
        return TypeError(f"{what} is {_text(facts.actual)}, which only a ct.Constant can be")
    return None


def slow_layout(
    kernel: Chooser, call: Call, chosen: Variant, faster: Iterable[Variant]
) -> str | None:
    """Why the call runs on a slow rung, if layout alone keeps it from a faster one."""
    if any(isinstance(facts, ArrayFacts) and facts.empty for facts in leaves(call.args)):
        return None
    objections = [(v, list(match.objections(kernel.names, v.params, call.args))) for v in faster]
    for variant, found in sorted(objections, key=lambda pair: _remoteness(*pair)):
        if variant.layout != chosen.layout and found and all(o.is_about_layout() for o in found):
            return (
                f"{kernel.name} runs its {chosen.layout!r} layout, which can be many times "
                f"slower than its best: {_reason(found[0])}. Pass a contiguous, 16-byte aligned "
                "array, or give the array's own contiguous axis as `::1` in tile.toml."
            )
    return None


def _remoteness(variant: Variant, found: list[Objection]) -> tuple[int, ...]:
    """The plainest reason comes from the lowest rung that has the call's contiguous axes."""
    return (
        any(o.is_about_axis() for o in found),
        rung_named(variant.layout).optional,
        -variant.priority,
    )


def _nearest(
    kernel: Chooser, call: Call, arch: str
) -> list[tuple[Variant, list[str], list[Objection]]]:
    """The variants that differ least from the call, one for each row, with how they differ."""
    scored: list[tuple[int, int, int, Variant, list[Objection]]] = []
    for bundle, entry in kernel.shipped:
        for variant in bundle.variants(entry, arch):
            found = list(match.objections(kernel.names, variant.params, call.args))
            distance = sum(1 + o.is_about_axis() if o.is_about_layout() else 4 for o in found)
            distance += 4 * (not kernel.has_hints(variant, arch))
            scored.append((distance, variant.priority, len(scored), variant, found))
    nearest: dict[int, tuple[Variant, list[str], list[Objection]]] = {}
    for *_, variant, found in sorted(scored):
        if variant.order not in nearest:
            nearest[variant.order] = (
                variant,
                list(_reasons(kernel, arch, variant, found)),
                found,
            )
        if len(nearest) == _NEAREST:
            break
    return list(nearest.values())


def _reasons(kernel: Chooser, arch: str, variant: Variant, found: list[Objection]) -> Iterator[str]:
    yield from {objection.path: _reason(objection) for objection in reversed(found)}.values()
    if not kernel.has_hints(variant, arch):
        asked = toml_value(dict(hints_for(arch, kernel.hints)))
        yield f"its hints are {asked}, not {toml_value(dict(kernel.asked_of(variant.hints)))}"


def _reason(objection: Objection) -> str:
    path, about, facts, wanted, axis = objection
    if about in ("extent", "stride"):
        actual = (facts.actual_shape if about == "extent" else facts.actual_strides)[axis]
        need = f"a multiple of {wanted.divisor}" if wanted.value is None else wanted.value
        if facts.is_list:
            return f"an array of '{path}' has a {about} on axis {axis} that is not {need}"
        return f"argument '{path}' has {about} {actual} on axis {axis}, not {need}"
    if about == "base":
        return f"argument '{path}' does not start at a multiple of {wanted.base} bytes"
    if about == "empty":
        return f"argument '{path}' is empty, which only the unaligned layouts allow"
    if about == "distinct":
        return f"elements of argument '{path}' overlap, as in a broadcast"
    if about == "width":
        return f"argument '{path}' is too large for int32"
    given = spec_of(facts, Annotation(constant=about == "value" or isinstance(wanted, Constant)))
    return f"argument '{path}' is {_text(given)}, not {_text(wanted)}"


def _text(param: Any) -> str:
    text = spec_text(spec_of_param(param))
    return text if isinstance(param, Constant) else text.strip('"')
