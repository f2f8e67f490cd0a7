"""Makes wheels for all of Liger's cuTile operators with no GPU, in build/packs/whole.

A stage that has run is not run again. `whole_commands` has the commands that the stages watch.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.real.ranges import HOME, cpu_minutes
from benchmarks.subjects import whole_commands

ROOT = HOME / "whole"
SETTINGS = """budget = "16 MB"
exclude = ["liger_kernel.ops.backends._cutile.*"]  # Liger takes these only on newer cards
"""


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["LIGER_KERNEL_IMPL"] = "cutile"
    os.environ["TILEBUILD_CACHE_DIR"] = str(ROOT / "cache")
    yield figure("widen, CPU time", packs.once(ROOT, widen), "min")
    yield figure("recording for two cards, CPU time", packs.once(ROOT, record), "min")
    built = packs.once(ROOT, build)
    yield figure("sm_90: a cold build's CPU time", built["minutes"], "min", 60)
    yield figure("sm_90: bundle", built["megabytes"], "MB", 20)
    yield figure("sm_90: variants", built["variants"], "")
    for name, megabytes in packs.once(ROOT, split).items():
        yield figure(name, megabytes, "MB")
    for what, count in packs.once(ROOT, gate).items():
        yield figure(f"sm_80, installed alone, on the pretend A100: {what}", count, "")


def command(name: str) -> list[str]:
    return packs.module(whole_commands.__name__, name)


def part(arch: str) -> Path:
    return next(ROOT.glob(f"dist/whole_pack_{arch.replace('_', '')}-*.whl"))


def widen(root: Path) -> float:
    root.mkdir(parents=True, exist_ok=True)
    before = cpu_minutes()
    _run(root, "init", "--new", "whole_pack", "--archs=sm_80,sm_90")
    with open(root / "tile.toml", "a") as file:
        file.write(SETTINGS)
    _run(root, "widen", "--pretend=H100", "--", *command("seen"))
    return cpu_minutes() - before


def record(root: Path) -> float:
    """The tests are recorded too, since their sizes are far from those of models."""
    before = cpu_minutes()
    for name in "sweep", "tests":
        _run(root, "record", "--pretend=all", "--points=100", "--", *command(name))
    return cpu_minutes() - before


def build(root: Path) -> dict[str, float]:
    shutil.rmtree(root / "cache", ignore_errors=True)  # so that it is cold
    before = cpu_minutes()
    _run(root, "build", "--archs=sm_90")
    minutes, listing = cpu_minutes() - before, packs.command(root, "inspect", "--json", ".")
    variants = json.loads(listing)["variants"]
    return {"minutes": minutes, "megabytes": packs.megabytes(root), "variants": variants}


def split(root: Path) -> dict[str, float]:
    """The size of each wheel."""
    options = "--no-deps", "--no-build-isolation", "--no-index", "-w", "dist"
    packs.output(packs.module("pip", "wheel", *options, "."), packs.environment(), root)
    _run(root, "split", *map(str, root.glob("dist/*.whl")))
    return {x.name.partition("-")[0]: x.stat().st_size / 1e6 for x in root.glob("dist/*.whl")}


def gate(root: Path) -> dict[str, Any]:
    """The variants that were launched. A miss fails it, and so does a kernel that is left out."""
    python = str(packs.installed(root, part("sm_80")))
    options = "--package=whole_pack", "--pretend=A100", "--fail-on=left-out", "--json"
    words = [python, "-m", "tilebuild", "coverage", *options, "--", python, *command("models")[1:]]
    report = json.loads(packs.output(words, packs.environment(), root / "dist"))
    return {key: len(report[key]) for key in ("hits", "slow", "misses")}


def _run(root: Path, *words: str) -> None:
    """These take long, so their progress is shown."""
    arguments, env = packs.module("tilebuild", *words), packs.environment()
    subprocess.run(arguments, cwd=root, env=env, stdout=sys.stderr, check=True)
