"""cuda-tile's launch and search, with no compiler and no GPU."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tilebuild.bundle.model import Param, Timing
from tilebuild.cutile import hooks, jit
from tilebuild.cutile import kernels as cutile
from tilebuild.imports import after_import
from tilebuild.pretend.machine import Machine
from tilebuild.runtime import _native
from tilebuild.runtime.dispatch import Dispatcher
from tilebuild.runtime.explain.misses import malformed_call
from tilebuild.runtime.searches.search import check_grid
from tilebuild.spec.observed import spec_of
from tilebuild.spec.rungs import SEEN, on_rung

_readers: WeakKeyDictionary[Any, tuple[Dispatcher, set[bytes]]] = WeakKeyDictionary()


def install(machine: Machine) -> None:
    hooks.set_jit(hooks.Hooks(launch, search))
    jit.pretend_compiler(lambda: machine.card.capability)
    after_import("cuda.tile.compilation", lambda: jit.pretend_reading(_as_the_jit_reads))
    after_import("cuda.tile.jax", _stand_in_for_jax)


def _stand_in_for_jax() -> None:
    from tilebuild.cutile import jax_lowering

    jax_lowering.stand_in()


def launch(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
    """Refuses the calls that the JIT would refuse before it compiles."""
    if not cutile.is_kernel(kernel):
        raise TypeError(f"expected a @ct.kernel, not {kernel!r}")
    reader, taken = _reader_of(kernel)
    reading, _ = _native.read(reader.table, stream, args)
    if reading[0] not in taken:  # its key
        if error := malformed_call(reader, reader.decode(reading, kernel)):
            raise error
        taken.add(reading[0])


def _reader_of(kernel: Any) -> tuple[Dispatcher, set[bytes]]:
    if (function := cutile.function_of(kernel)) not in _readers:
        reader = Dispatcher(cutile.origin_of(kernel), cutile.parameters_of(kernel), [], {})
        _readers[function] = reader, set()
    return _readers[function]


def _as_the_jit_reads(kernel: Any, args: tuple[Any, ...]) -> Sequence[Param]:
    reader, _ = _reader_of(kernel)
    call = reader.read(0, kernel, args)
    return on_rung([*map(spec_of, call.args, reader.parameters.values())], SEEN)


def search(given: hooks.Search) -> Any:
    """Nothing can be timed, so every candidate takes the same time, from no samples."""
    timings, failures = [], []
    for config in given.space:
        grid, candidate = given.grid_fn(config), given.kernel_for(config)
        try:
            check_grid(grid, 0)
            launch(given.stream, grid, candidate, given.args_fn(config))
        except Exception as error:
            failures.append((config, type(error), str(error)))
        else:
            timings.append((config, Timing(mean_us=1.0, error_margin_us=0.0, num_samples=0)))
    return given.result(timings, failures)
