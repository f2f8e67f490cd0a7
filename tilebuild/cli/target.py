"""Opens the bundle of a wheel, a directory or an installed package, importing none of its code."""

import argparse
import errno
import importlib.metadata
import importlib.util
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, message_from_string
from pathlib import Path

from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.settings import FILE_NAME, Settings, load_settings
from tilebuild.bundle.reader import Bundle
from tilebuild.bundle.storage.codec import DIRECTORY, MANIFEST
from tilebuild.bundle.storage.origin import why_outdated
from tilebuild.cli.checks.contents import Contents
from tilebuild.console import say
from tilebuild.errors import BundleError
from tilebuild.gate.job import Checking
from tilebuild.runtime import packages

# What zipfile raises for bytes that are not what its directory says.
_DAMAGE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError


@dataclass(frozen=True)
class OpenedBundle:
    bundle: Bundle
    files: list[str]  # all that lie in the bundle's directory
    # Of the distribution; None where there is none, as in a checkout.
    platforms: set[str] | None = None
    requirements: list[str] | None = None
    contents: Contents | None = None
    read_source: Callable[[str], bytes] | None = None  # of a wheel, by path from the package


def add_target(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    text = "a wheel, the name of an installed package, or the directory of a package or a project"
    parser.add_argument("target", nargs=nargs, metavar="WHEEL|PACKAGE", help=text)


def open_target(name: str) -> OpenedBundle:
    if name.endswith(".whl") or os.path.isfile(name):
        return _wheel(Path(name))
    top, *rest = name.split(".")
    locations = [Path(name), Path(name, DIRECTORY)]
    if all(part.isidentifier() for part in (top, *rest)) and importlib.util.find_spec(top):
        locations += [Path(folder, *rest, DIRECTORY) for folder in packages.directories(top)]
    elif not os.path.isdir(name):
        cure = ". A package goes by the name that Python imports." * ("-" in name)
        raise BundleError(f"{name!r} is not an installed package, a wheel or a directory{cure}")
    if not _first_bundle(locations) and Path(name, FILE_NAME).is_file():
        package = load_settings(Path(name, FILE_NAME)).package
        locations = [package_directory(Path(name), package) / DIRECTORY]
    location = _first_bundle(locations)
    if location is None:
        raise BundleError(f"there is no {locations[-1] / MANIFEST}; `tilebuild build` makes it")
    bundle, files = Bundle(str(location)), os.listdir(location)
    member = f"{bundle.package.replace('.', '/')}/{DIRECTORY}/{MANIFEST}"
    root = str(location.resolve()).removesuffix(os.path.dirname(member))
    if (folder := Path(root).name).endswith(".tilebuild"):  # a part that is installed alone
        root, member = os.path.dirname(root.rstrip("/")), f"{folder}/{member}"
    for distribution in importlib.metadata.distributions(path=[root]):
        wheel = distribution.read_text("WHEEL")
        if wheel and member in map(str, distribution.files or ()):
            tags = message_from_string(wheel).get_all("Tag", [])
            record = distribution.read_text("RECORD") or ""
            contents = Contents(record, lambda name: Path(root, name).read_bytes(), None)
            return OpenedBundle(
                bundle, files, _platforms(tags), distribution.requires or [], contents
            )
    return OpenedBundle(bundle, files)


def _first_bundle(locations: list[Path]) -> Path | None:
    return next((location for location in locations if (location / MANIFEST).is_file()), None)


def _wheel(path: Path) -> OpenedBundle:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, *_DAMAGE) as error:
        raise BundleError(f"cannot open {path} as a wheel: {error}") from None
    members = archive.namelist()

    def read(member: str) -> bytes:
        try:
            return archive.read(member)
        except KeyError:
            raise OSError(errno.ENOENT, "it is not in the wheel") from None
        except (OSError, *_DAMAGE) as error:
            raise BundleError(
                f"{path} is damaged at {member} ({error}); build or fetch it again"
            ) from None

    def in_metadata(file: str) -> list[str]:
        return [m for m in members if m.endswith(f".dist-info/{file}") and m.count("/") == 1]

    def header(file: str, field: str) -> list[str]:
        found = in_metadata(file)
        return [x for member in found for x in message_from_bytes(read(member)).get_all(field, [])]

    prefixes = [m.removesuffix(MANIFEST) for m in members if m.endswith(f"/{DIRECTORY}/{MANIFEST}")]
    backends = [name.split()[0] for name in header("WHEEL", "Generator") if name.strip()]
    if not prefixes and backends and backends[0] not in ("setuptools", "bdist_wheel"):
        raise BundleError(
            f"{path} holds no bundle, since {backends[0]} does not build kernels. Run "
            f"`tilebuild embed {path}` beside the project's tile.toml."
        )
    if len(prefixes) != 1:
        raise BundleError(
            f"{path} holds {len(prefixes) or 'no'} bundles, and should hold one. It needs a "
            'tile.toml beside pyproject.toml, and "tilebuild[build]" in build-system.requires.'
        )
    [prefix] = prefixes
    return OpenedBundle(
        Bundle(f"{path}/{prefix[:-1]}", lambda name: read(prefix + name)),
        [
            member.removeprefix(prefix)
            for member in members
            if member.startswith(prefix) and member != prefix
        ],
        _platforms([*header("WHEEL", "Tag"), path.stem]),  # installers go by the file's name
        header("METADATA", "Requires-Dist"),
        Contents(
            b"".join(map(read, in_metadata("RECORD"))).decode(errors="replace"), read, members
        ),
        lambda name: read(prefix.removesuffix(f"{DIRECTORY}/") + name),
    )


def _platforms(tags: list[str]) -> set[str]:
    return {platform for tag in tags for platform in tag.rpartition("-")[2].split(".")}


def is_part(bundle: Bundle) -> bool:
    return ".tilebuild/" in bundle.location


def promised_archs(bundle: Bundle) -> tuple[str, ...]:
    """The small wheel of a split one promises every part, and a part only those that are here."""
    return bundle.archs if is_part(bundle) else bundle.manifest.archs


def require_an_arch(bundle: Bundle) -> None:
    if not bundle.archs:
        raise BundleError(" ".join(bundle.missing.values()))


def newest_build(settings: Settings | None = None) -> str:
    """The project's bundle in place, or its wheel there or in dist/, whichever was built last."""
    if not (settings or Path(FILE_NAME).is_file()):
        if _first_bundle([Path(), Path(DIRECTORY)]):
            return "."
        raise BundleError(
            f"there is no {FILE_NAME} here; run this in the project's directory, or give --package"
        )
    settings = settings or load_settings(Path(FILE_NAME))
    package, root = settings.package, settings.path.parent
    manifest = package_directory(root, package) / DIRECTORY / MANIFEST
    built = [manifest] if manifest.exists() else []
    for wheel in *root.glob("*.whl"), *root.glob("dist/*.whl"):
        with suppress(BundleError):
            bundle = open_target(str(wheel)).bundle
            is_ours = (bundle.package, bundle.host) == (package, os.uname().machine)
            built += [wheel] * (is_ours and not is_part(bundle))
    newest = max(built, key=os.path.getmtime, default=manifest)
    if newest == manifest:
        return str(root)
    if why := why_outdated(newest, settings.files):
        say(f"warning: {why}")
    return str(newest)


def to_check(name: str | None) -> tuple[Bundle, Checking]:
    """The bundle that `--package` names, and where the watched command should look for it.

    The command finds an installed package by itself, since it may have another environment.
    """
    bundle = open_target(name or newest_build()).bundle
    is_named = name == bundle.package and not os.path.isdir(bundle.package)
    return bundle, Checking(bundle.package, None if is_named else os.path.abspath(bundle.location))
