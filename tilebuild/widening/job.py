"""What `widen` does inside each process of its command."""

import hashlib
import os
import sys
from dataclasses import dataclass
from typing import Any

from tilebuild.bundle.facts import Call
from tilebuild.bundle.model import leaves
from tilebuild.bundle.storage.codec import OFF_VARIABLE
from tilebuild.imports import after_import
from tilebuild.pretend.cards import real_card
from tilebuild.record import importable
from tilebuild.record.events import Launched
from tilebuild.watching.events import Log
from tilebuild.watching.orders import Orders
from tilebuild.widening import launches, stack
from tilebuild.widening.seen import Interpreter, Setting, Sighting


@dataclass(frozen=True)
class Watching:
    modules: tuple[str, ...]  # of the library; without any, it is each kernel's top-level package

    def environment(self, scratch: str) -> dict[str, str]:
        return {OFF_VARIABLE: "1"}

    def start(self, orders: Orders, log: Log) -> None:
        read: dict[str, set[Setting]] = {}  # by module

        def note(launched: Launched, call: Call) -> None:
            roots = tuple(f"{x}." for x in self.modules or [launched.kernel.module.split(".")[0]])

            def is_library(module: str) -> bool:
                return f"{importable.known_as(module)}.".startswith(roots)

            log(Interpreter(sys.executable, (orders.pretend or real_card(call.device)).key))
            for module in [*filter(is_library, [*read])]:
                for setting in read.pop(module):
                    log(setting)
            extents = {n for facts in leaves(call.args) for n in getattr(facts, "actual_shape", ())}
            exactly = hashlib.sha256(repr(launched.call).encode(errors="replace")).digest()[:8]
            launch = launches.launch_of(launched)
            log(Sighting(launch, exactly, frozenset(extents), *stack.calls_into(is_library)))

        _on_each_variable(read)
        after_import("cuda.tile", lambda: launches.listen(note, log, not orders.pretend))
        stack.start()


def _on_each_variable(read: dict[str, set[Setting]]) -> None:
    """A library may choose its kernels by the environment, and then the script must set that."""

    def get(environ: Any, name: str) -> str:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        value = None
        try:
            return str(value := real(environ, name))
        finally:
            read.setdefault(str(frame.f_globals.get("__name__")), set()).add(Setting(name, value))

    real = type(os.environ).__getitem__
    os.environ.__class__ = type("_Environ", (type(os.environ),), {"__getitem__": get})
