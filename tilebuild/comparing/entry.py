"""Runs each new kind of launch under the JIT too, on copies, before it runs on the real arrays."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from random import Random
from statistics import median
from typing import Any

from tilebuild.bundle.model import Variant
from tilebuild.comparing import launches
from tilebuild.comparing.copies import Arguments, Copy
from tilebuild.comparing.events import BOTH_REFUSE, Compared
from tilebuild.comparing.verdicts import DIFFERENT, NOT_COMPARED, Image, judged
from tilebuild.cutile import hooks
from tilebuild.cutile import kernels as cutile
from tilebuild.cutile.model import Rejected, Signature, Target
from tilebuild.errors import DriverError, Error
from tilebuild.gate import hiding
from tilebuild.gate.observer import Gate
from tilebuild.runtime import _native, driver
from tilebuild.runtime.choice import Shipped
from tilebuild.runtime.explain import suggestions
from tilebuild.runtime.searches import timing
from tilebuild.spec.writer import row_lines
from tilebuild.sweeping import runs
from tilebuild.sweeping.favourites import favourites
from tilebuild.sweeping.space import Space
from tilebuild.watching.events import Log
from tilebuild.watching.installed import installed_by_name
from tilebuild.watching.sweeps import watched_sweep

_MOST_BYTES = 4 << 30  # of one launch's arrays, which are also held several times on the host
_POINTS = 64
_ROUNDS = 15
_NEW = "a new variant"

Launch = Callable[..., None]


class Comparer(Gate):
    def __init__(self, log: Log, package: str) -> None:
        super().__init__(log, package)
        self._lock = threading.Lock()
        self._seen: set[object] = set()
        self._count = 0

    def sweep(self, space: Space) -> None:
        """A spread, the likely points, and random ones for as long as they reach new variants. Each
        variant is compared only where it is first reached."""
        space.status = lambda: f", {self._count:,} launches compared"
        with watched_sweep(space, self.log, must_launch=True) as sweep:
            run, calm = sweep.runs.run, 0
            first = dict.fromkeys(space.spread(_POINTS))
            for point in first:
                run(point)
            literals, rng = sweep.runs.literals, Random(0)
            for point in *space.likely(rng, literals.numbers), *favourites(space, literals, rng):
                first[point] = None if point in first else run(point)
            others = space.whole() if space.size <= 4 * _POINTS else space.drawn(0)
            for point in sweep.runs.sample((p for p in others if p not in first), _POINTS):
                found = run(point)
                if (calm := 0 if (None, _NEW) in found else calm + bool(found)) == _POINTS:
                    break
            sweep.claim = f"{space.runs:,} points"

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        with self._lock:
            self._compare_if_new(stream, grid, kernel, args)
        super().launch(stream, grid, kernel, args, **options)

    def search(self, given: hooks.Search, run: Callable[..., Any]) -> Any:
        """Compares each candidate, since any of them may win on a user's machine.

        That is done before the search, which leaves the answer in its outputs. With a time limit
        some candidates may hang, so the search runs first, and only its successes are compared.
        """
        if given.options.get("single_run_timeout_sec") is None:
            self._compare_candidates(given, given.space)
            return run(given)
        result = run(given)
        self._compare_candidates(given, [measured.config for measured in result.successes])
        return result

    def _compare_candidates(self, given: hooks.Search, configs: Sequence[Any]) -> None:
        for config in configs:
            with self._lock, suppress(Exception):  # the search drops a candidate that fails
                launch = given.grid_fn(config), given.kernel_for(config), given.args_fn(config)
                self._compare_if_new(given.stream, *launch)

    def _compare_if_new(self, stream: Any, grid: Any, kernel: Any, args: Any) -> None:
        if not (read := launches.read(stream, grid, kernel, args)):
            return
        dispatcher, _, call, handle = read
        arch = driver.device(call.device).arch
        if not (all(grid) and (best := dispatcher.best(call, arch))):
            return
        (source, variant), row = best, suggestions.recorded_row(dispatcher, call, arch)
        text = "  ".join(row_lines(row))
        with driver.context(call.device, handle):
            is_capturing = bool(driver.call("cuStreamIsCapturing", handle))
            key = variant.symbol, text, is_capturing
            if key in self._seen or runs.is_running() and variant.symbol in self._seen:
                return
            self._seen.add(key)
            live = kernel if cutile.is_kernel(kernel) else _live_kernel(source, variant)
            arguments, ratio = Arguments(dispatcher.names, call.args, args, handle), None
            if is_capturing:
                verdict, detail = NOT_COMPARED, "the stream was capturing a graph"
            elif live is None:
                verdict, detail = NOT_COMPARED, "its source cannot be found by its name"
            elif sum(region.size for region in arguments.regions) > _MOST_BYTES:
                verdict, detail = NOT_COMPARED, "its arrays are too large to copy"
            else:
                target = Target(arch, source.bundle.manifest.toolchain["bytecode"])
                may_round = partial(_may_round, live, variant, target)
                ours, jits = (
                    partial(_native.launch_unobserved, handle, grid, kernel),
                    partial(_jit, handle, grid, live),
                )
                verdict, detail, ratio = _compared(arguments, ours, jits, may_round, call.device)
        self._count += 1
        if verdict != NOT_COMPARED:  # otherwise the variant's next kind of call is tried too
            self._seen.add(variant.symbol)
            runs.note(None, "", _NEW)
        found = verdict, f"{text}, on the grid {grid}", detail, ratio
        self.log(Compared(source.entry.name, variant.symbol, *found, os.urandom(8)))


def _compared(
    arguments: Arguments, ours: Launch, jits: Launch, may_round: Callable[[], bool], device: int
) -> tuple[str, str, float | None]:
    """The verdict, its details, and our kernel's time over the JIT's."""

    def run(launch: Launch | None, start: Image | None = None) -> Image:
        copy.upload(start) if start else copy.refresh()
        if launch:
            launch(copy.args)
        return copy.download()

    def queue(launch: Launch, begin: Callable[[], None]) -> None:
        copy.refresh()  # a kernel may count on its flags being as they were
        begin()
        launch(copy.args)

    with ExitStack() as stack:
        try:
            copy = Copy(arguments, stack, device)
            copy.refresh()
        except DriverError as error:
            return NOT_COMPARED, f"its arrays cannot be copied: {error}", None
        try:
            expected = run(jits)
        except DriverError:
            raise
        except Exception as error:
            if "timeout" in type(error).__name__.lower():
                return NOT_COMPARED, f"the JIT ran out of time: {error}", None
            try:
                run(ours)
            except ValueError:
                return NOT_COMPARED, f"{BOTH_REFUSE}: {error}", None
            return DIFFERENT, f"the JIT refuses the call: {error}", None
        again = partial(run, None), partial(run, jits), may_round
        verdict, detail = judged(arguments.arrays, run(ours), expected, *again)
        # In turns, since the GPU has idled while the host compared, and may have slowed its clock.
        with timing.stopwatch(device, arguments.stream) as watch:
            mine, theirs = watch.in_turns([partial(queue, ours), partial(queue, jits)], _ROUNDS)
        return verdict, detail, median(mine) / median(theirs)


def _jit(stream: int, grid: Any, kernel: Any, args: Any) -> None:
    with hiding.showing():
        hooks.jit().launch(stream, grid, kernel, args)


def _live_kernel(source: Shipped, variant: Variant) -> Any:
    try:
        found = installed_by_name(source.entry.name)
    except (Error, ImportError):
        return None
    return found.replace_hints(
        **{**dict.fromkeys({*source.entry.hint_names} - {"opt_level"}), **dict(variant.hints)}
    )


def _may_round(kernel: Any, variant: Variant, target: Target) -> bool:
    """Only the order of a sum may differ from the JIT's."""
    from tilebuild.cutile.lowering import use_of

    with suppress(Rejected):
        use = use_of(kernel, Signature("use", variant.params, lifting=variant.lifting), target)
        return use.float_sums or use.atomics
    return True
