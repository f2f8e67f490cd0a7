"""Runs inside a watched process: logs events, and steps in once cuda-tile has been imported."""

import os
import pickle
from collections.abc import Callable
from functools import cache

from tilebuild.cutile import jit, kernels
from tilebuild.imports import after_import
from tilebuild.record import (
    events,
    hiding,
    importable,  # noqa: F401 (it notes the path as it is at start-up)
    loaded,
)
from tilebuild.record.orders import VARIABLE, Checking, Orders, Recording
from tilebuild.runtime import dispatch, packages
from tilebuild.runtime.outcomes import Chosen, Missed
from tilebuild.sweeping import entry as sweeping

Log = Callable[[events.Event], None]


def start() -> None:
    folder, logged = os.environ.get(VARIABLE, ""), set()
    try:
        with open(os.path.join(folder, "orders"), "rb") as file:
            orders: Orders = pickle.load(file)
    except FileNotFoundError:  # this process has outlived the command
        return

    def log(event: events.Event) -> None:
        if event not in logged:
            events.send(os.path.join(folder, "events"), event)
            logged.add(event)

    def note_export(kernel: object) -> None:
        name = kernels.origin_of(kernel)
        why = "the command passes it to export_kernel, which compiles outside the pack"
        is_miss = isinstance(orders.job, Checking)
        log(Missed(name, "", None, f"{name}: {why}") if is_miss else events.NotRecorded(name, why))

    if orders.pretend:
        from tilebuild.pretend.setup import install

        machine = install(orders.pretend)
        machine.on_read = lambda line, is_shape: log(events.ReadUnknown(line, is_shape))
        machine.on_refusal = lambda message: log(events.Notice(message))
    if isinstance(orders.job, Checking):
        _check(orders, orders.job, log)
    else:
        _record(orders, orders.job, log)
    after_import("cuda.tile.compilation", lambda: jit.on_each_export(note_export))


def _record(orders: Orders, job: Recording, log: Log) -> None:
    from tilebuild.record import finding, offers
    from tilebuild.record.recorder import Recorder

    recorder = cache(lambda: Recorder(log, job, orders.pretend))
    dispatch.listener = lambda event: (
        log(event) if isinstance(event, Chosen) and event.is_loaded else None
    )
    if job.last_build:
        packages.last_build.append(packages.open_at(job.last_build))
    loaded.install()
    after_import("cuda.tile", lambda: recorder().install())
    sweeping.guide = lambda space: finding.find(
        space, recorder().listing, log, orders.points, bool(job.last_build)
    )
    offers.add = lambda: offers.check(job, recorder().listing, log)


def _check(orders: Orders, job: Checking, log: Log) -> None:
    from tilebuild.record.gate import Gate

    if job.location:
        packages.locations[job.package] = job.location
    gate = Gate(log, job.package)
    hiding.install()
    after_import("cuda.tile", gate.activate)
    sweeping.guide = lambda space: gate.sweep(space, orders.points)
    if job.compares:
        from tilebuild.record.comparing.entry import Comparer

        (comparer := Comparer(log)).install()
        sweeping.guide = lambda space: comparer.sweep(space, gate.literals())
