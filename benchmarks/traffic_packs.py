"""Records and builds a pack for each workload with no GPU. They are kept in build/traffic."""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs, workloads
from benchmarks.measure import Result, compare

HOME = packs.REPOSITORY / "build/traffic"


def record(root: Path, name: str, *options: str, count: int | None = None) -> None:
    if not (root / "tile.toml").exists():
        root.mkdir(parents=True, exist_ok=True)
        packs.command(root, "init", "--new", f"{name}_pack")
    sweep = packs.module("benchmarks.workloads", name, *[str(count)] * bool(count))
    packs.command(root, "record", *options, "--", *sweep)


def pack_of(name: str) -> Path:
    if not (HOME / name / f"{name}_pack/_tilebuild").exists():
        record(HOME / name, name, "--pretend", "H100")
        packs.build(HOME / name)
    return HOME / name


def measure(scratch: Path) -> Iterator[Result]:
    for name in workloads.NAMES:
        shutil.rmtree(root := HOME / name, ignore_errors=True)
        start = time.perf_counter()
        record(root, name, "--pretend", "H100")
        packs.build(root, "--jobs=2", f"--cache-dir={scratch}")
        seconds = time.perf_counter() - start
        listing = json.loads(packs.command(root, "inspect", "--json", "."))
        variants, megabytes = listing["variants"], listing["bytes"] / 1e6
        yield compare(f"{name}: variants", "the limit", "", [variants], [150], 1)
        yield compare(f"{name}: bundle", "the limit", "MB", [megabytes], [3], 1)
        yield compare(f"{name}: recording and cold build", "the limit", "s", [seconds], [600], 1)
