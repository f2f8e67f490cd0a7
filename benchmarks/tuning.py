"""What a tuning table costs to record, and how well it chooses on new shapes."""

import importlib
import json
import shutil
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tilebuild
from benchmarks import libraries, packs, ranges
from benchmarks.measure import Result, compare, gpu_time, interleave
from tilebuild.cutile import hooks

NAME = "gemm"


def measure(scratch: Path) -> Iterator[Result]:
    def seconds_to_record(copy: str, *options: str) -> float:
        root, start = shutil.copytree(ranges.pack_of(NAME), scratch / copy), time.perf_counter()
        ranges.run(root, "record", NAME, *options, words=["new"])
        return time.perf_counter() - start

    # --fresh does not use the last build.
    times = [seconds_to_record("built")], [seconds_to_record("jit", "--fresh")]
    yield compare("recording the searches of new shapes", "the JIT", "s", *times, 1 / 20)

    root = shutil.copytree(ranges.pack_of(NAME), scratch / "pack")
    ranges.run(root, "record", NAME)
    environment = packs.environment(packs.build(root), compiler=False)
    rows = json.loads(packs.output(packs.module(__name__), environment).splitlines()[-1])
    chosen, best, counts = zip(*rows, strict=True)
    worst = max(a / b for a, b, _ in rows)
    print(f"{len(rows)} searches of up to {max(counts)} candidates; worst {worst:.2f}")
    means = [statistics.geometric_mean(chosen)], [statistics.geometric_mean(best)]
    yield compare("the table's choice", "the best shipped", "us", *means, 1.1)


def _child() -> list[tuple[float, float, int]]:
    importlib.import_module(f"{NAME}_pack")
    (launch, search), rows = hooks.public(), []

    def checked(given: hooks.Search) -> Any:
        def run(config: Any) -> None:
            stream = importlib.import_module("torch").cuda.current_stream()
            call = given.grid_fn(config), given.kernel_for(config), given.args_fn(config)
            tilebuild.launch(stream, *call)

        result = search(given)
        timers = {id(x): gpu_time(partial(run, x.config)) for x in result.successes}
        times = {key: min(samples) for key, samples in interleave(timers, 5).items()}
        rows.append((times[id(result.best)], min(times.values()), len(times)))
        return result

    hooks.set_public(launch, checked)
    for step in libraries.new_steps(NAME):
        step()
    return rows


if __name__ == "__main__":
    print(json.dumps(_child()))
