"""Check that a wheel or a package is fit to release.

It checks every file's digest, that each fatbin holds the arch that it is listed for, that the
source is what the kernels were built from, the wheel's RECORD and the file that activates it, the
platform tag, and the dependencies. Where the library of a pack is installed, it imports that and
checks that its kernels have not changed. With a GPU it also loads each variant built for that GPU.
Exits with 1 if any check fails.

Example:
  tilebuild verify dist/*.whl
"""

import argparse
from collections.abc import Iterator

from tilebuild.bundle.model import FileRef, Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import MANIFEST
from tilebuild.bundle.storage.fatbin import archs_in
from tilebuild.bundle.storage.origin import why_rebuild, why_stale
from tilebuild.cli import options
from tilebuild.cli.checks import drift, requirements
from tilebuild.cli.checks.contents import problems_of
from tilebuild.cli.target import OpenedBundle, add_target, open_target, promised_archs
from tilebuild.errors import BundleError, DriverError, counted
from tilebuild.runtime import driver, packages


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, nargs="+")
    parser.add_argument("--no-gpu", action="store_true", help="load nothing, even with a GPU")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    return max([_verify(name, args) for name in args.target])


def _verify(name: str, args: argparse.Namespace) -> int:
    problems: list[str] = []
    skipped: list[str] = []
    warnings: list[str] = []
    variants: dict[str, list[Variant]] = {}
    loaded = 0
    try:
        target = open_target(name)
        listed = [*problems_of(target.contents, target.bundle.manifest)] if target.contents else []
    except BundleError as error:
        problems.append(str(error))
    else:
        problems += _check_files(target, variants)
        for arch, why in target.bundle.missing.items():
            is_fault = arch in promised_archs(target.bundle) or "another build" in why
            (problems if is_fault else skipped).append(why)
        problems += filter(None, [why_stale(target.bundle, target.read_source)])
        if not problems:  # RECORD would only repeat those
            problems += listed
            warnings += filter(None, [why_rebuild(target.bundle)])
        if target.platforms is None:
            skipped.append("the platform tag and the dependency: it was not installed from a wheel")
        else:
            problems += _check_distribution(target, skipped)
            warnings += _unbounded(target)
        if not problems:
            drifted, unchecked = drift.check(target.bundle)
            problems += filter(None, [drifted])
            skipped += filter(None, [unchecked])
        if not problems and not args.no_gpu:
            loaded = _load_all(target.bundle, variants, problems, skipped)

    count = sum(map(len, variants.values()))
    if args.json:
        report = {"ok": not problems, "variants": count, "loaded": loaded}
        options.print_json(
            {**report, "problems": problems, "skipped": skipped, "warnings": warnings}
        )
    else:
        for label, lines in ("problem", problems), ("warning", warnings), ("not checked", skipped):
            for line in lines:
                print(f"{label}: {line}")
        passed = f"ok: {counted(count, 'variant')}, {loaded:,} loaded on a GPU"
        verdict = "FAILED" if problems else passed
        print(f"{name}: {verdict}")
    return 1 if problems else 0


def _check_files(target: OpenedBundle, variants: dict[str, list[Variant]]) -> list[str]:
    """Fills `variants`, by arch."""
    bundle, problems = target.bundle, []
    listings = {**bundle.kernels, **bundle.factories}
    named, symbols = {MANIFEST, *(kernel.file.name for kernel in listings.values())}, set()
    fatbins: dict[tuple[FileRef, str], None] = {}
    for name in listings:
        try:
            entry = bundle.entry(name)
            for arch, shards in entry.shards.items():
                named.update(ref.name for ref in shards)
                for variant in bundle.variants(entry, arch):
                    if (arch, variant.symbol) not in symbols:  # a factory's kernels share theirs
                        variants.setdefault(arch, []).append(variant)
                    symbols.add((arch, variant.symbol))
                    fatbins[variant.fatbin, arch] = None
        except BundleError as error:
            problems.append(str(error))
    if not problems:
        named |= {variant.fatbin.name for variant in bundle.unsound}
        strays = set(target.files) - named - {ref.name for ref, _ in fatbins}
        problems += [f"{name} is in the bundle, which does not list it" for name in sorted(strays)]
        problems += [
            f"{a} is promised, and nothing is built for it"
            for a in bundle.archs
            if a not in variants
        ]
    for ref, arch in fatbins:
        try:
            if arch not in archs_in(bundle.fatbin(ref)):
                problems.append(f"{ref.name} is listed for {arch}, and has no cubin for it")
        except BundleError as error:
            problems.append(str(error))
    return problems


def _check_distribution(target: OpenedBundle, skipped: list[str]) -> Iterator[str]:
    host, needs = target.bundle.host, target.bundle.manifest.needs
    for platform in sorted(target.platforms or ["none"]):
        if "linux" not in platform or not platform.endswith(host):
            yield f"the platform tag is {platform}, and the kernels run on {host} Linux hosts only"
    named = requirements.naming("tilebuild", target.requirements or ())
    try:
        verdicts = [requirements.ensures(requirement, needs) for requirement in named]
    except ImportError:
        skipped.append("the version of tilebuild that it depends on; `pip install packaging`")
        return
    if None in verdicts:
        skipped.append("the version of tilebuild that it depends on, which it names by URL")
    elif not any(verdicts):
        yield (
            "it does not depend on a tilebuild that reads its bundle; add "
            f'"tilebuild>={needs}" to project.dependencies'
        )


def _unbounded(target: OpenedBundle) -> Iterator[str]:
    for name, version in target.bundle.manifest.libraries.items():
        named = requirements.naming(name, target.requirements or ())
        if not any(requirements.bounds(requirement, version) for requirement in named):
            yield (
                f"it is built for {name} {version}, and its kernels may miss with another version. "
                f'Add "{name}=={version}" to project.dependencies.'
            )


def _load_all(
    bundle: Bundle, variants: dict[str, list[Variant]], problems: list[str], skipped: list[str]
) -> int:
    try:
        packages.check_host(bundle)
        ordinals = {device.arch: ordinal for ordinal, device in enumerate(driver.devices())}
    except (BundleError, DriverError) as error:
        skipped.append(f"loading on a GPU: {error}")
        return 0
    loaded = 0
    for arch, ordinal in ordinals.items():
        if arch not in variants:
            skipped.append(f"loading on GPU {ordinal}: nothing is built for its {arch}")
        for variant in variants.get(arch, ()):
            try:
                with driver.context(ordinal):
                    driver.load_function(bundle, variant)
                loaded += 1
            except DriverError as error:
                problems.append(f"{variant.symbol} does not load on {arch}: {error}")
    return loaded
