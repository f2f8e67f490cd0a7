"""Collects a build's fatbins, and writes the bundle."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from tilebuild.builder.compiling import Task
from tilebuild.builder.files import locked, write_whole
from tilebuild.builder.plan import KernelPlan, file_stem
from tilebuild.builder.project import Project
from tilebuild.builder.toolchain import Compiled
from tilebuild.bundle import codec
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Array, FileRef, KernelEntry, Param, Resources, Variant, leaves
from tilebuild.version import VERSION

_VARIANTS_A_SHARD = 48  # about; a launch reads one shard


class Packer:
    """Files wait in `spool` until all are there, so a failed build leaves the old bundle be."""

    def __init__(self, project: Project, spool: IO[bytes]) -> None:
        self._project, self._spool = project, spool
        self._files: dict[str, tuple[int, int]] = {}
        self._built: dict[tuple[str, str], tuple[FileRef, Resources]] = {}
        self._manifest = b""
        self.sizes: Counter[str] = Counter()  # by kernel; "" is the manifest

    def add(self, task: Task, compiled: Compiled) -> None:
        ref = self._keep(task.kernel, f"{task.arch}.", ".fatbin", compiled.fatbin)
        for signature in task.module.signatures:
            self._built[task.arch, signature.symbol] = ref, compiled.resources[signature.symbol]

    def finish(self) -> None:
        project = self._project
        kernels = {
            kernel.name: {
                "fingerprint": kernel.listed.info.fingerprint,
                "file": self._keep(
                    kernel, "", ".json", _json(codec.encode_entry(self._entry(kernel)))
                ),
            }
            for kernel in project.kernels
        }
        manifest = {
            "format": codec.FORMAT,
            "needs": codec.FIRST_READER,
            "package": project.config.package,
            "host": project.config.host,
            "archs": project.archs,
            "toolchain": {
                "tilebuild": VERSION,
                "cuda-tile": project.cuda_tile_version,
                "tileiras": project.toolchain.version,
                "bytecode": project.bytecode_version,
            },
            "kernels": kernels,
        }
        self._manifest = json.dumps(manifest, indent=1).encode() + b"\n"
        self.sizes[""] = len(self._manifest)

    def write(self, directory: Path) -> None:
        """Files are named by their content, so the old bundle is whole until its manifest goes."""
        directory.mkdir(parents=True, exist_ok=True)
        with locked(directory):
            for name, (start, size) in self._files.items():
                self._spool.seek(start)
                write_whole(directory / name, self._spool.read(size))
            write_whole(directory / codec.MANIFEST, self._manifest)
            for path in directory.iterdir():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                elif path.name not in self._files and path.name != codec.MANIFEST:
                    path.unlink()

    def _keep(self, kernel: KernelPlan, label: str, suffix: str, data: bytes) -> FileRef:
        digest = hashlib.sha256(data).hexdigest()
        name = f"{file_stem(kernel.name)}.{label}{digest[:16]}{suffix}"
        if name not in self._files:
            self._files[name] = self._spool.tell(), self._spool.write(data)
            self.sizes[kernel.name] += len(data)
        return FileRef(name, digest)

    def _entry(self, kernel: KernelPlan) -> KernelEntry:
        info = kernel.listed.info
        planned = [variant for arch in kernel.variants.values() for variant in arch.values()]
        columns = [{v.signature.params[i] for v in planned} for i in range(len(info.parameters))]
        selectors = tuple(
            index
            for index, column in enumerate(columns)
            if all(isinstance(param, Constant) for param in column)
        )
        declared = (pair for arch in kernel.variants for pair in hints_for(arch, info.hints))
        return KernelEntry(
            name=kernel.name,
            parameters=info.parameters,
            watched=tuple(_watched(list(column)) for column in columns),
            selectors=selectors,
            shards={arch: self._shards(kernel, arch, selectors) for arch in kernel.variants},
            classes=dict(sorted(kernel.listed.classes.items())),
            layouts=kernel.listed.layouts,
            hint_names=tuple(sorted({*dict(declared), *(n for v in planned for n, _ in v.hints)})),
            table_key=kernel.listed.table_key,
        )

    def _shards(
        self, kernel: KernelPlan, arch: str, selectors: tuple[int, ...]
    ) -> tuple[FileRef, ...]:
        planned = sorted(kernel.variants[arch].values(), key=lambda variant: variant.preference)
        shards: list[list[Variant]] = [[] for _ in range(1 + len(planned) // _VARIANTS_A_SHARD)]
        for rank, variant in enumerate(planned):
            symbol, params = variant.signature.symbol, variant.signature.params
            built = self._built[arch, symbol]
            shard = shards[codec.shard_of([params[index] for index in selectors], len(shards))]
            shard.append(
                Variant(params, variant.hints, variant.layout, rank, variant.order, symbol, *built)
            )
        return tuple(
            self._keep(kernel, f"{arch}.", ".json", _json(codec.encode_shard(shard)))
            for shard in shards
        )


def _watched(params: Sequence[Param]) -> tuple[int, ...]:
    words: set[int | None] = set()
    for leaf in leaves(params):
        if isinstance(leaf, Constant):
            words.add(leaf.word())
        elif isinstance(leaf, Array):
            words.update(dim.value for dim in leaf.shape)
            words.update(dim.value for dim in leaf.strides if dim.value != 1)  # 1 always is
    return tuple(sorted(word for word in words if word is not None))


def _json(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()
