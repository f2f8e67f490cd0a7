"""`tilebuild build`, cold and warm, beside one export_kernel call with the same variants."""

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
from tilebuild.builder.config.settings import load_settings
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
    yield from _beside_export(scratch, "small", SMALL, 1 / 3)
    yield from _beside_export(scratch, "heavy", HEAVY, 1 / 1.8)


def timed_build(root: Path, cache: str, *options: str) -> float:
    start = time.perf_counter()
    packs.build(root, "--cache-dir", cache, *options)
    return time.perf_counter() - start


def _beside_export(scratch: Path, name: str, tables: str, target: float) -> Iterator[Result]:
    root = packs.write(scratch, name, tables, packs.SAMPLE_KERNELS)
    with open_project(load_settings(root / "tile.toml"), root / name) as project:
        [kernel] = project.kernels
        signatures = [variant.signature for variant in kernel.variants["sm_90"].values()]

    def export() -> float:
        """With its disk cache on, cuda-tile asks for remarks, and tileiras then often aborts."""
        job = pickle.dumps((str(root), kernel.name, signatures))
        env, start = packs.environment(CUDA_TILE_CACHE_DIR="off"), time.perf_counter()
        subprocess.run(packs.module(__name__), input=job, env=env, check=True)
        return time.perf_counter() - start

    timed_build(root, warm := str(scratch / "warm"))
    runs = {
        "cold": lambda: timed_build(root, tempfile.mkdtemp(dir=scratch), "--jobs=2"),
        "warm": lambda: timed_build(root, warm, "--jobs=2"),
        "export": export,
    }
    seconds, what = (
        interleave(runs, ROUNDS, warm_ups=0),
        f"{len(signatures)} {name} variants, 2 jobs",
    )
    yield compare(f"{what}, cold", "export_kernel", "s", seconds["cold"], seconds["export"], target)
    yield compare(f"{what}, warm", "export_kernel", "s", seconds["warm"], seconds["export"], 1 / 10)


def _export_all(root: str, name: str, signatures: list[Any]) -> None:
    from cuda.tile.compilation import export_kernel

    from tilebuild.bundle.constants import import_name
    from tilebuild.cutile.signatures import signature_of

    sys.path.insert(0, root)
    options = {"gpu_code": "sm_90", "output_format": "cubin", "debug_info": "none"}
    everything = [signature_of(signature.symbol, signature.params) for signature in signatures]
    export_kernel(import_name(name), everything, io.BytesIO(), **options)


if __name__ == "__main__":
    _export_all(*pickle.load(sys.stdin.buffer))
