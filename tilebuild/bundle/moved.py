"""A package that was copied into another one has its classes and functions under other names."""

from typing import Any, NamedTuple

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Group, KernelEntry, Manifest, Variant


class Move(NamedTuple):
    """From one name of a package to another. Kernels keep the names that they were built under."""

    old: str
    new: str

    def name(self, name: str) -> str:
        is_inside = name.startswith((f"{self.old}.", f"{self.old}:"))
        return self.new + name.removeprefix(self.old) if is_inside else name

    def param(self, param: Any) -> Any:
        if isinstance(param, Group):
            return Group(tuple(map(self.param, param.items)), self.name(param.cls), param.fields)
        is_named = isinstance(param, Constant) and param.kind == "enum"
        return param._replace(text=self.name(param.text)) if is_named else param

    def variant(self, variant: Variant) -> Variant:
        return variant._replace(params=tuple(map(self.param, variant.params)))

    def entry(self, entry: KernelEntry) -> KernelEntry:
        return entry._replace(classes={self.name(n): x for n, x in entry.classes.items()})

    def manifest(self, manifest: Manifest) -> Manifest:
        kernels, factories = (
            {
                name: kernel._replace(function=kernel.function and self.name(kernel.function))
                for name, kernel in listings.items()
            }
            for listings in (manifest.kernels, manifest.factories)
        )
        return manifest._replace(kernels=kernels, factories=factories)
