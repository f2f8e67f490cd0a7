"""Imports a package from its source tree, in preference to any installed copy."""

import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.metadata import PackageNotFoundError
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from tilebuild.builder.frontend.messages import SourceTree
from tilebuild.errors import ConfigError


def import_sources(sources: SourceTree) -> tuple[list[str], dict[str, str]]:
    """Returns notes for the author, and why each module failed that did."""
    parts = sources.package.split(".")
    if sources.directory.parts[-len(parts) :] == tuple(parts):
        sys.path.insert(0, str(sources.directory.parents[len(parts) - 1]))
    sys.meta_path.insert(0, _SourceFinder(sources))
    _distrust_old_bytecode()
    notes, failed = list[str](), {}
    for module in sources.modules:
        try:
            notes += _import_without_cupy(module)
        except ConfigError as error:
            if not sources.lenient:
                raise
            failed[module] = str(error)
    return notes, failed


def _import_without_cupy(module: str) -> list[str]:
    """CuPy is large, and a kernel module often wants it only for `a: cp.ndarray`."""
    try:
        import_module(module)
        return []
    except ConfigError as error:
        if getattr(error.__cause__, "name", None) != "cupy" or "cupy" in sys.modules:
            raise
    sys.modules["cupy"] = cupy = ModuleType("cupy")
    vars(cupy)["__getattr__"] = lambda name: getattr(_Absent("cupy", (), {}), name)
    import_module(module)
    return [f"cupy is not installed, so {module} got a placeholder for its annotations"]


def placeholder_read_by(guards: Sequence[tuple[Any, ...]]) -> bool:
    """Whether a kernel's code, and not just its annotations, reads the placeholder for CuPy."""
    cupy = sys.modules.get("cupy")
    fake = cupy is not None and cupy.__spec__ is None
    return fake and any(guard[-1] is cupy or isinstance(guard[-1], _Absent) for guard in guards)


def import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        message = f"cannot import {name}: {described(error, name)}\n{_cure(name, error)}"
        raise ConfigError(message) from error


def _cure(module: str, error: BaseException) -> str:
    missing = getattr(error, "name", None) or ""
    if isinstance(error, PackageNotFoundError):
        return f"Install {missing} first, or let the import do without its metadata."
    top = missing.partition(".")[0]
    files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))
    folder = [file.parent for file in files if file.is_file()][-1]
    if top and ((folder / f"{top}.py").exists() or (folder / top / "__init__.py").exists()):
        return f"{top} is the file next door, so import it with a dot: `from . import {top}`."
    if isinstance(error, ImportError) and missing.partition(".")[0] != module.partition(".")[0]:
        return (
            "Add the package that it needs to build-system.requires in pyproject.toml. If this "
            "module is not to be built, list the ones that are under `modules` in tile.toml."
        )
    return (
        "If it imports elsewhere: a build imports it on a pretend GPU, with no bundle and only the "
        "packages in build-system.requires."
    )


def described(error: BaseException, module: str) -> str:
    """An exception in one line, with the innermost location in the package of `module`."""
    package = module.partition(".")[0]
    locations = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] == package
    ]
    return f"{type(error).__name__}: {error}{''.join(locations[-1:])}"


class _SourceFinder:
    def __init__(self, sources: SourceTree) -> None:
        self._sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        package, directory = self._sources.package, self._sources.directory
        if name.partition(".")[0] != package.partition(".")[0]:
            return None
        if name != package:
            spec = PathFinder.find_spec(name, path)
        elif (directory / "__init__.py").exists():
            spec = spec_from_file_location(name, directory / "__init__.py")
        else:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(directory)]
        if spec is None and (built := self._sources.built):
            spec = PathFinder.find_spec(name, [str(built.joinpath(*name.split(".")[:-1]))])
        return spec


def _distrust_old_bytecode() -> None:
    """From now on a .pyc is read only if it was written after its source was last touched.

    Python trusts one after an edit that keeps the file's size and second, and an unchecked one
    always. The kernel's globals would then be older than the text that cuda-tile reads.
    """
    path_stats = SourceFileLoader.path_stats

    def checked(loader: SourceFileLoader, path: str) -> Any:
        if os.stat(cache_from_source(path)).st_ctime_ns <= os.stat(path).st_ctime_ns:
            raise OSError  # the loader then compiles the source
        return path_stats(loader, path)

    SourceFileLoader.path_stats = checked  # type: ignore[method-assign, assignment]


class _Absent(type):
    """Stands for a class of a missing library. It can annotate, and nothing else."""

    def __getattr__(cls, name: str) -> "_Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{cls.__name__}.{name}", (), {})

    def __call__(cls, *args: Any, **keywords: Any) -> NoReturn:
        raise ImportError(f"{cls.__name__} is used, and cupy is not installed")

    def __bool__(cls) -> NoReturn:
        cls()
