"""`tilebuild build`, cold and warm, beside a loop over export_kernel on the same variants."""

import io
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import packs
from benchmarks.measure import Result, compare, interleave
from tilebuild.builder.config import load_config
from tilebuild.builder.project import open_project

ROUNDS = 3
CORES = len(os.sched_getaffinity(0))
SMALL = """
[kernel.add]
args = { a = "T[:]", b = "T[:]", out = "T[:]" }
types = { T = ["float16", "bfloat16", "float32", "int32"] }
constants = { TILE = [32, 64, 128, 256, 512, 1024] }
"""
HEAVY = """
[kernel.matmul]
args = { A = "T[:, :]", B = "T[:, :]", C = "T[:, :]" }
types = { T = ["float16", "bfloat16"] }
constants = { TM = [64, 128], TN = [64, 128], TK = [32, 64] }
layouts = ["packed", "aligned"]
"""


def measure(scratch: Path) -> Iterator[Result]:
    yield from _beside_a_loop(scratch, "small", SMALL, 1 / 3)
    yield from _beside_a_loop(scratch, "heavy", HEAVY, 1 / 1.8)


def timed_build(root: Path, cache: str, *options: str) -> float:
    start = time.perf_counter()
    packs.build(root, "--cache-dir", cache, *options)
    return time.perf_counter() - start


def _beside_a_loop(scratch: Path, name: str, tables: str, target: float) -> Iterator[Result]:
    root = packs.write(scratch, name, tables, packs.SAMPLE_KERNELS)
    with open_project(load_config(root / "tile.toml"), root / name) as project:
        [kernel] = project.kernels
        signatures = [variant.signature for variant in kernel.variants["sm_90"].values()]

    def loop() -> float:
        environment = {**os.environ, "CUDA_TILE_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
        job, start = pickle.dumps((str(root), kernel.name, signatures)), time.perf_counter()
        subprocess.run([sys.executable, "-m", __name__], input=job, env=environment, check=True)
        return time.perf_counter() - start

    timed_build(root, warm := str(scratch / "warm"))
    runs = {
        "cold": lambda: timed_build(root, tempfile.mkdtemp(dir=scratch), "--jobs=2"),
        "warm": lambda: timed_build(root, warm, "--jobs=2"),
        "loop": loop,
    }
    seconds, what = (
        interleave(runs, ROUNDS, warm_ups=0),
        f"{len(signatures)} {name} variants, 2 jobs",
    )
    yield compare(f"{what}, cold", "export_kernel", "s", seconds["cold"], seconds["loop"], target)
    yield compare(f"{what}, warm", "export_kernel", "s", seconds["warm"], seconds["loop"], 1 / 10)


def _export_each(root: str, name: str, signatures: list[Any]) -> None:
    from cuda.tile.compilation import export_kernel

    from tilebuild.builder.frontend import lowering, objects

    sys.path.insert(0, root)
    options = {"gpu_code": "sm_90", "output_format": "cubin", "debug_info": "none"}
    for signature in signatures:
        export_kernel(
            objects.lookup(name), [lowering._signature(signature)], io.BytesIO(), **options
        )


if __name__ == "__main__":
    _export_each(*pickle.load(sys.stdin.buffer))
