"""A process that imports the kernel modules, and then answers the build's questions."""

import hashlib
import os
import pickle
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tilebuild.builder.frontend.messages import (
    Definition,
    Gpu,
    Guess,
    KernelInfo,
    Recipe,
    Source,
    SourceTree,
    Survey,
)
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Hints, Param
from tilebuild.bundle.storage.codec import OFF_VARIABLE
from tilebuild.cutile import versions
from tilebuild.cutile.model import Lowered, Rejected, Signature, Target
from tilebuild.errors import CompileError, Error
from tilebuild.files import stamps
from tilebuild.needs.asking import way_of
from tilebuild.needs.ways import Way
from tilebuild.pretend.machine import Machine
from tilebuild.pretend.setup import install


class Worker:
    machine: Machine | None = None

    def load(self, sources: SourceTree, gpu: Gpu) -> None:
        if not gpu.real:
            # Without CuPy, `importing` gives the annotations a placeholder.
            self.machine = install(gpu.card, cupy=find_spec("cupy") is not None)
        try:
            if problem := versions.why_cannot_build():
                raise CompileError(problem)
            from tilebuild.builder.frontend import discovery, importing
            from tilebuild.cutile import jit

            # This imports cuda-tile's compiler, which has dependencies of its own.
            self._bytecode_versions = jit.bytecode_versions()
        except ImportError as error:
            raise CompileError(
                f'cannot import cuda-tile ({error}). Put "tilebuild[build]" in '
                "build-system.requires, or install it."
            ) from None
        self._notes, self._failed = importing.import_sources(sources)
        self._catalog, self._gpu = discovery.Catalog(sources.modules), gpu

    def survey(self) -> Survey:
        import cuda.tile

        spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        files = {str(space.get("__file__")) for space in spaces}
        return Survey(
            kernels=self._catalog.names(),
            functions=self._catalog.functions(),
            notes=[*versions.untested(), *self._notes],
            failed=self._failed,
            stamps=stamps(file for file in files if file.endswith(".py")),
            cuda_tile_version=cuda.tile.__version__,
            bytecode_versions=self._bytecode_versions,
            identity=_digest_of(cuda.tile.__path__[0], sys.modules["tilebuild"].__path__[0]),
        )

    def functions_named(self, name: str) -> list[KernelId]:
        return self._catalog.functions_named(name)

    def describe(self, recipe: Recipe) -> KernelInfo:
        return self._catalog.describe(recipe, self._gpu)

    def define(self, kind: str, name: str) -> Definition:
        from tilebuild.builder.frontend import definitions

        return definitions.define(kind, name)

    def guess(self, recipe: Recipe, archs: list[str]) -> Guess:
        from tilebuild.builder.guess.search import guess

        return guess(self._catalog.kernel(recipe), archs, self._bytecode_versions[-1])

    def lower(
        self,
        source: Source,
        signatures: tuple[Signature, ...],
        hints: Hints,
        instead: Hints | None,
        target: Target,
    ) -> Lowered:
        from tilebuild.cutile import lowering

        with self._catalog.unchanged(source) as kernel:
            return lowering.lower(kernel, signatures, hints, target, instead)

    def flipped_test(
        self, source: Source, general: Signature, samples: list[Signature], target: Target
    ) -> str | None:
        from tilebuild.cutile import static

        with self._catalog.unchanged(source) as kernel:
            return static.flipped_test(kernel, general, samples, target)

    def way(
        self, source: Source, params: tuple[Param, ...], wanted: list[int], target: Target
    ) -> Way:
        if wanted and (problem := versions.why_cannot_lift()):
            raise CompileError(problem)
        with self._catalog.unchanged(source) as kernel:
            return way_of(kernel, params, wanted, target)


@cache
def _digest_of(*folders: str) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(Path(folder).rglob("*")):
            if file.suffix in (".py", ".so"):
                digest.update(file.read_bytes())
    return digest.hexdigest()


def main() -> None:
    # The author's modules get the standard streams to themselves.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.environ[OFF_VARIABLE] = "1"
    # Else cuda-tile makes a directory that only a clean exit removes. Lowering writes no file.
    os.environ["CUDA_TILE_TEMP_DIR"] = tempfile.gettempdir()
    worker = Worker()
    while questions.peek(1):
        function, args = pickle.load(questions)
        try:
            answer = getattr(worker, function)(*args)
        except (Error, Rejected) as error:
            answer = error
        pickle.dump((answer, worker.machine.asked if worker.machine else set()), answers)
        answers.flush()
