"""Times the candidates of a search on the GPU."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tilebuild.bundle.model import Timing
from tilebuild.cutile import hooks
from tilebuild.runtime import driver

# Queues a kernel, and calls its argument just before.
Launch = Callable[[Callable[[], None]], None]

_WARM_UPS, _FEWEST, _MOST = 1, 5, 50
_HOPELESS = 1.2  # times the best mean so far


@contextmanager
def stopwatch(
    device: int, stream: int, flush_l2: bool
) -> Iterator[Callable[[Launch, float | None], Timing]]:
    """Gives a function that times a launch, given the most seconds that one run may take.

    It repeats the launch until the mean time is known to 2% or half a microsecond, or until the
    launch has clearly lost to an earlier one.
    """
    call = driver.call
    with driver.context(device, stream), ExitStack() as stack:
        if call("cuStreamIsCapturing", stream):  # nothing runs, so nothing can be timed
            yield lambda *_: Timing(0.0, 0.0, 0)
            return
        start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
        stack.callback(call, "cuEventDestroy", start)
        stack.callback(call, "cuEventDestroy", end)
        size = driver.attribute(device, "L2_CACHE_SIZE") if flush_l2 else 1
        scratch, best = call("cuMemAlloc", size), math.inf
        stack.callback(call, "cuMemFree", scratch)

        def begin() -> None:
            # Twice, so that the GPU is still busy when the launch arrives.
            for _ in range(2):
                call("cuMemsetD8Async", scratch, 0, size, stream)
            call("cuEventRecord", start, stream)

        def measure(launch: Launch, limit: float | None) -> Timing:
            nonlocal best
            samples: list[float] = []
            for run in range(_WARM_UPS + _MOST):
                launch(begin)
                call("cuEventRecord", end, stream)
                queued = time.monotonic()
                call("cuEventSynchronize", end)
                # The first run also waits for whatever the stream had before it.
                if limit is not None and run and time.monotonic() - queued > limit:
                    raise timeout(limit)
                if run >= _WARM_UPS:
                    samples.append(1000 * call("cuEventElapsedTime", start, end))
                if len(samples) > 1 and min(samples) > _HOPELESS * best:
                    break
                if len(samples) >= _FEWEST and _margin(samples) <= max(0.5, 0.02 * min(samples)):
                    break
            best = min(best, mean := sum(samples) / len(samples))
            return Timing(mean, _margin(samples), len(samples))

        yield measure


def timeout(limit: float) -> Exception:
    """The error that cuda-tile's own search reports."""
    return hooks.timeout_error()(f"CUDA kernel launch exceeded timeout {limit} sec")


def _margin(samples: list[float]) -> float:
    """Half the 95% confidence interval of the mean."""
    mean = sum(samples) / len(samples)
    variance = sum((sample - mean) ** 2 for sample in samples) / (len(samples) - 1)
    return 1.96 * math.sqrt(variance / len(samples))
