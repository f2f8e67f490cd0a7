"""A tuning table's choice on new shapes, beside the best shipped candidate."""

import importlib
import json
import statistics
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import packs, traffic_packs, workloads
from benchmarks.measure import Result, compare

SEARCHING = ("llama", "flashinfer")
RECORDED, NEW = 8, 30


def measure(scratch: Path) -> Iterator[Result]:
    gpu = threading.Lock()  # two processes on one GPU would spoil each other's timings

    def rows_of(name: str) -> Any:
        with gpu:
            traffic_packs.record(scratch / name, name, count=RECORDED)
        # The rest of the sweep, which keeps those winners.
        traffic_packs.record(scratch / name, name, "--pretend", "H100")
        env = packs.environment(packs.build(scratch / name), compiler=False)
        with gpu:
            return json.loads(packs.output(packs.module(__name__, name), env).splitlines()[-1])

    with ThreadPoolExecutor() as pool:
        measured = [*pool.map(rows_of, SEARCHING)]
    for name, rows in zip(SEARCHING, measured, strict=True):
        chosen, best, counts = zip(*rows, strict=True)
        worst = max(a / b for a, b, _ in rows)
        print(f"{name}: {len(rows)} searches of up to {max(counts)} candidates; worst {worst:.2f}")
        means = [statistics.geometric_mean(chosen)], [statistics.geometric_mean(best)]
        yield compare(f"{name}: the table's choice", "the best shipped", "us", *means, 1.1)


def _child(name: str) -> list[tuple[float, float, int]]:
    import tilebuild
    from benchmarks.replay import Launch
    from tilebuild.cutile import hooks

    importlib.import_module(f"{name}_pack")
    (launch, search), rows = hooks.public(), []

    def checked(given: hooks.Search) -> Any:
        def time_of(config: Any) -> float:
            call = Launch(given.grid_fn(config), given.kernel_for(config), given.args_fn(config))
            return call.times(tilebuild.launch)[0]

        result = search(given)
        times = {id(found): time_of(found.config) for found in result.successes}
        rows.append((times[id(result.best)], min(times.values()), len(times)))
        return result

    hooks.set_public(launch, checked)
    workload = workloads.named(name)
    request = workload.load()
    for shape in workload.new_shapes(NEW):
        request(*shape)
    return rows


if __name__ == "__main__":
    print(json.dumps(_child(sys.argv[1])))
