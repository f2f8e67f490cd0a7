"""The packs of `ranges` on a GPU: first steps with no compiler, and each launch beside the JIT."""

import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import packs
from benchmarks.measure import Result, compare, figure
from benchmarks.real import ranges
from benchmarks.subjects import libraries


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["CUDA_TILE_CACHE_DIR"] = str(scratch)  # `compare` finds what the JIT's side compiled

    for name in libraries.NAMES:
        root, script = ranges.pack_of(name), packs.module("benchmarks.subjects.libraries", name)

        def last_line(*words: str, root: Path = root, script: list[str] = script) -> Any:
            environment = packs.environment(root, compiler="pack" not in words)
            return json.loads(packs.output([*script, *words], environment).splitlines()[-1])

        jit, ours = last_line("new"), last_line("new", "pack")
        what = f"{name}: the first step at {len(jit)} new sizes"
        yield compare(what, "the JIT, warm", "s", ours, jit, 1 / 100)
        if name == "liger":
            for outcome, count in last_line("jobs", "pack", "1", "2", "8").items():
                yield figure(f"{name}: jobs with the outcome '{outcome}'", count, "")
        words = ("jobs", "1") if name == "liger" else ("new",)
        yield from compared(
            name, json.loads(ranges.run(root, "compare", name, "--json", words=words))
        )


def compared(
    name: str, report: dict[str, Any], limits: tuple[float, float | None] = (1.03, 1.15)
) -> Iterator[Result]:
    """From the JSON of `tilebuild compare`. The limits are of the mean ratio and of the worst."""
    counts = report["launches"]
    print(f"{name}: {counts}", *report["not_compared"], sep="\n  ")
    if report["differences"] or report["misses"] or report["command_status"]:
        raise SystemExit(f"{name} failed: {report['differences'] or report['misses']}")
    ratios = [(r, kernel) for kernel, x in report["kernels"].items() for r in x["time_ratios"]]
    mean, (worst, kernel) = statistics.geometric_mean(r for r, _ in ratios), max(ratios)
    print(f"  the worst: {report['kernels'][kernel]['slowest']}")
    yield figure(f"{name}: kernel time over the JIT's, geometric mean", mean, "", limits[0])
    yield figure(f"{name}: the worst, {kernel.rpartition(':')[2]}", worst, "", limits[1])
    rounded = counts["within rounding"] / (counts["equal"] + counts["within rounding"])
    yield figure(f"{name}: launches that are not bit-equal", 100 * rounded, "%", 5)
