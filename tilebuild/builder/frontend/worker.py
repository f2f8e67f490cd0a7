"""A process that imports the kernel modules, and then answers the build's questions."""

import os
import pickle
import sys
import tempfile
from typing import Any

from tilebuild.builder.files import stamps
from tilebuild.builder.frontend.messages import Definition, KernelInfo, KernelRef, Module, Sources
from tilebuild.builder.toolchain import Rejected
from tilebuild.bundle.codec import OFF_VARIABLE
from tilebuild.errors import CompileError, Error


class Worker:
    def load(self, sources: Sources) -> None:
        try:
            from tilebuild.builder.frontend import discovery, importing
            from tilebuild.bundle import cutile

            # This imports cuda-tile's compiler, which has dependencies of its own.
            self._bytecode_versions = cutile.bytecode_versions()
        except ImportError as error:
            raise CompileError(
                f'cannot import cuda-tile ({error}). Put "tilebuild[build]" in '
                "build-system.requires, or install it."
            ) from None
        self._notes = importing.import_sources(sources)
        self._catalog = discovery.Catalog(sources.modules)

    def survey(self) -> dict[str, Any]:
        import cuda.tile

        spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        files = {str(space.get("__file__")) for space in spaces}
        return {
            "stamps": stamps(file for file in files if file.endswith(".py")),
            "kernels": self._catalog.names(),
            "notes": self._notes,
            "version": cuda.tile.__version__,
            "bytecode_versions": self._bytecode_versions,
        }

    def functions_named(self, name: str) -> list[str]:
        return self._catalog.functions_named(name)

    def describe(self, ref: KernelRef) -> KernelInfo:
        return self._catalog.describe(ref)

    def define(self, kind: str, name: str) -> Definition:
        from tilebuild.builder.frontend import objects

        return objects.define(kind, name)

    def lower(self, module: Module, arch: str, version: str, line_info: bool) -> bytes:
        from tilebuild.builder.frontend import lowering

        kernel = self._catalog.kernel(module.kernel)
        return lowering.lower(kernel, module, arch, version, line_info)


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
        pickle.dump(answer, answers)
        answers.flush()
