"""Runs an action once a module has been imported."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_actions: dict[str, list[Callable[[], None]]] = {}


def after_import(name: str, action: Callable[[], None]) -> None:
    """At once, if it is imported already. Actions for one module run in the order given."""
    if name in sys.modules:
        return action()
    if name not in _actions:
        sys.meta_path.insert(0, _AfterImport(name))
    _actions.setdefault(name, []).append(action)


class _AfterImport:
    def __init__(self, name: str) -> None:
        self._name, self._searching = name, False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                # The import system would do this only afterwards, and the actions need it.
                parent, _, child = name.rpartition(".")
                if parent:
                    setattr(sys.modules[parent], child, module)
                for action in _actions[name]:
                    action()

            vars(spec.loader)["exec_module"] = execute_then_act
        return spec
