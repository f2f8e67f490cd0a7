"""Makes the files of a bundle, and puts them in a directory."""

import hashlib
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import FileRef, KernelEntry, Manifest, Variant
from tilebuild.bundle.storage import blocks, codec
from tilebuild.bundle.storage.origin import STAMP
from tilebuild.errors import CompileError
from tilebuild.files import TEMPORARY, locked, write_whole

_VARIANTS_A_SHARD = 48  # on average; a launch reads one shard
_OWN_NAME = re.compile(rf"\w+\.(sm_\d+\.)?[0-9a-f]{{16}}\.(jsonz?|fatbin|block)|{TEMPORARY}\w{{8}}")


class FileSizes(NamedTuple):
    kernels: Counter[tuple[KernelId, str]]  # by definition and arch
    shared: int  # of the files that are for no one arch

    def of_arch(self, arch: str) -> int:
        return self.shared + sum(size for key, size in self.kernels.items() if key[1] == arch)


class BundleWriter:
    """Collects a bundle's files in memory. All but the manifest are named by their content."""

    def __init__(self, is_compressed: bool = False) -> None:
        self.files: dict[str, bytes] = {}
        self.is_compressed, self._sizes = is_compressed, Counter[tuple[KernelId, str]]()

    @property
    def sizes(self) -> FileSizes:
        return FileSizes(self._sizes, sum(map(len, self.files.values())) - self._sizes.total())

    def add_fatbin(self, kernel: KernelId, arch: str, fatbin: bytes) -> FileRef:
        return self._add(kernel, arch, ".fatbin", fatbin)

    def add_block(
        self, kernel: KernelId, arch: str, fatbins: Sequence[bytes], block: bytes
    ) -> Iterator[FileRef]:
        """`block` is the fatbins, compressed."""
        ref = self._add(kernel, arch, blocks.SUFFIX, block)
        spans = pairwise(accumulate(map(len, fatbins), initial=0))
        return (ref._replace(span=span) for span in spans)

    def add_shards(
        self, kernel: KernelId, arch: str, variants: Sequence[Variant], selectors: Sequence[int]
    ) -> tuple[FileRef, ...]:
        shards: list[list[Variant]] = [[] for _ in range(1 + len(variants) // _VARIANTS_A_SHARD)]
        for variant in variants:
            constants = [variant.params[index] for index in selectors]
            shards[codec.shard_of(constants, len(shards))].append(variant)
        return tuple(self._add_json(kernel, arch, codec.encode_shard(shard)) for shard in shards)

    def add_entry(self, entry: KernelEntry) -> FileRef:
        return self._add_json(entry.name, "", codec.encode_entry(entry))

    def add_manifest(self, manifest: Manifest) -> None:
        self.files[codec.MANIFEST] = codec.encode_manifest(manifest)

    def _add_json(self, kernel: KernelId, arch: str, text: bytes) -> FileRef:
        if self.is_compressed:
            return self._add(kernel, arch, codec.COMPRESSED_JSON, zlib.compress(text, 9))
        return self._add(kernel, arch, ".json", text)

    def _add(self, kernel: KernelId, arch: str, suffix: str, data: bytes) -> FileRef:
        digest = hashlib.sha256(data).hexdigest()
        name = ".".join(filter(None, (kernel.file_stem, arch, digest[:16]))) + suffix
        if name not in self.files:
            self.files[name] = data
            self._sizes.update({(kernel.definition, arch): len(data)} if arch else {})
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
