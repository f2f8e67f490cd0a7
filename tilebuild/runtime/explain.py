"""Words a miss and a slow layout: what differs, and what is nearest."""

from collections.abc import Iterable, Iterator
from typing import Any

from tilebuild.bundle import spelling
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.layouts import TRANSPOSED
from tilebuild.bundle.model import (
    Annotation,
    Group,
    Variant,
    arch_number,
    leaves,
    short_name,
)
from tilebuild.bundle.spelling import toml_value
from tilebuild.errors import NoVariantError
from tilebuild.runtime import match, suggest
from tilebuild.runtime.describe import spec_of
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.facts import ArrayFacts, Call, Facts
from tilebuild.runtime.match import Objection

_NEAREST = 3


def miss(dispatcher: Dispatcher, call: Call, arch: str) -> Exception:
    """The error for a call that no variant is valid for."""
    if error := malformed_call(dispatcher, call):
        return error
    for source in dispatcher.sources:
        if cls := dispatcher.changed_class(source, call):
            return NoVariantError(
                f"{dispatcher.name} was built for another definition of {cls}. "
                f"Rebuild {source.bundle.package}."
            )

    nearest = _nearest(dispatcher, call, arch)
    if nearest:
        reasons, found = nearest[0][1:]
        head = f"{dispatcher.name} has no variant for this call on {arch}: {'; '.join(reasons)}."
        text = [head, "", "The nearest variants:"]
        text += [
            f"  {spelling.variant_text(dispatcher.names, v)}  ({v.layout})" for v, _, _ in nearest
        ]
    else:
        built = {arch for source in dispatcher.sources for arch in source.entry.shards}
        found = []
        text = [
            f"{dispatcher.name} was not built for {arch}, the architecture of GPU {call.device}. "
            f"It was built for {', '.join(sorted(built, key=arch_number))}."
        ]
    text += ["", *suggest.for_built_kernel(dispatcher, call, arch)]
    too_wide = found and all(objection.about == "width" for objection in found)
    return (OverflowError if too_wide else NoVariantError)("\n".join(text))


def malformed_call(dispatcher: Dispatcher, call: Call) -> Exception | None:
    """The error that ct.launch has for this call, whatever is built."""
    for (name, note), facts in zip(dispatcher.parameters.items(), call.args, strict=True):
        if error := _malformed(f"argument '{name}' of {short_name(dispatcher.name)}", facts, note):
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
    dispatcher: Dispatcher, call: Call, chosen: Variant, faster: Iterable[Variant]
) -> str | None:
    """Why the call runs on a slow rung, if layout alone keeps it from a faster one."""
    if any(isinstance(facts, ArrayFacts) and facts.empty for facts in leaves(call.args)):
        return None
    objections = [
        (v, list(match.objections(dispatcher.names, v.params, call.args))) for v in faster
    ]
    for variant, found in sorted(objections, key=lambda pair: _remoteness(*pair)):
        if variant.layout != chosen.layout and found and all(o.is_about_layout() for o in found):
            return (
                f"{dispatcher.name} runs its {chosen.layout!r} layout, which can be many times "
                f"slower than its best: {_reason(found[0])}. Pass a contiguous, 16-byte aligned "
                "array, or give the array's own contiguous axis as `::1` in tile.toml."
            )
    return None


def _remoteness(variant: Variant, found: list[Objection]) -> tuple[int, ...]:
    """The plainest reason comes from the lowest rung that has the call's contiguous axes."""
    return any(o.is_about_axis() for o in found), variant.layout in TRANSPOSED, -variant.rank


def _nearest(
    dispatcher: Dispatcher, call: Call, arch: str
) -> list[tuple[Variant, list[str], list[Objection]]]:
    """The variants that differ least from the call, one for each row, with how they differ."""
    scored: list[tuple[int, int, int, Variant, list[Objection]]] = []
    for bundle, entry in dispatcher.sources:
        for variant in bundle.variants(entry, arch):
            found = list(match.objections(dispatcher.names, variant.params, call.args))
            distance = sum(1 + o.is_about_axis() if o.is_about_layout() else 4 for o in found)
            distance += 4 * (not dispatcher.has_hints(variant, arch))
            scored.append((distance, variant.rank, len(scored), variant, found))
    nearest: dict[int, tuple[Variant, list[str], list[Objection]]] = {}
    for *_, variant, found in sorted(scored):
        if variant.order not in nearest:
            nearest[variant.order] = (
                variant,
                list(_reasons(dispatcher, arch, variant, found)),
                found,
            )
        if len(nearest) == _NEAREST:
            break
    return list(nearest.values())


def _reasons(
    dispatcher: Dispatcher, arch: str, variant: Variant, found: list[Objection]
) -> Iterator[str]:
    yield from {objection.path: _reason(objection) for objection in reversed(found)}.values()
    if not dispatcher.has_hints(variant, arch):
        asked = toml_value(dict(hints_for(arch, dispatcher.hints)))
        yield f"its hints are {asked}, not {toml_value(dict(dispatcher.asked_of(variant.hints)))}"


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
    [table] = spelling.sections([("", param)], {}).values()
    text = toml_value(table[""])
    return text if isinstance(param, Constant) else text.strip('"')
