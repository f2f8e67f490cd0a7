"""The kernels of the imported modules, by name."""

import gc
import hashlib
import linecache
import sys
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import cuda.tile as ct

from tilebuild.builder.frontend import definitions
from tilebuild.builder.frontend.importing import described, placeholder_read_by
from tilebuild.builder.frontend.messages import Gpu, KernelInfo, Recipe, Source
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import value_of
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.recognizing import fingerprint
from tilebuild.errors import ConfigError

_SCALARS = {int: "int32", float: "float32", bool: "bool_"}


class Catalog:
    def __init__(self, modules: Sequence[str]) -> None:
        below = tuple(f"{module}." for module in modules)
        self._modules = {
            name: vars(module)
            for name, module in sorted(sys.modules.items())
            if f"{name}.".startswith(below) and hasattr(module, "__dict__")
        }
        self._last: tuple[Recipe, Any] | None = None
        self._found: dict[KernelId, Any] = {}
        self._find()

    def names(self) -> list[KernelId]:
        return sorted(self._found)

    def functions(self) -> dict[KernelId, KernelId]:
        return {name: cutile.origin_of(self._found[name]) for name in self.names()}

    def functions_named(self, name: str) -> list[KernelId]:
        return [
            KernelId.of(module, name)
            for module, space in self._modules.items()
            if callable(space.get(name)) and getattr(space[name], "__module__", None) == module
        ]

    def kernel(self, recipe: Recipe) -> Any:
        """A factory may set what its kernel reads, so it is called again after any other."""
        if recipe.arguments is None and recipe.definition in self._found:
            return self._found[recipe.definition]
        if self._last is None or self._last[0] != recipe:
            self._last = recipe, _make(recipe)
        return self._last[1]

    @contextmanager
    def unchanged(self, source: Source) -> Iterator[Any]:
        """Gives the kernel, which must have its fingerprint before the block and after it."""
        recipe, digest = source.recipe, source.fingerprint

        def check() -> None:
            if fingerprint.of_kernel(kernel).digest != digest:
                raise ConfigError(
                    f"{recipe.name} changed during the build: a global that it reads has another "
                    "value, or its source was edited. Let each import give the same values, and "
                    "let a factory keep its arguments in its closure, not in globals."
                )

        kernel = self.kernel(recipe)
        check()
        yield kernel
        check()

    def describe(self, recipe: Recipe, gpu: Gpu) -> KernelInfo:
        kernel = self.kernel(recipe)
        function, parameters = cutile.function_of(kernel), cutile.parameters_of(kernel)
        found = fingerprint.of_kernel(kernel)
        if placeholder_read_by([*found.guards, *found.later_guards]):
            raise ConfigError(
                f"the code of {recipe.name} reads cupy; add CuPy to build-system.requires"
            )
        scalars = {
            name: _SCALARS[hint]
            for name, hint in typing.get_type_hints(function).items()
            if name in parameters and isinstance(hint, type) and hint in _SCALARS
        }
        files = tuple(sorted(found.files))
        shared = None if recipe.arguments is None else found.open_digest
        # The files count too, so that a hole in the fingerprint cannot outlast an edit.
        code = (str(found.digest), _digest_of(files)) if found.plain else ()
        return KernelInfo(
            source=Source(gpu, recipe, found.digest, code, files),
            closure=cutile.closure_numbers(function) if shared else {},
            open_fingerprint=shared,
            name=recipe.name,
            parameters=parameters,
            scalars={**scalars, **dict.fromkeys(cutile.int64_scalars(kernel), "int64")},
            hints=cutile.hints_of(kernel),
            location=f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}",
            fingerprint=found.digest,
            plain=found.plain,
            function=cutile.origin_of(kernel),
            multiplies_matrices=found.multiplies_matrices,
            reads_strides=found.reads_strides,
            packages=found.packages,
            enums=found.enums,
            maker=None
            if recipe.arguments is None
            else fingerprint.text_of(definitions.lookup(recipe.definition)),
        )

    def _find(self) -> None:
        """A kernel that several modules import goes by its name in the one that defines it."""
        homes: dict[int, str] = {}
        held = [
            (
                module != cutile.function_of(kernel).__module__,
                -module.count("."),
                module,
                key,
                kernel,
            )
            for module, space in self._modules.items()
            for key, value in list(space.items())
            if (kernel := cutile.kernel_in(value)) is not None
        ]
        for *_, module, key, kernel in sorted(held, key=lambda row: row[:4]):
            if homes.setdefault(id(kernel), module) == module:
                self._found[KernelId.of(module, key)] = kernel
        # Those that a wrapper, a class or a table holds go by their function's name.
        named = set(map(cutile.function_of, self._found.values()))
        for kernel in [thing for thing in gc.get_objects() if type(thing) is ct.kernel]:
            function = cutile.function_of(kernel)
            name = function.__code__.co_qualname
            if function not in named and function.__module__ in self._modules and "<" not in name:
                self._found.setdefault(KernelId.of(function.__module__, name), kernel)


@cache
def _digest_of(files: tuple[str, ...]) -> str:
    texts = sorted("".join(linecache.getlines(file)) for file in files)
    return hashlib.sha256(repr(texts).encode(errors="replace")).hexdigest()


def _make(recipe: Recipe) -> Any:
    thing = definitions.lookup(recipe.definition)
    try:
        if recipe.arguments is not None:
            thing = thing(
                **{name: value_of(value, cutile.dtype) for name, value in recipe.arguments}
            )
        kernel = cutile.kernel_in(thing)
        if kernel is None and isinstance(thing, FunctionType):
            kernel = ct.kernel(thing)
    except Exception as error:
        raise ConfigError(
            f"making the kernel {recipe.name} failed: {described(error, recipe.definition.module)}"
        ) from None
    if kernel is None:
        raise ConfigError(f"{recipe.name} is {thing!r}, which is neither a kernel nor a function")
    return kernel
