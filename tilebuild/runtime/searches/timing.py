"""Times kernels on the GPU, without the host's time to launch them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from tilebuild.bundle.model import Timing
from tilebuild.cutile import hooks
from tilebuild.runtime import driver

# Queues a kernel, and calls its argument just before.
Launch = Callable[[Callable[[], None]], None]

_FEWEST, _MOST = 5, 50
_HOPELESS = 1.2  # times the best mean so far
_LONGEST_LEAD = 64


@dataclass
class Stopwatch:
    """The GPU fills some memory before each run, which also empties its L2 cache.

    If it has finished before the launch arrives, the wait would count as the kernel's time. Such a
    run is repeated with a longer lead, which is to say with more fills.
    """

    stream: int
    scratch: Any
    size: int
    start: Any
    end: Any
    lead: int = 2
    best: float = math.inf

    def in_turns(self, launches: Sequence[Launch], rounds: int) -> list[list[float]]:
        """The microseconds of each launch in each round, after one to warm up."""
        times: list[list[float]] = [[] for _ in launches]
        for launch in launches:
            self._queue(launch)
        for turn in range(rounds):
            for index in ((i + turn) % len(launches) for i in range(len(launches))):
                times[index].append(self._once(launches[index], None))
        return times

    def mean(self, launch: Launch, limit: float | None) -> Timing:
        """It repeats the launch until its time is known to 2% or half a microsecond, or until it
        has clearly lost to an earlier one. `limit` is the most seconds that one run may take."""
        self._queue(launch)
        driver.call("cuEventSynchronize", self.end)  # also waits for whatever the stream had before
        samples: list[float] = []
        while len(samples) < _MOST:
            samples.append(self._once(launch, limit))
            if len(samples) > 1 and min(samples) > _HOPELESS * self.best:
                break
            if len(samples) >= _FEWEST and _margin(samples) <= max(0.5, 0.02 * min(samples)):
                break
        self.best = min(self.best, mean := sum(samples) / len(samples))
        return Timing(mean, _margin(samples), len(samples))

    def _once(self, launch: Launch, limit: float | None) -> float:
        while True:
            self._queue(launch)
            is_late, queued = not driver.api().cuEventQuery(self.start)[0], time.monotonic()
            driver.call("cuEventSynchronize", self.end)
            if limit is not None and time.monotonic() - queued > limit:
                raise timeout(limit)
            if not is_late or self.lead == _LONGEST_LEAD:
                self.lead = max(2, self.lead - (not is_late))  # one hiccup should not slow the rest
                return 1000 * float(driver.call("cuEventElapsedTime", self.start, self.end))
            self.lead = min(2 * self.lead, _LONGEST_LEAD)

    def _queue(self, launch: Launch) -> None:
        def begin() -> None:
            for _ in range(self.lead):
                driver.call("cuMemsetD8Async", self.scratch, 0, self.size, self.stream)
            driver.call("cuEventRecord", self.start, self.stream)

        launch(begin)
        driver.call("cuEventRecord", self.end, self.stream)


@contextmanager
def stopwatch(device: int, stream: int, flush_l2: bool = True) -> Iterator[Stopwatch]:
    with driver.context(device, stream), ExitStack() as stack:
        start, end = driver.call("cuEventCreate", 0), driver.call("cuEventCreate", 0)
        stack.callback(driver.call, "cuEventDestroy", start)
        stack.callback(driver.call, "cuEventDestroy", end)
        size = driver.attribute(device, "L2_CACHE_SIZE") if flush_l2 else 1
        scratch = driver.call("cuMemAlloc", size)
        stack.callback(driver.call, "cuMemFree", scratch)
        yield Stopwatch(stream, scratch, size, start, end)


@contextmanager
def for_a_search(
    device: int, stream: int, flush_l2: bool
) -> Iterator[Callable[[Launch, float | None], Timing]]:
    """Gives `Stopwatch.mean`. In a graph capture nothing runs, so every time is zero."""
    with driver.context(device, stream):
        if driver.call("cuStreamIsCapturing", stream):
            yield lambda *_: Timing(0.0, 0.0, 0)
        else:
            with stopwatch(device, stream, flush_l2) as watch:
                yield watch.mean


def timeout(limit: float) -> Exception:
    """The error that cuda-tile's own search reports."""
    return hooks.timeout_error()(f"CUDA kernel launch exceeded timeout {limit} sec")


def _margin(samples: list[float]) -> float:
    """Half the 95% confidence interval of the mean."""
    mean = sum(samples) / len(samples)
    variance = sum((sample - mean) ** 2 for sample in samples) / (len(samples) - 1)
    return 1.96 * math.sqrt(variance / len(samples))
