"""How a build grows with its variants."""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import packs
from benchmarks.measure import Result, compare
from tilebuild.builder import making, packing, project
from tilebuild.builder.plan.entry import make_plan
from tilebuild.cli.main import main

# Linear growth is a ratio of 1; the rest is room for the timer's noise and the CPU's caches.
LINEAR = 1.25


def measure(scratch: Path) -> Iterator[Result]:
    runs = {}
    for count in 1000, 10_000:
        root = packs.write(scratch, f"of{count}", packs.numbered_table(count))
        command = packs.module(__name__, root)
        runs[count] = json.loads(packs.output(command, packs.environment()))
    for stage, unit, factor in ("plan", "us", 1e6), ("packing", "us", 1e6), ("memory", "kB", 1e3):
        small, large = ([runs[count][stage] * factor / count] for count in runs)
        yield compare(
            f"{stage} for each of 10,000 variants", "of 1,000", unit, large, small, LINEAR
        )
    yield compare("the build's peak memory", "the limit", "MB", [runs[10_000]["memory"]], [500], 1)


def _build(root: str) -> dict[str, float]:
    """The CPU time of two stages of one build, and the peak memory of its own process."""
    spent = {"plan": 0.0, "packing": 0.0}

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any) -> Any:
            start, result = time.process_time(), function(*args)
            spent[stage] += time.process_time() - start
            return result

        return wrapper

    with (
        mock.patch.object(project, "make_plan", timed("plan", make_plan)),
        mock.patch.object(making, "pack", timed("packing", packing.pack)),
    ):
        if status := main(["build", root, f"--cache-dir={root}/cache"]):
            raise SystemExit(status)
    return {**spent, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000}


if __name__ == "__main__":
    print(json.dumps(_build(sys.argv[1])))
