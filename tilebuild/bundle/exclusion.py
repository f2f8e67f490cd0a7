"""Kernels that a project leaves to the JIT on purpose."""

from collections.abc import Iterable
from typing import NamedTuple

from tilebuild.bundle.identity import KernelId


class Exclusion(NamedTuple):
    kernel: str  # `module:name`, or `module.*` for all in that module and below it
    archs: tuple[str, ...] | None = None  # None for all

    def names(self, kernel: KernelId) -> bool:
        if self.kernel.endswith(".*"):
            return f"{kernel.module}.".startswith(self.kernel[:-1])
        return self.kernel in (kernel.definition, kernel.definition.partition(".<locals>")[0])


def is_excluded(exclusions: Iterable[Exclusion], kernel: KernelId, arch: str) -> bool:
    return any(x.names(kernel) and (x.archs is None or arch in x.archs) for x in exclusions)


def excluded_everywhere(exclusions: Iterable[Exclusion], archs: Iterable[str]) -> list[Exclusion]:
    wanted = {*archs}
    return [x for x in exclusions if x.archs is None or wanted <= {*x.archs}]
