"""What `record` does inside each process of its command."""

from functools import cache
from typing import Any

from tilebuild.bundle.storage.codec import OFF_VARIABLE
from tilebuild.cutile import jit, kernels
from tilebuild.imports import after_import
from tilebuild.record import (
    finding,
    importable,  # noqa: F401 (it notes the path as it is at start-up)
    offers,
)
from tilebuild.record.events import NotRecorded
from tilebuild.record.loaded import LoadedKernels
from tilebuild.record.recorder import Recorder
from tilebuild.record.terms import Terms
from tilebuild.runtime import observer, packages
from tilebuild.sweeping import entry as sweeping
from tilebuild.watching.events import Log
from tilebuild.watching.orders import Orders


class Recording:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    def environment(self, scratch: str) -> dict[str, str]:
        return {OFF_VARIABLE: "1"}

    def start(self, orders: Orders, log: Log) -> None:
        def note_export(kernel: Any) -> None:
            log(NotRecorded(kernels.origin_of(kernel), jit.EXPORTED))

        terms = self._terms
        recorder = cache(lambda: Recorder(log, terms, orders.pretend))
        if terms.last_build:
            packages.last_build.append(packages.open_at(terms.last_build))
        observer.attach(LoadedKernels(log))
        after_import("cuda.tile", lambda: recorder().install())
        after_import("cuda.tile.compilation", lambda: jit.on_each_export(note_export))
        sweeping.guide = lambda space: finding.find(
            space, recorder().listing, log, orders.points, bool(terms.last_build)
        )
        offers.add = lambda: offers.check(terms, recorder().listing, log)
