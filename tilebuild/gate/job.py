"""What `coverage` does inside each process of its command."""

from dataclasses import dataclass
from typing import Any

from tilebuild.cutile import jit, kernels
from tilebuild.gate import hiding
from tilebuild.gate.observer import Gate
from tilebuild.gate.trying import try_points
from tilebuild.imports import after_import
from tilebuild.runtime import observer, packages
from tilebuild.sweeping import entry as sweeping
from tilebuild.watching.events import Log
from tilebuild.watching.orders import Orders


@dataclass(frozen=True)
class Checking:
    package: str
    location: str | None  # of the package's bundle, if that is not the one to be found

    def environment(self, scratch: str) -> dict[str, str]:
        return hiding.environment(scratch)

    def start(self, orders: Orders, log: Log) -> None:
        gate = self.attach(Gate(log, self.package))
        sweeping.guide = lambda space: try_points(space, gate, orders.points)

    def attach(self, gate: Gate) -> Gate:
        def note_export(kernel: Any) -> None:
            why = f"{kernels.origin_of(kernel)}: {jit.EXPORTED}"
            gate.missed(observer.Missed(kernels.origin_of(kernel), "", why, why))

        if self.location:
            packages.locations[self.package] = self.location
        observer.attach(gate)
        hiding.install()
        after_import("cuda.tile", gate.activate)
        after_import("cuda.tile.compilation", lambda: jit.on_each_export(note_export))
        return gate
