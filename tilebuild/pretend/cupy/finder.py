"""Answers `import cupy`, in place of any that is installed."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tilebuild.pretend.machine import Machine


class CupyFinder(Loader):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] in ("cupy", "cupyx")
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        from tilebuild.pretend.cupy import modules

        modules.fill(module, self._machine)
