"""Runs inside a watched process: logs events, and steps in once cuda-tile has been imported."""

import os
import pickle
from typing import NamedTuple

from tilebuild.cutile import jit, kernels
from tilebuild.errors import BundleError
from tilebuild.imports import after_import
from tilebuild.pretend.cards import Card
from tilebuild.record import (
    events,
    hiding,
    importable,  # noqa: F401 (it notes the path as it is at start-up)
    loaded,
)
from tilebuild.runtime import dispatch, entry, packages
from tilebuild.runtime.outcomes import Missed
from tilebuild.spec.observed import ObservedCall

VARIABLE = "_TILEBUILD_WATCH"  # names the folder that has the pipe and the orders


class Orders(NamedTuple):
    """What to do in each process. With a `package` it is coverage, and without one a recording."""

    package: str | None = None
    location: str | None = None  # of the package's bundle, if that is not the one to be found
    all_candidates: bool = False
    pretend: Card | None = None
    known: dict[str, list[ObservedCall]] | None = None  # real calls on that card's arch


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

    def record() -> None:
        from tilebuild.record.recorder import Recorder

        Recorder(log, orders.all_candidates, orders.known).install()

    def activate() -> None:
        try:
            entry.activate(orders.package or "")
        except BundleError as error:
            log(Missed(orders.package or "", "", None, str(error)))

    def note_export(kernel: object) -> None:
        name = kernels.origin_of(kernel)
        why = "the command passes it to export_kernel, which compiles outside the pack"
        log(
            Missed(name, "", None, f"{name}: {why}")
            if orders.package
            else events.NotRecorded(name, why)
        )

    dispatch.listener = log
    if orders.package and orders.location:
        packages.locations[orders.package] = orders.location
    if orders.package:
        hiding.install()
    else:
        loaded.install()
    if orders.pretend:
        from tilebuild.pretend.setup import install

        machine = install(orders.pretend)
        machine.on_read = lambda line, is_shape: log(events.ReadUnknown(line, is_shape))
        machine.on_refusal = lambda message: log(events.Notice(message))
    after_import("cuda.tile", activate if orders.package else record)
    after_import("cuda.tile.compilation", lambda: jit.on_each_export(note_export))
