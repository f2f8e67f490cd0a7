"""Whether the installed library still has the kernels that a pack was built from."""

import sys
from collections.abc import Callable
from typing import Any

from tilebuild.bundle.facts import Call
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.reader import Bundle
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Target
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.runtime import packages
from tilebuild.runtime.live import identity, judge

Remake = Callable[[KernelId], Any]  # calls a factory for the kernel of that name


def why_drifted(bundle: Bundle, arch: str, remake: Remake | None = None) -> str | None:
    """For the kernels outside the bundle's package whose modules have been imported. Without
    `remake`, only a factory's own text is checked, and not what its kernels read."""
    changed = _changed(bundle, arch, remake)
    if not changed:
        return None
    if why := why_sourceless(bundle):
        return why
    more = f" and {len(changed) - 3} more" * (len(changed) > 3)
    return (
        f"{', '.join(changed[:3])}{more} changed since {bundle.package} was built, so launches "
        f"will miss. {cure(bundle)}"
    )


def why_sourceless(bundle: Bundle) -> str | None:
    """Kernels are recognised by their text, and that of their helpers."""
    roots = {*bundle.manifest.helpers, *(name.module.partition(".")[0] for name in bundle.kernels)}
    for name, module in [*sys.modules.items()]:
        file = getattr(module, "__file__", None) if name.partition(".")[0] in roots else None
        if isinstance(file, str) and file.endswith(".pyc"):
            return (
                f"{name} is installed without its source, as {file}. Neither {bundle.package} nor "
                f"the JIT can then read its kernels. Keep that library's .py files."
            )
    return None


def cure(bundle: Bundle) -> str:
    pins = " ".join(f"{name}=={version}" for name, version in bundle.manifest.libraries.items())
    return f"Install {pins or 'the library that it was built from'}, or record and build it again."


def excuse(bundle: Bundle, arch: str) -> tuple[str, str] | None:
    """For a pack that activated itself, returns its name and why many kernels may miss here."""
    if bundle.package not in packages.automatic:
        return None
    if arch in bundle.missing:
        return bundle.package, f"a part is not there. {bundle.missing[arch]}"
    if arch not in bundle.archs:
        return (
            bundle.package,
            f"{bundle.package} is built for {', '.join(bundle.archs)}, not {arch}",
        )
    return (bundle.package, why) if (why := other_version(bundle)) else None


def other_version(bundle: Bundle) -> str | None:
    """Another version may choose other tile sizes, even if its kernels are the same."""
    from importlib import metadata

    for name, version in bundle.manifest.libraries.items():
        here = next((found.version for found in metadata.distributions(name=name)), version)
        if here != version:
            return f"{bundle.package} is not built for {name} {here}. {cure(bundle)}"
    return None


def outside(bundle: Bundle) -> list[KernelId]:
    return [
        name for name in bundle.kernels if not f"{name.module}.".startswith(f"{bundle.package}.")
    ]


def _changed(bundle: Bundle, arch: str, remake: Remake | None) -> list[KernelId]:
    changed = list[KernelId]()
    for name in outside(bundle):
        listing, module = bundle.kernels[name], sys.modules.get(name.module)
        if module is None or "." in name.name or name.definition in changed:
            continue
        found = getattr(module, name.name, None)
        if found is None:
            is_same = getattr(getattr(module, "__spec__", None), "_initializing", False)
        elif name.arguments is not None and listing.maker not in (None, fingerprint.text_of(found)):
            is_same = False
        else:
            made = found if name.arguments is None else remake and remake(name)
            kernel = cutile.kernel_in(made)
            is_same = kernel is None or _matches(bundle, name, kernel, arch)
        if not is_same:
            changed.append(name.definition)
    return changed


def _matches(bundle: Bundle, name: KernelId, kernel: Any, arch: str) -> bool:
    (own, verdicts), listing = identity.identity_of(kernel), bundle.kernels[name]
    if own.digest == listing.fingerprint is not None and listing.has_enums(own.enums):
        return True
    # One variant for each card. Those that release 0.2 lifted cannot be judged without a call.
    variants = {
        variant.card: variant
        for variant in bundle.variants(bundle.entry(name), arch)
        if variant.lifting or not any(getattr(param, "lifted", None) for param in variant.params)
    }
    target = Target(arch, bundle.manifest.toolchain["bytecode"])
    call = Call(0, (), frozenset(), 0, 0, {}, kernel)
    return not variants or any(
        judge.confirms(v, call, target, verdicts, frozenset()) for v in variants.values()
    )
