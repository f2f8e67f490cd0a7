"""TileGym's first calls: from examples/tilegym_pack, and under the JIT, cold and from its cache."""

import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks import packs
from benchmarks.measure import Result, compare
from benchmarks.replay import difference, tensors_in
from benchmarks.workloads import lift_compiler_timeouts

PACK = packs.REPOSITORY / "examples/tilegym_pack"
# The JIT needs many minutes in all, so the operators are dealt out to processes on either side.
PROCESSES = max(1, len(os.sched_getaffinity(0)) // 2)
TOLERANCE = 0.02  # of a result's largest magnitude; another tile size sums in another order
NEVER_RECORDED = (1, 13, 640, 20_001)


def measure(scratch: Path) -> Iterator[Result]:
    is_installed = importlib.util.find_spec("tilegym_pack")
    path = [] if is_installed else [packs.build(shutil.copytree(PACK, scratch / "pack"))]
    sides: dict[str, dict[str, tuple[float, list[Any]]]] = {}
    for side in "pack", "jit", "cached":
        environment = packs.environment(*path, compiler=side != "pack")
        files = [scratch / f"{side}-{share}.pt" for share in range(PROCESSES)]
        children = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, side, str(share), file],
                env={**environment, "CUDA_TILE_CACHE_DIR": str(scratch / f"cache-{share}")},
                stdout=subprocess.DEVNULL,
            )
            for share, file in enumerate(files)
        ]
        if any([child.wait() for child in children]):
            raise SystemExit(f"an operator failed on the {side} side")
        sides[side] = {name: run for file in files for name, run in torch.load(file).items()}

    errors = {}
    for name, (seconds, results) in sorted(sides["pack"].items()):
        jit_seconds, expected = sides["jit"][name]
        errors[name] = difference(results, expected)
        times = f"{seconds * 1000:8.1f} ms | JIT {jit_seconds:6.1f} s"
        print(f"{name:28} {times} | error {errors[name]:.1e}")
    print(
        f"{len(errors)} calls, {sum(not e for e in errors.values())} equal to the JIT's bit for bit"
    )
    ours, jit, cached = (sum(seconds for seconds, _ in side.values()) for side in sides.values())
    what = "TileGym's first calls, summed"
    yield compare(what, "the JIT, cold, autotuning", "s", [ours], [jit], 1 / 50)
    yield compare(what, "its disk cache, autotuning", "s", [ours], [cached])
    if wrong := [name for name, error in errors.items() if error > TOLERANCE]:
        raise SystemExit(f"these differ from the JIT's results: {', '.join(wrong)}")


def _child(side: str, share: int, file: str) -> None:
    if side == "pack":
        importlib.import_module("tilegym_pack")
    lift_compiler_timeouts()
    workload = runpy.run_path(str(PACK / "workload.py"))
    # Autograd's own first use takes seconds on either side, and is no kernel's.
    workload["backward"](torch.exp, workload["rand"](8))()
    runs = {}
    for name, case in list(workload["CASES"].items())[share::PROCESSES]:
        torch.manual_seed(0)
        call = case()
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = call()
        torch.cuda.synchronize()
        runs[name] = time.perf_counter() - start, [x.cpu() for x in tensors_in(result)]
    torch.save(runs, file)
    if side == "pack" and share == 0:
        from tilebuild.cutile.jit import jit_compiler

        for rows in NEVER_RECORDED:
            x = workload["rand"](rows, 1024)
            expected = x.double().softmax(-1).half()
            torch.testing.assert_close(workload["ops"].softmax(x), expected)
        print(f"softmax served {NEVER_RECORDED} rows; tileiras: {jit_compiler()}", file=sys.stderr)


if __name__ == "__main__":
    _child(sys.argv[1], int(sys.argv[2]), sys.argv[3])
