"""Finds the bundles of installed packages."""

import importlib.util
import os
import sys
import warnings
from contextlib import suppress
from functools import cache
from zipimport import zipimporter

from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage import codec
from tilebuild.bundle.storage.origin import why_stale_in_place
from tilebuild.errors import BundleError
from tilebuild.runtime import observer

# The packages that were loaded or activated. A live kernel's binding is guarded by this tuple.
registered: tuple[str, ...] = ()

# Those that their own wheel activated.
automatic: set[str] = set()

# Those that are left to the JIT: they are disabled or damaged, or cuda-tile cannot be read.
declined: set[str] = set()

# By package, a bundle that lies outside it. `tilebuild coverage` uses this to run a wheel's bundle
# without installing it.
locations: dict[str, str] = {}

# In a recording, the one bundle that live kernels may use.
last_build: list[Bundle] = []

_bundles: dict[tuple[str, str, int, int], Bundle] = {}


def bundles_are_off() -> bool:
    return codec.OFF_VARIABLE in os.environ


def register(package: str) -> None:
    global registered
    if observer.current:
        observer.current.asked_for(package)
    if package not in locations:
        directories(package)
    if package not in registered:
        registered = (*registered, package)


def give_up(package: str) -> None:
    global registered
    declined.add(package)
    registered = tuple(name for name in registered if name != package)


def directories(package: str) -> list[str]:
    """Where the package lies. The package itself is not imported."""
    if not isinstance(package, str):
        raise TypeError(f"expected the name of a package, not {package!r}")
    path = getattr(sys.modules.get(package), "__path__", None)
    if path is None:
        try:
            spec = importlib.util.find_spec(package)
        except (ImportError, ValueError):
            spec = None
        path = spec and spec.submodule_search_locations
    if not path:
        raise BundleError(
            f"{package!r} is not an installed package. Give the `package` of its tile.toml."
        )
    return list(path)


def location_of(package: str) -> str | None:
    if package in locations:
        return locations[package]
    for directory in directories(package):
        location = os.path.join(directory, codec.DIRECTORY)
        manifest = os.path.join(location, codec.MANIFEST)
        if os.path.exists(manifest):
            # A strict editable install has a link for each file. A later build gives the files new
            # names, which have no links, so the bundle is read where the manifest really is.
            target = os.path.dirname(os.path.realpath(manifest))
            return target if os.path.basename(target) == codec.DIRECTORY else location
        if not os.path.isdir(directory) and _is_in_zip(directory, manifest):
            return location
    return None


@cache
def _is_in_zip(directory: str, file: str) -> bool:
    with suppress(ImportError, OSError):
        return zipimporter(directory).get_data(file) is not None
    return False


def find(package: str) -> Bundle | None:
    """The package's bundle, if it has one."""
    location = location_of(package)
    return None if location is None else open_at(location, package)


def open_at(location: str, package: str = "") -> Bundle:
    archive = None if os.path.isdir(location) else zipimporter(location)
    # A build in place replaces the manifest, and a later `load` must not give the old kernels.
    status = os.stat(archive.archive if archive else os.path.join(location, codec.MANIFEST))
    key = package, location, status.st_ino, status.st_mtime_ns
    if key not in _bundles:
        read = (lambda name: archive.get_data(os.path.join(location, name))) if archive else None
        bundle = Bundle(location, read, package)
        check_host(bundle)
        _bundles.setdefault(key, bundle)
        if not bundles_are_off() and (why := why_stale_in_place(bundle)):
            warnings.warn(f"tilebuild: {why}", RuntimeWarning, stacklevel=2)
    return _bundles[key]


def require(package: str) -> Bundle:
    bundle = find(package)
    if bundle is None and bundles_are_off():
        raise BundleError(
            f"{package} is not built yet, so its import cannot use its kernels, and a recording "
            "can only launch those that are variables of its modules"
        )
    if bundle is None:
        raise BundleError(no_bundle(package))
    return bundle


def no_bundle(package: str) -> str:
    return (
        f"the package {package} has no prebuilt kernels: there is no {codec.DIRECTORY}/"
        f"{codec.MANIFEST} in {directories(package)[0]}. Install its wheel, or run "
        "`tilebuild build` beside its tile.toml."
    )


def check_host(bundle: Bundle) -> None:
    here = os.uname().machine
    if bundle.host != here:
        raise BundleError(
            f"{bundle.location} was built for {bundle.host} hosts, and tile kernels contain host "
            f"code. Install the package's {here} wheel, or build one with TILEBUILD_HOST={here}."
        )


@cache
def version_of(package: str) -> str | None:
    """Of the distribution that installed it; None in a checkout."""
    from importlib import metadata

    bundle = None
    with suppress(BundleError):
        bundle = find(package)
    if bundle is None or bundle.manifest.release:
        return bundle.manifest.release if bundle else None
    inside = os.path.join(*package.split("."), codec.DIRECTORY)
    found = metadata.distributions(path=[bundle.location.removesuffix(inside)])
    return next((d.version for d in found if f"{inside}/" in (d.read_text("RECORD") or "")), None)
