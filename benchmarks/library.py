"""The packs of `ranges` on a GPU: first steps with no compiler, and each launch beside the JIT."""

import json
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import libraries, packs, ranges
from benchmarks.measure import Result, compare, figure


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["CUDA_TILE_CACHE_DIR"] = str(scratch)  # `compare` finds what the JIT's side compiled

    def seconds(name: str, *pack: str) -> Any:
        script = packs.module("benchmarks.libraries", name, "new", *pack)
        environment = packs.environment(ranges.pack_of(name), compiler=not pack)
        return json.loads(packs.output(script, environment).splitlines()[-1])

    # The JIT's side waits for the compiler and hardly uses the GPU, so all run at once.
    with ThreadPoolExecutor() as pool:
        jits = [*pool.map(seconds, libraries.NAMES)]
    for name, jit in zip(libraries.NAMES, jits, strict=True):
        what = f"{name}: the first step at {len(jit)} new sizes"
        yield compare(what, "the JIT, warm", "s", seconds(name, "pack"), jit, 1 / 100)
        printed = ranges.run(ranges.pack_of(name), "compare", name, "--json", new=True)
        yield from compared(name, json.loads(printed))


def compared(name: str, report: dict[str, Any]) -> Iterator[Result]:
    """From the JSON of `tilebuild compare`."""
    counts = report["launches"]
    print(f"{name}: {counts}", *report["not_compared"], sep="\n  ")
    if report["differences"] or report["misses"] or report["command_status"]:
        raise SystemExit(f"{name} failed: {report['differences'] or report['misses']}")
    ratios = [(r, kernel) for kernel, x in report["kernels"].items() for r in x["time_ratios"]]
    mean, (worst, kernel) = statistics.geometric_mean(r for r, _ in ratios), max(ratios)
    print(f"  the worst: {report['kernels'][kernel]['slowest']}")
    yield figure(f"{name}: kernel time over the JIT's, geometric mean", mean, "", 1.03)
    yield figure(f"{name}: the worst, {kernel.rpartition(':')[2]}", worst, "", 1.15)
    rounded = counts["within rounding"] / (counts["equal"] + counts["within rounding"])
    yield figure(f"{name}: launches that are not bit-equal", 100 * rounded, "%", 5)
