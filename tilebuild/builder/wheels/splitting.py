"""Divides a wheel into one for each arch, and a small one that depends on them all."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256

from tilebuild.builder.wheels import sbom, startup
from tilebuild.builder.wheels.wheel import Wheel, installed
from tilebuild.bundle.model import Manifest
from tilebuild.bundle.storage import codec
from tilebuild.bundle.storage.parts import file_stem, folder_of
from tilebuild.errors import BundleError

_SPLIT_FORMAT = 4


def split(wheel: Wheel, whole: Manifest) -> dict[str, bytes]:
    """By file name. The small one comes last, and has the old one's name."""
    if whole.parts:
        raise BundleError(f"{wheel.path} comes from `split` already; give the wheel that was built")
    base = re.sub(r"[-_.]+", "-", wheel.name).lower()
    manifest = whole._replace(
        format=(number := max(whole.format, _SPLIT_FORMAT)),
        needs=codec.FIRST_READERS[number],
        parts={arch: f"{base}-{arch.replace('_', '')}" for arch in whole.archs},
        release=wheel.version,
        split_from=sha256(wheel.files.get(f"{wheel.metadata}RECORD", b"")).hexdigest(),
    )
    [path] = (name for name in wheel.files if name.endswith(f"/{codec.DIRECTORY}/{codec.MANIFEST}"))
    files, location = wheel.files | {path: codec.encode_manifest(manifest)}, path.rpartition("/")[0]

    def without_others(arch: str) -> dict[str, bytes]:
        archs = {n: codec.arch_of(n[len(location) :]) for n in files if n.startswith(location)}
        return {name: data for name, data in files.items() if archs.get(name) in (None, "", arch)}

    rest = wheel.path.name.partition("-")[2]
    wheels = {
        f"{file_stem(name)}-{rest}": _part(wheel, without_others(arch), manifest, arch)
        for arch, name in manifest.parts.items()
    }
    pins = (f"{name}=={wheel.version}" for name in manifest.parts.values())
    small = without_others("") | _described(wheel, wheel.metadata, wheel.name, pins, manifest, ())
    return wheels | {wheel.path.name: wheel.archive(small, wheel.metadata)}


def _part(wheel: Wheel, files: Mapping[str, bytes], manifest: Manifest, arch: str) -> bytes:
    """Scripts and entry points stay with the small wheel alone."""
    name, own = manifest.parts[arch], startup.files_of_part(manifest, arch)
    metadata = f"{file_stem(name)}-{wheel.version}.dist-info/"
    for path, data in files.items():
        if path.startswith((f"{wheel.metadata}WHEEL", f"{wheel.metadata}licenses/")):
            own[metadata + path.removeprefix(wheel.metadata)] = data
        elif not re.match(r"[^/]+\.(data|dist-info)/|_tilebuild_[^/]+$", installed(path)):
            own[f"{folder_of(name)}/{installed(path)}"] = data
    return wheel.archive(own | _described(wheel, metadata, name, (), manifest, (arch,)), metadata)


def _described(
    wheel: Wheel,
    metadata: str,
    name: str,
    pins: Iterable[str],
    manifest: Manifest,
    archs: tuple[str, ...],
) -> dict[str, bytes]:
    """METADATA and the SBOM."""
    added = "".join(f"\nRequires-Dist: {pin}" for pin in (f"tilebuild>={manifest.needs}", *pins))
    old, new = wheel.files[wheel.metadata + "METADATA"], f"Name: {name}{added}".encode()
    return {
        metadata + "METADATA": re.sub(rb"(?m)^Name: [^\r\n]*", new, old, count=1),
        metadata + sbom.FILE: sbom.sbom_of(manifest, name, wheel.version, archs or manifest.archs),
    }
