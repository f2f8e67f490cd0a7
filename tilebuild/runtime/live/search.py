"""`ct.tune.exhaustive_search` over the candidates that were shipped."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from tilebuild.cutile import jit
from tilebuild.cutile import kernels as cutile
from tilebuild.errors import BundleError, NoVariantError
from tilebuild.runtime import _native, driver
from tilebuild.runtime.live import matching, timing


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
    from cuda.tile.tune import Measurement, TuningResult

    if not len(search_space):
        raise ValueError("the search space is empty")
    successes, failures, misses = [], [], []

    def measure(config: Any) -> Any:
        candidate = hinted(kernel, config, hints_fn)
        table, dispatcher, *_ = matching.bind(candidate)
        reading, handle = _native.read(table, stream, args_fn(config))
        call = dispatcher.decode(reading, candidate)
        arch = driver.device(call.device).arch
        if dispatcher.choose(call, arch) is None:
            misses.append((dispatcher, call, arch))
            raise NoVariantError("this candidate was not prebuilt")

        def launch(begin: Callable[[], None]) -> None:
            grid, args = grid_fn(config), args_fn(config)
            begin()
            _native.launch(stream, grid, candidate, args)

        with driver.context(call.device, handle):
            if driver.call("cuStreamIsCapturing", handle):  # nothing runs, so nothing can be timed
                return Measurement(config=config, mean_us=0.0, num_samples=0, error_margin_us=0.0)
        us = timing.sample(launch, call.device, handle, flush_l2)
        margin = timing.margin(us)
        return Measurement(
            config=config, mean_us=fmean(us), num_samples=len(us), error_margin_us=margin
        )

    for config in search_space:
        try:
            successes.append(measure(config))
        except BundleError:
            raise
        except Exception as error:
            failures.append((config, type(error), str(error)))

    if not successes and misses:
        dispatcher, call, arch = misses[0]
        dispatcher.miss(call, arch)  # raises, or warns that the JIT steps in
        options = {"single_run_timeout_sec": single_run_timeout_sec, "flush_l2": flush_l2}
        return jit.jit_search()(
            search_space, stream, grid_fn, kernel, args_fn, hints_fn, quiet=quiet, **options
        )
    if not successes:
        config, kind, text = failures[0]
        raise ValueError(f"every candidate of the search failed; {config}: {kind.__name__}: {text}")
    best = min(successes, key=lambda measurement: measurement.mean_us)
    result = TuningResult(best=best, successes=tuple(successes), failures=tuple(failures))
    if not quiet and len(successes) > 1:
        print(result)
    return result


def hinted(kernel: Any, config: Any, hints_fn: Callable[[Any], dict[str, Any]] | None) -> Any:
    """The kernel that a search runs for `config`."""
    base = kernel if cutile.is_kernel(kernel) else kernel(config)
    return base.replace_hints(**hints_fn(config)) if hints_fn else base
