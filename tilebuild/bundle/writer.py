"""Makes the files of a bundle, and puts them in a directory."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tilebuild.bundle import codec
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef, KernelEntry, Manifest, Variant
from tilebuild.bundle.origin import STAMP
from tilebuild.errors import CompileError
from tilebuild.files import TEMPORARY, locked, write_whole

_VARIANTS_A_SHARD = 48  # on average; a launch reads one shard
_OWN_NAME = re.compile(rf"\w+\.(sm_\d+\.)?[0-9a-f]{{16}}\.(json|fatbin)|{TEMPORARY}\w{{8}}")


class BundleWriter:
    """Collects a bundle's files in memory. All but the manifest are named by their content."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.sizes: Counter[KernelId] = Counter()

    def add_fatbin(self, kernel: KernelId, arch: str, fatbin: bytes) -> FileRef:
        return self._add(kernel, f"{arch}.", ".fatbin", fatbin)

    def add_shards(
        self, kernel: KernelId, arch: str, variants: Sequence[Variant], selectors: Sequence[int]
    ) -> tuple[FileRef, ...]:
        shards: list[list[Variant]] = [[] for _ in range(1 + len(variants) // _VARIANTS_A_SHARD)]
        for variant in variants:
            constants = [variant.params[index] for index in selectors]
            shards[codec.shard_of(constants, len(shards))].append(variant)
        return tuple(self._add(kernel, f"{arch}.", ".json", codec.encode_shard(s)) for s in shards)

    def add_entry(self, entry: KernelEntry) -> FileRef:
        return self._add(entry.name, "", ".json", codec.encode_entry(entry))

    def add_manifest(self, manifest: Manifest) -> None:
        self.files[codec.MANIFEST] = codec.encode_manifest(manifest)

    def _add(self, kernel: KernelId, label: str, suffix: str, data: bytes) -> FileRef:
        digest = hashlib.sha256(data).hexdigest()
        name = f"{kernel.file_stem}.{label}{digest[:16]}{suffix}"
        if name not in self.files:
            self.files[name] = data
            self.sizes[kernel] += len(data)
        return FileRef(name, digest)


def write_bundle(directory: Path, files: Mapping[str, bytes]) -> None:
    """Replaces the bundle there, and touches no other file.

    The manifest goes last, so the old bundle is whole until the new one is.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with locked(directory):
            old = [path for path in directory.iterdir() if _is_ours(path)]
            manifest = directory / codec.MANIFEST
            if not old and manifest.exists() and b'"toolchain"' not in manifest.read_bytes():
                raise CompileError(f"{manifest} is not a bundle's; move it away, and build again")
            for name in sorted(files, key=lambda name: name == codec.MANIFEST):
                write_whole(directory / name, files[name])
            for path in old:
                if path.name not in files:
                    path.unlink()
    except OSError as error:
        raise CompileError(f"cannot write the bundle to {directory}: {error}") from None


def write_in_place(
    directory: Path, files: Mapping[str, bytes], settings: Mapping[str, str]
) -> None:
    """Also notes the digests of the settings, by which an edit will be noticed."""
    write_bundle(directory, files)
    stamp = directory.parent / STAMP
    with suppress(OSError):  # the bundle is whole without it
        stamp.parent.mkdir(exist_ok=True)
        write_whole(stamp, json.dumps(settings).encode())


def _is_ours(path: Path) -> bool:
    return bool(_OWN_NAME.fullmatch(path.name)) and not path.is_dir()
