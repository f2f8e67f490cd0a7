"""Chooses the next variant to tune, so that a short run finds the largest gains."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilebuild.builder.improving.spills import HEAVY
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Variant
from tilebuild.spec.tuned import Result, TunedVariant
from tilebuild.tuning.samples import Sample, Spent
from tilebuild.tuning.workshop import Workshop
from tilebuild.watching.events import Event

_HOPED = 0.1  # the share of its time that a kernel is expected to gain, until it is measured


class Waiting(NamedTuple):
    kernel: KernelId  # its definition
    samples: Sequence[Sample]
    is_known: bool  # an earlier run tuned it
    spills: bool
    swept_us: float
    other_us: float


class Agenda:
    """Hints help some kernels in most of their variants, and others in none. So what a kernel's
    variants have gained so far is taken as the likely gain of its next one."""

    def __init__(self, waiting: Sequence[Waiting]) -> None:
        self.all, self._left, self._lock = waiting, dict(enumerate(waiting)), threading.Lock()
        self._taken, self._gained = Counter[KernelId](), defaultdict[KernelId, float](float)

    def take(self) -> Waiting:
        with self._lock:
            found = self._left.pop(max(self._left, key=lambda i: self._merit(self._left[i])))
            self._taken[found.kernel] += 1
            return found

    def report(self, kernel: KernelId, gain: float) -> None:
        with self._lock:
            self._gained[kernel] += gain

    def _merit(self, item: Waiting) -> tuple[float, ...]:
        """A sweep's sizes are not real traffic, so the time that they took only breaks ties."""
        gain = (_HOPED + self._gained[item.kernel]) / (1 + self._taken[item.kernel])
        gain *= 4 if item.spills else 1
        return not item.is_known, gain * item.other_us, gain, item.swept_us


def agenda_of(
    samples: Mapping[str, Sequence[Sample]],
    workshop: Workshop,
    events: Sequence[Event],
    earlier: Sequence[Result],
) -> Agenda:
    swept, other = defaultdict[str, float](float), defaultdict[str, float](float)
    for spent in (event for event in events if isinstance(event, Spent)):
        swept[spent.symbol] += spent.swept_us
        other[spent.symbol] += spent.other_us
    known = {(x.symbol, x.bytecode, x.compiler) for x in earlier if isinstance(x, TunedVariant)}

    def waiting(symbol: str, variant: Variant) -> Waiting:
        return Waiting(
            samples[symbol][0].kernel.definition,
            samples[symbol],
            (symbol, variant.bytecode, workshop.toolchain.version) in known,
            variant.resources.stack >= HEAVY,
            swept[symbol],
            other[symbol],
        )

    return Agenda([waiting(*pair) for pair in workshop.variants.items() if pair[0] in samples])
