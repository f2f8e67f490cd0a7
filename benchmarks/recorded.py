"""The calls of `kernels`, recorded and built with no ladder, beside the JIT that they ran under."""

import importlib
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cuda.tile as ct

import tilebuild
from benchmarks import packs
from benchmarks.kernels import CASES, ROUNDS, inputs_of, label, launch_of, timer
from benchmarks.measure import Result, compare, interleave

TABLES = 'include = ["tile.recorded.toml"]\nlayouts = "strided"\n'


def measure(scratch: Path) -> Iterator[Result]:
    packs.sample(scratch)
    root = packs.write(scratch, "pack", TABLES, packs.SAMPLE_KERNELS)
    record = [sys.executable, "-m", "tilebuild", "record", "-o", str(root / "tile.recorded.toml")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*record, "--", sys.executable, "-m", __name__], env=environment, check=True)
    packs.build_for_gpu(root)
    warnings.filterwarnings("ignore", "tilebuild")
    for what, grid, name, args in _calls():
        runs = {
            "ours": timer(tilebuild.launch, grid, tilebuild.load("pack")[name], args),
            "jit": timer(ct.launch, grid, _live(name), args),
        }
        us = interleave(runs, ROUNDS)
        yield compare(what, "the JIT", "us", us["ours"], us["jit"], 1.03)


def _calls() -> Iterator[tuple[str, Any, str, Any]]:
    for operator, shapes, _ in CASES:
        inputs = inputs_of(shapes)
        grid, kernel, args = launch_of(operator, inputs)
        yield label(operator, inputs), grid, kernel._name.rpartition(":")[2], args


def _live(name: str) -> Any:
    return getattr(importlib.import_module("pack.kernels"), name)


if __name__ == "__main__":
    for _, grid, name, args in _calls():
        ct.launch(0, grid, _live(name), args)
