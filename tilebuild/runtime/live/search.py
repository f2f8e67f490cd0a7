"""`ct.tune.exhaustive_search` over the candidates that were shipped."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from tilebuild.cutile import jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import NoVariantError
from tilebuild.runtime import _native, driver
from tilebuild.runtime.live import matching

_WARM_UPS, _FEWEST, _MOST = 2, 5, 50


class _Candidate:
    """Has the attributes of a `ct.tune.Measurement`, and is timed when one is first read."""

    def __init__(
        self, config: Any, launch: Callable[[Callable[[], None]], None], timer: "_Timer"
    ) -> None:
        self.config, self._launch, self._timer = config, launch, timer

    @cached_property
    def _samples(self) -> list[float]:
        return self._timer.sample(self._launch)

    @property
    def mean_us(self) -> float:
        return sum(self._samples) / len(self._samples)

    @property
    def num_samples(self) -> int:
        return len(self._samples)

    @property
    def error_margin_us(self) -> float:
        return _margin(self._samples)


class _Timer:
    def __init__(self, device: int, stream: int, flush_l2: bool) -> None:
        self._device, self._stream, self._flush_l2 = device, stream, flush_l2

    def sample(self, launch: Callable[[Callable[[], None]], None]) -> list[float]:
        """Microseconds a run, until their mean is known to 2% or half a microsecond."""
        call, stream = driver.call, self._stream
        with driver.context(self._device, stream), ExitStack() as stack:
            start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
            stack.callback(call, "cuEventDestroy", start)
            stack.callback(call, "cuEventDestroy", end)
            size = driver.attribute(self._device, "L2_CACHE_SIZE") if self._flush_l2 else 1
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
            return samples


def exhaustive_search(
    search_space: Sequence[Any],
    stream: Any,
    grid_fn: Callable[[Any], tuple[int, ...]],
    kernel: Any,
    args_fn: Callable[[Any], tuple[Any, ...]],
    hints_fn: Callable[[Any], dict[str, Any]] | None = None,
    *,
    quiet: bool = False,
    single_run_timeout_sec: float | None = None,
    flush_l2: bool = True,
) -> Any:
    """The best shipped candidate. With none shipped, cuda-tile's own search, where it may run."""
    from cuda.tile.tune import TuningResult

    if not len(search_space):
        raise ValueError("the search space is empty")
    failures: list[tuple[Any, type[Exception], str]] = []
    shipped, first_miss = [], None
    for config in search_space:
        candidate = hinted(kernel, config, hints_fn)
        try:
            table, dispatcher, *_ = matching.bind(candidate)
            reading, handle = _native.read(table, stream, args_fn(config))
            call = dispatcher.decode(reading)
        except (TypeError, ValueError, OverflowError) as error:
            failures.append((config, type(error), str(error)))
            continue
        arch = driver.device(call.device).arch
        if dispatcher.choose(call, arch) is None:
            failures.append((config, NoVariantError, "this candidate was not prebuilt"))
            first_miss = first_miss or (dispatcher, call, arch)
            continue

        def launch(begin: Callable[[], None], config: Any = config, made: Any = candidate) -> None:
            grid, args = grid_fn(config), args_fn(config)
            begin()
            _native.launch(stream, grid, made, args)

        shipped.append(_Candidate(config, launch, _Timer(call.device, handle, flush_l2)))

    if not shipped:
        if first_miss:
            dispatcher, call, arch = first_miss
            dispatcher.miss(call, arch)  # raises, or warns that the JIT steps in
        options = {"single_run_timeout_sec": single_run_timeout_sec, "flush_l2": flush_l2}
        return jit.jit_search()(
            search_space, stream, grid_fn, kernel, args_fn, hints_fn, quiet=quiet, **options
        )
    best = shipped[0] if len(shipped) == 1 else min(shipped, key=lambda c: c.mean_us)
    result = TuningResult(best=best, successes=tuple(shipped), failures=tuple(failures))
    if not quiet and len(shipped) > 1:
        print(result)
    return result


def hinted(kernel: Any, config: Any, hints_fn: Callable[[Any], dict[str, Any]] | None) -> Any:
    """The kernel that a search runs for `config`."""
    base = kernel if cutile.is_kernel(kernel) else kernel(config)
    return base.replace_hints(**hints_fn(config)) if hints_fn else base


def _margin(samples: list[float]) -> float:
    """Half the 95% confidence interval of the mean."""
    mean = sum(samples) / len(samples)
    variance = sum((sample - mean) ** 2 for sample in samples) / (len(samples) - 1)
    return 1.96 * math.sqrt(variance / len(samples))
