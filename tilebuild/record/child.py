"""Runs inside a watched process: logs events, and steps in once cuda-tile has been imported."""

import importlib.util
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tilebuild.errors import BundleError
from tilebuild.record import (
    events,
    importable,  # noqa: F401 (it notes the path as it is at start-up)
)
from tilebuild.runtime import dispatch, entry

VARIABLE = "_TILEBUILD_TRACE"

_logged: set[events.Event] = set()


def start() -> None:
    if VARIABLE not in os.environ:
        return
    settings = json.loads(os.environ[VARIABLE])

    def log(event: events.Event) -> None:
        if event not in _logged:
            events.send(settings["pipe"], event)
            _logged.add(event)

    def record() -> None:
        from tilebuild.record.recorder import Recorder

        Recorder(log, settings["all_candidates"]).install()

    def activate() -> None:
        try:
            entry.activate(settings["package"])
        except BundleError as error:
            log(dispatch.Missed(settings["package"], "", str(error)))

    dispatch.listener = log
    sys.meta_path.insert(
        0, _AfterImport("cuda.tile", activate if "package" in settings else record)
    )


class _AfterImport:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action, self._searching = name, action, False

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
                # The import system would do this only afterwards, and the action needs it.
                parent, _, child = name.rpartition(".")
                setattr(sys.modules[parent], child, module)
                self._action()

            vars(spec.loader)["exec_module"] = execute_then_act
        return spec
