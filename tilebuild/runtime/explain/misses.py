"""Words a miss: what differs, and what is nearest."""

from collections.abc import Iterable, Iterator

from tilebuild.bundle.checks import Check, checks_of, failures
from tilebuild.bundle.facts import ArrayFacts, Call, Facts
from tilebuild.bundle.hints import HINT_VALUES, hints_for
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import (
    Annotation,
    Group,
    Variant,
    arch_number,
)
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import versions
from tilebuild.cutile.model import OLDEST_ARCH, unsupported_arch
from tilebuild.errors import NoVariantError
from tilebuild.runtime import driver
from tilebuild.runtime.choice import Chooser
from tilebuild.runtime.explain import suggestions
from tilebuild.runtime.explain.reasons import reason, value_text
from tilebuild.spec.toml import toml_value
from tilebuild.spec.writer import variant_text
from tilebuild.version import VERSION

_NEAREST = 3


def miss(kernel: Chooser, call: Call, arch: str) -> Exception:
    """The error for a call that no variant is valid for."""
    if error := malformed_call(kernel, call) or unsupported(arch):
        return error
    for source in kernel.shipped:
        if cls := kernel.changed_class(source, call):
            return changed(kernel.name, source.bundle, cls)
    return _other_card(kernel, call, arch) or no_variant(kernel, call, arch)


def _other_card(kernel: Chooser, call: Call, arch: str) -> Exception | None:
    variants = [v for bundle, entry in kernel.shipped for v in bundle.variants(entry, arch)]
    if not variants or any(kernel.suits_card(variant, call) for variant in variants):
        return None
    built = " and ".join(dict.fromkeys(toml_value(dict(variant.card)) for variant in variants))
    here = {name: driver.figure(call.device, name) for name, _ in variants[0].card}
    card = f"{arch}:{driver.figure(call.device, 'multiprocessors')}"
    cure = f'Add "{card}" to `cards` in tile.toml, or record on this card, and rebuild.'
    return NoVariantError(
        f"the code of {kernel.name} may depend on the card, since an import asked about it. It was "
        f"built for {built}, and GPU {call.device} has {toml_value(here)}. "
        + (
            cure
            if [*here] == ["multiprocessors"]
            else "Build on this card, or add its name to `cards`."
        )
    )


def unsupported(arch: str) -> Exception | None:
    is_old = arch_number(arch) < arch_number(OLDEST_ARCH)
    return NoVariantError(unsupported_arch(arch)) if is_old else None


def not_installed(bundles: Iterable[Bundle], arch: str) -> Exception | None:
    return next((NoVariantError(b.missing[arch]) for b in bundles if arch in b.missing), None)


def not_built(bundle: Bundle, what: str, arch: str, device: int, built: Iterable[str]) -> Exception:
    return (
        unsupported(arch)
        or not_installed([bundle], arch)
        or NoVariantError(
            f"{what} was not built for {arch}, the architecture of GPU {device}. It was built for "
            f"{', '.join(built)}; add {arch} to `archs` in tile.toml."
        )
    )


def unknown_hints(kernel: Chooser) -> Exception | None:
    if names := sorted(kernel.hints.keys() - HINT_VALUES.keys()):
        return NoVariantError(
            f"{kernel.name} has the hint {', '.join(names)}, which tilebuild {VERSION} does not "
            "know. Upgrade tilebuild and rebuild, or launch without that hint."
        )
    return None


def other_front_end(name: KernelId, bundle: Bundle) -> Exception | None:
    built, here = bundle.manifest.toolchain["cuda-tile"], versions.imported()
    if here in (None, built):
        return None
    return NoVariantError(
        f"{name} reads objects that may hide a change, so only cuda-tile's front end can tell "
        f"whether it is the kernel in {bundle.package}, and that of {here} gives other code. "
        f"Install cuda-tile=={built}, which built it."
    )


def changed(name: KernelId, bundle: Bundle, cls: str | None) -> Exception:
    """For a kernel, or the class of an argument, that is not what the bundle was built from."""
    if cls:
        return NoVariantError(
            f"{name} was built for another definition of {cls}. Rebuild {bundle.package}."
        )
    versions = {**bundle.manifest.libraries, "cuda-tile": bundle.manifest.toolchain["cuda-tile"]}
    pins = " ".join(f"{library}=={version}" for library, version in versions.items())
    return NoVariantError(
        f"{name} has changed since {bundle.package} was built: its source, a helper, or a global "
        f"that it reads is different. Rebuild {bundle.package}, or install the versions of the "
        f"library and of cuda-tile that it was built from ({pins})."
    )


def no_variant(kernel: Chooser, call: Call, arch: str) -> Exception:
    if missing := not_installed((source.bundle for source in kernel.shipped), arch):
        return missing
    nearest = _nearest(kernel, call, arch)
    if nearest:
        reasons, found = nearest[0][1:]
        head = f"{kernel.name} has no variant for this call on {arch}: {'; '.join(reasons)}."
        text = [head, "", "The nearest variants:"]
        # Variants that differ only in alignment read alike, so each line is shown once.
        text += dict.fromkeys(
            f"  {variant_text(kernel.names, v)}  ({v.kind}, {v.layout})" for v, _, _ in nearest
        )
    else:
        built = {arch for source in kernel.shipped for arch in source.entry.shards}
        found = []
        text = [
            f"{kernel.name} was not built for {arch}, the architecture of GPU {call.device}. "
            f"It was built for {', '.join(sorted(built, key=arch_number))}."
        ]
    text += ["", *suggestions.for_built_kernel(kernel, call, arch)]
    too_wide = found and all(map(_is_overflow, found))
    return (OverflowError if too_wide else NoVariantError)("\n".join(text))


def _is_overflow(check: Check) -> bool:
    return check.about == "span" or check.about == "width" and not check.wanted.lifted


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
        return TypeError(f"{what} is {value_text(facts.actual)}, which only a ct.Constant can be")
    return None


def _nearest(
    kernel: Chooser, call: Call, arch: str
) -> list[tuple[Variant, list[str], list[Check]]]:
    """The variants that differ least from the call, one for each row, with how they differ."""
    scored: list[tuple[int, int, int, int, Variant, list[Check]]] = []
    for bundle, entry in kernel.shipped:
        for variant in (v for v in bundle.variants(entry, arch) if not v.grids):
            found = failures(checks_of(variant), call)
            distance = sum(1 + o.is_about_axis() if o.is_about_layout() else 4 for o in found)
            distance += 4 * (not kernel.has_hints(variant, arch))
            gap = sum(_gap(check, call) for check in found)
            scored.append((distance, gap, variant.priority, len(scored), variant, found))
    nearest: dict[int, tuple[Variant, list[str], list[Check]]] = {}
    for *_, variant, found in sorted(scored):
        if variant.order not in nearest:
            nearest[variant.order] = (
                variant,
                list(_reasons(kernel, call, arch, variant, found)),
                found,
            )
        if len(nearest) == _NEAREST:
            break
    return list(nearest.values())


def _gap(check: Check, call: Call) -> int:
    """How far an integer constant is from the one that a variant was built for."""
    if check.about != "value":
        return 0
    given, built = check.facts_in(call).actual, check.wanted
    return abs(given.number() - built.number()) if given.kind == built.kind == "int" else 0


def _reasons(
    kernel: Chooser, call: Call, arch: str, variant: Variant, found: list[Check]
) -> Iterator[str]:
    first = {check.path: check for check in reversed(found)}  # one reason for each argument
    yield from (reason(check, kernel.names, variant.params, call) for check in first.values())
    if not kernel.has_hints(variant, arch):
        asked = toml_value(dict(hints_for(arch, kernel.hints)))
        yield f"its hints are {asked}, not {toml_value(dict(kernel.asked_of(variant.hints)))}"
