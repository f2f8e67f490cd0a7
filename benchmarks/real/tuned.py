"""Copies of two packs of `ranges` after `tune`, beside the JIT at sizes that `tune` did not see."""

import json
import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.real import ranges
from benchmarks.real.library import compared
from benchmarks.subjects import libraries

MINUTES = {"liger": 5, "rows": 3}
LIMITS = {"liger": (0.97, 1.05), "rows": (0.97, 1.10)}
NEW_SIZES = {"liger": ("jobs", "1", "unseen"), "rows": ("new",)}


def copy_of(name: str) -> Path:
    if not (root := ranges.HOME / "tuned" / name).exists():
        shutil.copytree(ranges.pack_of(name), root)
    return root


def measure(scratch: Path) -> Iterator[Result]:
    for name in filter(MINUTES.__contains__, libraries.NAMES):
        report = packs.once(root := copy_of(name), tune)
        yield figure(f"{name}: `tune`", report["minutes"], "min", 10)
        for count in "reached", "tuned", "faster":
            total = sum(kernel[count] for kernel in report["kernels"].values())
            yield figure(f"{name}: variants {count}", total, "")
        yield figure(f"{name}: bundle", packs.once(root, build), "MB")
        printed = ranges.run(root, "compare", name, "--json", words=NEW_SIZES[name])
        (root / "compare.json").write_text(printed)
        yield from compared(name, json.loads(printed), LIMITS[name])


def tune(root: Path) -> dict[str, Any]:
    os.environ["LIGER_KERNEL_IMPL"] = "cutile"
    commands = [packs.module("benchmarks.subjects.libraries", root.name)]
    if root.name == "liger":
        jobs = packs.REPOSITORY / "examples/liger_pack/jobs.py"
        commands.insert(0, [sys.executable, str(jobs), *libraries.SHOWN])
    script, start = " && ".join(map(shlex.join, commands)), time.perf_counter()
    options = "--json", f"--minutes={MINUTES[root.name]}"
    report = json.loads(packs.command(root, "tune", *options, "--", "sh", "-c", script))
    return {**report, "minutes": (time.perf_counter() - start) / 60}


def build(root: Path) -> float:
    return packs.megabytes(packs.build(root))
