"""The evidence for `optimize`: real kernels under the JIT, with and without more worker warps.

A third of the kernels, chosen by a hash of their names, are held back from the choice of the rule.
"""

import fcntl
import inspect
import json
import os
import statistics
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.subjects import libraries, operators
from tilebuild.builder.compile.cubin import resources_in
from tilebuild.builder.improving.spills import HEAVY, is_mended, with_more_warps
from tilebuild.bundle.model import Timing
from tilebuild.cutile import hooks, kernels
from tilebuild.runtime.searches.timing import stopwatch

PROCESSES = len(os.sched_getaffinity(0))


class Trial(NamedTuple):
    kernel: str
    constants: str
    spill: int
    spill_after: int
    ratio: float

    @property
    def is_held_back(self) -> bool:
        return zlib.crc32(self.kernel.encode()) % 3 == 0


def measure(scratch: Path) -> Iterator[Result]:
    def share(index: int) -> str:
        environment = packs.environment(CUDA_TILE_COMPILER_TIMEOUT_SEC=40)
        return packs.output(packs.module(__name__, scratch / "turn", index), environment)

    with ThreadPoolExecutor(PROCESSES) as pool:
        lines = "".join(pool.map(share, range(PROCESSES))).splitlines()
    rows = [Trial(*json.loads(line)) for line in lines if line.startswith('["')]
    print(*sorted((row for row in rows if row.spill), key=lambda row: row.spill), sep="\n")
    yield figure("launches", len(rows), "")
    yield figure("kernels", len({row.kernel for row in rows}), "")
    cured = [row for row in rows if row.spill and not row.spill_after]
    if light := [row.ratio for row in cured if row.spill < HEAVY]:
        yield figure(f"the worst of {len(light)} lighter spills that go", max(light), "")
    for name, is_held_back in ("the rest", False), ("held back", True):
        own = [row for row in rows if row.is_held_back == is_held_back]
        if ratios := [row.ratio for row in own if is_mended(row.spill, row.spill_after)]:
            yield figure(f"{name}: the worst of {len(ratios)} changed", max(ratios), "", 1.03)


class Study:
    """It times each new launch, and each candidate of a search, while no other process does."""

    def __init__(self, turn: str) -> None:
        self._turn, self._seen, self._jit = turn, set[object](), hooks.jit()

    def launch(self, stream: Any, grid: Any, kernel: Any, args: Any, **options: Any) -> None:
        if (key := (kernels.function_of(kernel), _constants(kernel, args))) not in self._seen:
            self._seen.add(key)
            self._timed(grid, kernel, args)
        self._jit.launch(stream, grid, kernel, args, **options)

    def search(self, given: hooks.Search) -> Any:
        timings = []
        for config in given.space:
            kernel, args = given.kernel_for(config), given.args_fn(config)
            self._seen.add((kernels.function_of(kernel), _constants(kernel, args)))
            try:
                timings.append((config, self._timed(given.grid_fn(config), kernel, args)))
            except Exception as error:
                print(f"{config}: {error}", file=sys.stderr)
        return given.result(timings, [])

    def _timed(self, grid: Any, kernel: Any, args: Any) -> Any:
        function, hints = kernels.function_of(kernel), dict(kernels.hints_of(kernel))
        spill, run = self._compiled(grid, kernel.replace_hints(), args)
        wider = with_more_warps(tuple((name, 0) for name in hints if hints[name] is not None))
        if not wider or "atomic" in inspect.getsource(function):
            return self._in_turn([run])[0]
        more = kernel.replace_hints(**{name: x for name, x in wider if x})
        after, other = self._compiled(grid, more, args)
        own, its = self._in_turn([run, other])
        name = f"{function.__module__}:{function.__name__}"
        row = Trial(name, _constants(kernel, args), spill, after, its.mean_us / own.mean_us)
        print(json.dumps(row), flush=True)
        return own

    def _compiled(self, grid: Any, kernel: Any, args: Any) -> tuple[int, Callable[[], None]]:
        made, compile = list[Any](), kernel._compile

        def noted(*given: Any) -> Any:
            made.append(compile(*given))
            return made[0]

        kernel._compile = noted
        (run := partial(self._jit.launch, 0, grid, kernel, args))()
        return resources_in(made[0][0])[made[0][1]].stack, run

    def _in_turn(self, runs: list[Callable[[], None]]) -> list[Any]:
        def queue(run: Callable[[], None], begin: Callable[[], None]) -> None:
            begin()
            run()

        with open(self._turn, "w") as lock, stopwatch(0, 0) as watch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            times = watch.in_turns([partial(queue, run) for run in runs], 15)
        return [Timing(statistics.median(own), 0.0, len(own)) for own in times]


def _constants(kernel: Any, args: Any) -> str:
    notes = zip(kernels.parameters_of(kernel).values(), args, strict=True)
    hints = {name: x for name, x in kernels.hints_of(kernel).items() if isinstance(x, int)}
    return f"{[arg for note, arg in notes if note.constant]} {hints}"


def _steps() -> Iterator[operators.Step]:
    for width, hidden in (128, 4096), (64, 16384), (256, 32768):
        yield from operators.tilegym_steps(width, hidden)
    for model in "Llama 3 8B", "Llama 3 70B", "Llama 3.1 405B":
        yield from operators.liger_steps(model, 2048)
    yield from operators.tilegym_elementwise_steps(4096)


if __name__ == "__main__":
    libraries.lift_compiler_timeouts()
    study = Study(sys.argv[1])
    hooks.set_public(study.launch, study.search)
    for number, step in enumerate(_steps()):
        try:
            _ = number % PROCESSES == int(sys.argv[2]) and step()
        except Exception as error:  # a library does not take every size
            print(f"step {number}: {error}", file=sys.stderr)
