"""Times a kernel on the GPU."""

import math
from collections.abc import Callable
from contextlib import ExitStack

from tilebuild.bundle.model import Timing
from tilebuild.runtime import driver

_WARM_UPS, _FEWEST, _MOST = 2, 5, 50


def measure(
    launch: Callable[[Callable[[], None]], None], device: int, stream: int, flush_l2: bool
) -> Timing:
    """Runs the kernel until its mean time is known to 2% or half a microsecond.

    `launch` calls its argument just before it queues the kernel.
    """
    call = driver.call
    with driver.context(device, stream), ExitStack() as stack:
        if call("cuStreamIsCapturing", stream):  # nothing runs, so nothing can be timed
            return Timing(0.0, 0.0, 0)
        start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
        stack.callback(call, "cuEventDestroy", start)
        stack.callback(call, "cuEventDestroy", end)
        size = driver.attribute(device, "L2_CACHE_SIZE") if flush_l2 else 1
        scratch = call("cuMemAlloc", size)
        stack.callback(call, "cuMemFree", scratch)

        def begin() -> None:
            # Twice, so that the GPU is still busy when the launch arrives.
            for _ in range(2):
                call("cuMemsetD8Async", scratch, 0, size, stream)
            call("cuEventRecord", start, stream)

        samples: list[float] = []
        for run in range(_WARM_UPS + _MOST):
            launch(begin)
            call("cuEventRecord", end, stream)
            call("cuEventSynchronize", end)
            if run >= _WARM_UPS:
                samples.append(1000 * call("cuEventElapsedTime", start, end))
            if len(samples) >= _FEWEST and _margin(samples) <= max(0.5, 0.02 * min(samples)):
                break
        return Timing(sum(samples) / len(samples), _margin(samples), len(samples))


def _margin(samples: list[float]) -> float:
    """Half the 95% confidence interval of the mean."""
    mean = sum(samples) / len(samples)
    variance = sum((sample - mean) ** 2 for sample in samples) / (len(samples) - 1)
    return 1.96 * math.sqrt(variance / len(samples))
