"""The kernels of the imported modules, by name."""

import gc
import sys
import typing
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import cuda.tile as ct

from tilebuild.builder.frontend import objects
from tilebuild.builder.frontend.importing import described, placeholder_read_by
from tilebuild.builder.frontend.messages import KernelInfo, KernelRef
from tilebuild.bundle import cutile, fingerprint
from tilebuild.bundle.model import value_of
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
        self._kernels: dict[KernelRef, Any] = {}
        self._found: dict[str, Any] = {}
        self._find()

    def names(self) -> list[str]:
        return sorted(self._found)

    def functions_named(self, name: str) -> list[str]:
        return [
            f"{module}:{name}"
            for module, space in self._modules.items()
            if callable(space.get(name)) and getattr(space[name], "__module__", None) == module
        ]

    def kernel(self, ref: KernelRef) -> Any:
        if ref not in self._kernels:
            known = ref.factory is None and self._found.get(ref.name)
            self._kernels[ref] = known or _make(ref)
        return self._kernels[ref]

    def describe(self, ref: KernelRef) -> KernelInfo:
        kernel = self.kernel(ref)
        function, parameters = cutile.function_of(kernel), cutile.parameters_of(kernel)
        mark = fingerprint.of_kernel(kernel)
        if placeholder_read_by(mark.guards):
            raise ConfigError(f"the code of {ref} reads cupy; add CuPy to build-system.requires")
        scalars = {
            name: _SCALARS[hint]
            for name, hint in typing.get_type_hints(function).items()
            if name in parameters and isinstance(hint, type) and hint in _SCALARS
        }
        return KernelInfo(
            ref=ref,
            parameters=parameters,
            scalars={**scalars, **dict.fromkeys(cutile.int64_scalars(kernel), "int64")},
            hints=cutile.hints_of(kernel),
            location=f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}",
            fingerprint=mark.digest,
            why_no_fingerprint=mark.why_none,
            multiplies_matrices=mark.multiplies_matrices,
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
                self._found[f"{module}:{key}"] = kernel
        # Those that a wrapper, a class or a table holds go by their function's name.
        named = set(map(cutile.function_of, self._found.values()))
        for kernel in [thing for thing in gc.get_objects() if type(thing) is ct.kernel]:
            function = cutile.function_of(kernel)
            name = function.__code__.co_qualname
            if function not in named and function.__module__ in self._modules and "<" not in name:
                self._found.setdefault(f"{function.__module__}:{name}", kernel)


def _make(ref: KernelRef) -> Any:
    thing = objects.lookup(ref.name)
    try:
        if ref.factory is not None:
            thing = thing(**{name: value_of(value, cutile.dtype) for name, value in ref.factory})
        kernel = cutile.kernel_in(thing)
        if kernel is None and isinstance(thing, FunctionType):
            kernel = ct.kernel(thing)
    except Exception as error:
        raise ConfigError(f"making the kernel {ref} failed: {described(error)}") from None
    if kernel is None:
        raise ConfigError(f"{ref} is {thing!r}, which is neither a kernel nor a function")
    return kernel
