"""What `tune` does inside each process of its command."""

import os
import pickle
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilebuild.bundle.constants import Constant
from tilebuild.bundle.facts import ArrayFacts, Call
from tilebuild.bundle.hints import hints_for
from tilebuild.bundle.model import Variant, leaves
from tilebuild.comparing import launches
from tilebuild.comparing.copies import Arguments
from tilebuild.comparing.floats import FORMATS
from tilebuild.cutile import jit
from tilebuild.cutile.hooks import Search
from tilebuild.imports import after_import
from tilebuild.record.searches import tuned_parameters
from tilebuild.runtime import driver, entry, observer, packages
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.live import naming
from tilebuild.runtime.searches import tuning
from tilebuild.spec.observed import observe
from tilebuild.spec.tuned import Entrant, Kept
from tilebuild.sweeping import entry as sweeping
from tilebuild.sweeping import runs
from tilebuild.tuning.bands import bands_of
from tilebuild.tuning.roaming import roam
from tilebuild.tuning.samples import Memory, Raced, Sample, Saved, Snapshot, Spent
from tilebuild.watching.events import Log, Notice
from tilebuild.watching.orders import Orders
from tilebuild.watching.sharing import at_end

# Of larger floating-point arrays only the start is kept. The odd part keeps rows from repeating.
_KEPT_BYTES = 2**16 + 208
_LARGE, _TOO_LARGE = 2**27, 2**32  # bytes; a larger launch teaches no more, and takes longer


@dataclass(frozen=True)
class Sampling:
    package: str
    location: str
    folder: str  # for the samples
    deadline: float  # of all sweeps, by the monotonic clock

    def environment(self, scratch: str) -> dict[str, str]:
        return {"TILEBUILD_BACKGROUND": "0"}

    def start(self, orders: Orders, log: Log) -> None:
        packages.locations[self.package] = self.location
        observer.attach(Sampler(log, self.folder))
        after_import("cuda.tile", self._activate)
        sweeping.guide = lambda space: roam(space, log, orders.points, self.deadline)

    def _activate(self) -> None:
        entry.activate(self.package, scoped=True)
        jit.on_each_new_kernel(naming.note_origin)  # a factory's kernel is made again by its name


class Sampler(observer.Observer):
    """Keeps the smallest and the largest launch of each variant, in each class and band."""

    def __init__(self, log: Log, folder: str) -> None:
        self._log, self._folder, self._lock = log, folder, threading.Lock()
        self._slots: dict[object, tuple[float, str]] = {}
        self._spent = Counter[tuple[str, bool]]()
        at_end(self._report)

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        with self._lock, ExitStack() as stack:
            self._before(stream, grid, kernel, args, stack)
            super().launch(stream, grid, kernel, args, **options)

    def _before(self, stream: Any, grid: Any, kernel: Any, args: Any, stack: ExitStack) -> None:
        if not (read := launches.read(stream, grid, kernel, args)):
            return
        dispatcher, reading, call, handle = read
        arch = driver.device(call.device).arch
        # With no grid, the choice is that of a build which was never tuned.
        if not (call.grid and (best := dispatcher.choose(call._replace(grid=0), arch))):
            return
        stack.enter_context(driver.context(call.device, handle))
        if driver.call("cuStreamIsCapturing", handle):
            return
        if any(isinstance(x, ArrayFacts) and x.is_list for x in leaves(call.args)):
            return self._log(Notice(f"{dispatcher.name} is not tuned, since it takes a list"))
        values, bands = tuple(memoryview(reading[1]).cast("q")), (*bands_of(best[1], call),)
        arguments = Arguments(dispatcher.names, call.args, args, handle)
        self._keep(*best, call, values, arguments, grid, bands)
        driver.load_function(best[0].bundle, best[1])
        self._time((best[1].symbol, runs.is_running()), handle, stack)
        runs.note(dispatcher.name, dispatcher.name.module, (best[1].symbol, call.grid, bands))

    def _keep(
        self,
        source: Shipped,
        variant: Variant,
        call: Call,
        values: tuple[int, ...],
        arguments: Arguments,
        grid: tuple[int, ...],
        bands: Kept,
    ) -> None:
        size, is_swept = sum(x.end - x.start for x in arguments.regions) + 1, runs.is_running()
        merits = {"small": 1 / size, "large": min(size, _LARGE**2 / size)}
        for end, merit in merits.items() if size < _TOO_LARGE else ():
            slot = variant.symbol, call.grid, bands, is_swept, end
            old, file = self._slots.get(slot, (0, ""))
            if merit < 2 * old:
                continue
            new = os.path.join(self._folder, os.urandom(8).hex())
            bare = call._replace(kernel=None, classes=frozenset(), consulted={})
            arch = driver.device(call.device).arch
            named = source.entry.name, variant.symbol, arch
            sample = Sample(*named, bare, values, grid, size, is_swept, new, bands)
            Path(new).write_bytes(pickle.dumps(_contents(arguments)))
            Path(f"{new}.sample").write_bytes(pickle.dumps(sample))
            self._slots[slot] = merit, new
            self._log(Saved(new))
            for name in (f"{file}.sample", file) if file else ():
                Path(name).unlink(missing_ok=True)

    def _time(self, key: tuple[str, bool], stream: int, stack: ExitStack) -> None:
        """From now until the stack closes. It is rough, and only orders the work."""
        start, end = (driver.call("cuEventCreate", 0) for _ in range(2))

        def stop() -> None:
            driver.call("cuEventRecord", end, stream)
            driver.call("cuEventSynchronize", end)
            self._spent[key] += 1000 * driver.call("cuEventElapsedTime", start, end)
            for event in start, end:
                driver.call("cuEventDestroy", event)

        driver.call("cuEventRecord", start, stream)
        stack.callback(stop)

    def _report(self) -> None:
        for symbol in {symbol for symbol, _ in self._spent}:
            times = self._spent[symbol, True], self._spent[symbol, False]
            self._log(Spent(symbol, *times, os.urandom(8)))
        self._spent.clear()

    def search(self, given: Search, run: Callable[..., Any]) -> Any:
        if not (result := run(given, times_anew=True)):
            return run(given)
        found = []
        for measured in sorted(result.successes, key=lambda measured: measured.mean_us):
            dispatcher = entry.binding_of(kernel := given.kernel_for(measured.config))[1]
            call = dispatcher.read(given.stream, kernel, given.args_fn(measured.config))
            found.append((measured, call, dispatcher))
        _, call, best = found[0]
        arch = driver.device(call.device).arch
        search = tuning.timed_search(arch, best.names, [(m, own) for m, own, _ in found])
        if search and (taken := best.best(call, arch)):
            alike = [run for run in found if run[2].name.definition == best.name.definition]
            entrants = _entrants(alike, arch)
            self._log(Raced(best.name.definition, taken[0].listing.fingerprint, search, entrants))
        return result


def _entrants(found: Sequence[tuple[Any, Call, Dispatcher]], arch: str) -> tuple[Entrant, ...]:
    calls = [(m.config, observe(call, kernel.parameters, {})) for m, call, kernel in found]
    tuned = tuned_parameters(calls)
    return tuple(
        Entrant(
            kernel.name.arguments,
            tuple((n, x) for n, x in call.params if n in tuned and isinstance(x, Constant)),
            hints_for(arch, kernel.hints),
        )
        for (_, call), (*_, kernel) in zip(calls, found, strict=True)
    )


def _contents(arguments: Arguments) -> Snapshot:
    driver.call("cuStreamSynchronize", arguments.stream)
    regions = []
    for index, region in enumerate(arguments.regions):
        # Integers may be indices, so they are all kept.
        are_floats = all(x.dtype in FORMATS for x in arguments.arrays if x.region == index)
        length = region.end - region.start
        data = np.empty(min(length, _KEPT_BYTES) if are_floats else length, "u1")
        driver.call("cuMemcpyDtoH", data, region.start, data.size)
        regions.append(Memory(region.size, region.lead, length, data.tobytes()))
    return Snapshot(regions, [array for _, array in arguments.originals])
