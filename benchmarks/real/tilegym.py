"""examples/tilegym_pack beside the JIT: its first calls, and then each launch's result and time."""

import importlib
import json
import os
import runpy
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from benchmarks import packs
from benchmarks.measure import Result, compare
from benchmarks.real.library import compared
from benchmarks.subjects.libraries import lift_compiler_timeouts

PACK = packs.REPOSITORY / "examples/tilegym_pack"
# The JIT needs many minutes in all, so the operators are dealt out to processes on either side.
PROCESSES = max(1, len(os.sched_getaffinity(0)) // 2)


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["CUDA_TILE_CACHE_DIR"] = str(scratch / "cache")
    root = packs.build(shutil.copytree(PACK, scratch / "pack"))

    def seconds(side: str, share: int) -> float:
        environment = packs.environment(root, compiler=side == "jit")
        printed = packs.output(packs.module(__name__, side, share, PROCESSES), environment)
        return float(printed.splitlines()[-1])

    with ThreadPoolExecutor(PROCESSES) as pool:
        ours, jit, cached = (
            [sum(pool.map(partial(seconds, side), range(PROCESSES)))]
            for side in ("pack", "jit", "jit")
        )
    what = "TileGym's first calls, summed"
    yield compare(what, "the JIT, cold, autotuning", "s", ours, jit, 1 / 50)
    yield compare(what, "its disk cache, autotuning", "s", ours, cached)
    script = packs.module(__name__, "pack", 0, 1)
    report = packs.command(root, "compare", "--json", "--", *script, may_fail=True)
    yield from compared("TileGym", json.loads(report))


def _child(side: str, share: int, shares: int) -> float:
    if side == "pack":
        importlib.import_module("tilegym_pack")
    lift_compiler_timeouts()
    workload, seconds = runpy.run_path(str(PACK / "workload.py")), 0.0
    # Autograd's own first use takes seconds on either side, and is no kernel's.
    workload["backward"](torch.exp, workload["rand"](8))()
    for case in [*workload["CASES"].values()][share::shares]:
        call = case()
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        seconds += time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    print(_child(sys.argv[1], *map(int, sys.argv[2:])))
