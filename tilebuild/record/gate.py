"""Runs inside a process under `coverage` or `compare`: counts what the bundle served."""

import atexit
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

from tilebuild.errors import BundleError
from tilebuild.record.events import Counts, Event, Narrowed, Notice, Swept, Tally, miss_key
from tilebuild.record.finding import WHOLE, literals_of
from tilebuild.runtime import counts, dispatch, entry, packages
from tilebuild.runtime.outcomes import Chosen, Missed, RanJit
from tilebuild.sweeping.space import Point, Space

_MOST_NARROWED = 20


class Gate:
    def __init__(self, log: Callable[[Event], None], package: str) -> None:
        self._log, self._package = log, package
        self._misses, self._explained = Counter[object](), set[object]()
        self._stall, self._counted = (0.0, ""), Counts()
        self._is_asked_for = self._has_advised = False
        dispatch.listener = self._hear
        dispatch.Dispatcher.resolve = self._timed(dispatch.Dispatcher.resolve)  # type: ignore[method-assign]
        atexit.register(self.tally)
        os.register_at_fork(after_in_child=self._start_afresh)
        register = packages.register

        def note_and_register(package: str) -> None:
            if package == self._package and sys._getframe(2).f_globals["__name__"] != __name__:
                self._note_request()
            register(package)

        packages.register = note_and_register

    def activate(self) -> None:
        try:
            entry.activate(self._package)
        except BundleError as error:
            self._log(Missed(self._package, "", None, str(error)))

    def tally(self) -> None:
        now = _launches()
        new = Counts(*(a - b for a, b in zip(now, self._counted, strict=True)))
        if any(new):
            self._log(Tally(os.urandom(8), new, tuple(self._misses.items()), self._stall))
        self._counted = now
        self._misses.clear()

    def literals(self) -> set[int]:
        """Of the bundle's modules that are imported. A sweep looks for thresholds among them."""
        with suppress(BundleError):
            return literals_of({name.module for name in packages.require(self._package).kernels})
        return set()

    def sweep(self, space: Space, points: int) -> None:
        """All points, or the likely ones and random ones that `record` did not draw."""
        chosen: Iterable[Point] = space.whole()
        claim = f"all {space.size:,} points"
        if is_sample := space.size > WHOLE * points:
            drawn = [*islice(space.drawn(1), points)]
            chosen = [*dict.fromkeys([*space.likely(Random(1), self.literals()), *drawn])]
            claim = f"likely points, and {len(drawn):,} random ones that `record` did not draw"
        verdicts, firsts = [0, 0, 0], dict[object, Point]()
        space.status = lambda: f", {verdicts[2]:,} missed"
        try:
            for point in chosen:
                before = _launches()
                for miss in self._misses_at(space, point):
                    firsts[miss] = min(firsts.get(miss, point), point, key=sum)
                grown = [
                    i
                    for i, pair in enumerate(zip(before, _launches(), strict=True))
                    if pair[0] != pair[1]
                ]
                verdicts[max(grown, default=0)] += bool(grown)
        except BaseException:
            claim = f"stopped after {space.runs:,} points"
            raise
        finally:
            self.tally()
            self._log(
                Swept(f"{space.name}: {claim}", space.failure(), Counts(*verdicts), is_sample)
            )
        for index, (miss, point) in enumerate(firsts.items()):
            small = self._narrowed(space, miss, point) if index < _MOST_NARROWED else point
            self._log(Narrowed(miss, space.text(small)))
        # The launches that narrowed the misses are left out of the tally.
        self._counted = _launches()
        self._misses.clear()

    def _misses_at(self, space: Space, point: Point) -> list[object]:
        before = self._misses.copy()
        space.run(point)
        return [*(self._misses - before)]

    def _narrowed(self, space: Space, miss: object, point: Point) -> Point:
        def misses(position: int, index: int) -> bool:
            return miss in self._misses_at(
                space, (*point[:position], index, *point[position + 1 :])
            )

        for position, axis in enumerate(space.axes):
            lower = [index for index in axis.few() if index < point[position]]
            high = next((index for index in lower if misses(position, index)), point[position])
            low = max((index for index in lower if index < high), default=high)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if misses(position, middle) else (middle, high)
            point = *point[:position], high, *point[position + 1 :]
        return point

    def _hear(self, event: Chosen | Missed | RanJit) -> None:
        if isinstance(event, Chosen):
            self._advise(event)
            return self._log(event)
        key = miss_key(event)
        if isinstance(event, Missed) and key not in self._explained:
            self._explained.add(key)
            self._log(event)
        self._last = key
        self._misses[key] += isinstance(event, RanJit)

    def _timed(self, resolve: Any) -> Any:
        def timed(dispatcher: dispatch.Dispatcher, *args: Any) -> Any:
            start, raised = time.perf_counter(), counts.stats().misses
            try:
                choice = resolve(dispatcher, *args)
            finally:
                if counts.stats().misses > raised and hasattr(self, "_last"):
                    self._misses[self._last] += 1
            if choice[0]:  # wording a miss is no stall of a served launch
                self._stall = max(self._stall, (time.perf_counter() - start, dispatcher.name))
            return choice

        return timed

    def _note_request(self) -> None:
        if not self._is_asked_for and "cuda.tile" in sys.modules:
            from tilebuild.runtime.live import activation

            if late := activation.late_warning(self._package, entry.launch):
                self._log(Notice(f"without this gate, {late}"))
        self._is_asked_for = True

    def _advise(self, hit: Chosen) -> None:
        if self._is_asked_for or self._has_advised or hit.package != self._package:
            return
        self._has_advised = True
        own = (
            m for name, m in [*sys.modules.items()] if f"{name}.".startswith(f"{self._package}.")
        )
        launches_itself = any("tilebuild" in vars(module) for module in own)
        if not (launches_itself or packages.require(self._package).manifest.activates):
            self._log(
                Notice(
                    f"warning: the command uses {self._package} only because this gate activated "
                    "it. Put `activate = true` in tile.toml, or import it before the library."
                )
            )

    def _start_afresh(self) -> None:
        self._counted = Counts()
        self._misses.clear()


def _launches() -> Counts:
    now = counts.stats()
    return Counts(now.hits, now.slow, now.jit + now.misses)
