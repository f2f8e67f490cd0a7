"""Say whether this machine can build kernels and run them, and what is missing.

Exits with 0 if it can run PACKAGE; without a PACKAGE, if it can build or run.

Example:
  tilebuild doctor my_pack
"""

import argparse
import importlib.metadata
import importlib.util
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from tilebuild.builder.compile.toolchain import find_toolchain
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.origin import why_rebuild, why_stale
from tilebuild.cli import options
from tilebuild.cli.checks import drift, requirements
from tilebuild.cli.target import open_target, require_an_arch
from tilebuild.cutile import versions
from tilebuild.errors import BundleError, DriverError, Error
from tilebuild.runtime import cards, driver, packages
from tilebuild.runtime.dispatch import code_note
from tilebuild.runtime.explain import misses
from tilebuild.runtime.live.drift import cure, other_version, outside
from tilebuild.runtime.log import is_set


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", nargs="?", metavar="WHEEL|PACKAGE", help="kernels to be run")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    build = {requirements.name_of(pin): partial(_installed, pin) for pin in _build_pins()}
    launch: dict[str, Callable[[], str]] = {"driver": _driver}
    if args.package:
        launch["package"] = partial(_package, args.package)
    report = {"build": _checked({**build, "compiler": _compiler}), "run": _checked(launch)}
    if args.json:
        options.print_json(report)
    else:
        for what, part in report.items():
            print(f"This machine {'can' if part['ok'] else 'cannot'} {what} kernels.")
            for check in part["checks"]:
                verdict = "ok" if check["ok"] else "MISSING"
                print(f"  {verdict:7} {check['name']}: {check['detail']}")
    return 0 if report["run"]["ok"] or (report["build"]["ok"] and not args.package) else 1


def _checked(checks: dict[str, Callable[[], str]]) -> dict[str, Any]:
    results = []
    for name, check in checks.items():
        try:
            results.append({"name": name, "ok": True, "detail": check()})
        except Error as error:
            results.append({"name": name, "ok": False, "detail": str(error)})
    return {"ok": all(result["ok"] for result in results), "checks": results}


def _build_pins() -> list[str]:
    """The requirements of the extra `build`, as pyproject.toml states them."""
    found = importlib.metadata.distributions(name="tilebuild")
    pins = (text.partition(";") for own in islice(found, 1) for text in own.requires or ())
    return [pin.strip() for pin, _, marker in pins if "build" in marker]


def _installed(pin: str) -> str:
    try:
        version = importlib.metadata.version(requirements.name_of(pin))
    except ImportError:
        raise Error("not installed; the extra tilebuild[build] brings it") from None
    if not importlib.util.find_spec("packaging") or requirements.admits(pin, version):
        return version
    if requirements.name_of(pin) != "cuda-tile":
        raise Error(
            f"{version} does not meet {pin}; the extra tilebuild[build] brings one that does"
        )
    if problem := versions.why_cannot_build():
        raise Error(problem)
    return versions.why_cannot_lift() or " ".join(versions.untested())


def _compiler() -> str:
    toolchain = find_toolchain()
    return f"{toolchain}, for {', '.join(toolchain.archs)}"


def _driver() -> str:
    version, devices = driver.call("cuDriverGetVersion"), driver.devices()
    if not devices:
        raise DriverError("there is no GPU")
    if all(refusals := [misses.unsupported(device.arch) for device in devices]):
        raise DriverError(str(refusals[0]))
    gpus = ", ".join(f"GPU {ordinal} is {device.arch}" for ordinal, device in enumerate(devices))
    return f"CUDA {version // 1000}.{version % 1000 // 10}; {gpus}"


def _why_inactive(bundle: Bundle) -> str | None:
    """Of an installed pack, in a program that starts as this command did."""
    if is_set("TILEBUILD_DISABLE") and (bundle.manifest.activates or outside(bundle)):
        return f"{bundle.package} would not be activated, since TILEBUILD_DISABLE is set"
    if not bundle.manifest.activates:
        return None
    try:
        importlib.import_module("cuda.tile")
    except ImportError as error:
        return f"{bundle.package} would not be activated, since cuda-tile does not import: {error}"
    if bundle.package in packages.automatic:
        return None
    return (
        f"{bundle.package} would not be activated, since Python does not run its startup files "
        "there, as under `pip install --target` or PYTHONPATH. Install it in site-packages. Or let "
        "the program import it before the library, and check `tilebuild.report()` in that program."
    )


def _has_cutile() -> bool:
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.tile"))


def _package(name: str) -> str:
    target = open_target(name)
    bundle = target.bundle
    if stale := why_stale(bundle, target.read_source):
        raise BundleError(stale)
    packages.check_host(bundle)
    require_an_arch(bundle)
    drifted, unchecked = drift.check(bundle)
    if drifted:
        raise BundleError(drifted)
    # Without cuda-tile, a program can only load the kernels, which needs no library.
    if unchecked and name == bundle.package and _has_cutile():
        raise BundleError(f"could not check {unchecked}. {cure(bundle)}")
    built = f"{bundle.package} is built for {', '.join(bundle.archs)}"
    if name == bundle.package and target.contents and (why := _why_inactive(bundle)):
        raise BundleError(why)
    advice = [*filter(None, [why_rebuild(bundle), other_version(bundle)])]
    advice += [f"could not check {unchecked}"] * bool(unchecked)
    try:
        devices = driver.devices()
    except DriverError:
        raise BundleError("; ".join([f"{built}, and no GPU can be asked", *advice])) from None
    lacking, served = [], {}
    for ordinal, (arch, _) in enumerate(devices):
        entries = map(bundle.entry, bundle.kernels)
        if variant := next((v for entry in entries for v in bundle.variants(entry, arch)), None):
            served[ordinal] = variant
        else:
            why = bundle.missing.get(arch) or f"GPU {ordinal} needs {arch} in `archs`"
            lacking.append(str(misses.unsupported(arch) or why))
    # A context takes memory from whoever uses that GPU, so only one is opened.
    for ordinal in sorted(served, key=lambda ordinal: ordinal != cards.own())[:1]:
        with driver.context(ordinal):
            driver.load_function(bundle, served[ordinal])
    if len(lacking) == len(devices):
        raise BundleError("; ".join([built, *lacking, *advice]))
    with suppress(ImportError):  # loaded kernels need no cuda-tile
        lacking += filter(None, [versions.why_unreadable()])
    return "; ".join([f"{built}, and it loads", *lacking, *advice, code_note(bundle)])
