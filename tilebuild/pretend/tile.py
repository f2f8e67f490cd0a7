"""cuda-tile's launch and search, with no compiler and no GPU."""

from collections.abc import Callable, Sequence
from typing import Any

from tilebuild.cutile import jit
from tilebuild.cutile import kernels as cutile
from tilebuild.imports import after_import
from tilebuild.pretend.machine import Machine
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.explain.misses import malformed_call
from tilebuild.runtime.live.search import hinted


def install(machine: Machine) -> None:
    jit.stand_in(launch, exhaustive_search, lambda: machine.card.capability)
    after_import("cuda.tile.jax", _stand_in_for_jax)


def _stand_in_for_jax() -> None:
    from tilebuild.cutile import jax_lowering

    jax_lowering.stand_in()


def launch(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
    """Refuses the calls that the JIT would refuse before it compiles."""
    if not cutile.is_kernel(kernel):
        raise TypeError(f"expected a @ct.kernel, not {kernel!r}")
    reader = Dispatcher(cutile.origin_of(kernel), cutile.parameters_of(kernel), [], {})
    if error := malformed_call(reader, reader.read(stream, kernel, args)):
        raise error


def exhaustive_search(
    search_space: Sequence[Any],
    stream: Any,
    grid_fn: Callable[[Any], tuple[int, ...]],
    kernel: Any,
    args_fn: Callable[[Any], tuple[Any, ...]],
    hints_fn: Callable[[Any], dict[str, Any]] | None = None,
    **options: Any,
) -> Any:
    """Nothing can be timed, so every candidate takes the same time, from no samples."""
    from cuda.tile.tune import Measurement, TuningResult

    successes, failures = [], []
    for config in search_space:
        grid, candidate = grid_fn(config), hinted(kernel, config, hints_fn)
        try:
            launch(stream, grid, candidate, args_fn(config))
        except Exception as error:
            failures.append((config, type(error), str(error)))
        else:
            times = {"mean_us": 1.0, "num_samples": 0, "error_margin_us": 0.0}
            successes.append(Measurement(config=config, **times))
    if not successes:
        why = "".join(f"; {config}: {kind.__name__}: {text}" for config, kind, text in failures[:1])
        raise ValueError(f"the search has no valid candidate{why}")
    return TuningResult(best=successes[0], successes=tuple(successes), failures=tuple(failures))
