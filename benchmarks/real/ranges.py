"""Records, builds and checks a pack for each library with no GPU. They are kept in build/packs."""

import json
import resource
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.subjects import libraries

HOME = packs.REPOSITORY / "build/packs"
# Minutes to record, variants, CPU minutes to build, and megabytes.
LIMITS = {"liger": (5, 1000, 25, 5), "gemma": (15, None, None, None)}
POINTS = {"gemma": 1000}


def run(root: Path, command: str, name: str, *options: str, words: Sequence[str] = ()) -> str:
    script = packs.module("benchmarks.subjects.libraries", name, *words)
    return packs.command(root, command, *options, "--", *script, may_fail=command != "record")


def record(root: Path, name: str) -> None:
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    packs.command(root, "init", "--new", f"{name}_pack")
    run(root, "record", name, "--pretend", "H100")


def pack_of(name: str) -> Path:
    if not (HOME / name / f"{name}_pack/_tilebuild").exists():
        record(HOME / name, name)
        packs.build(HOME / name)
    return HOME / name


def measure(scratch: Path) -> Iterator[Result]:
    for name in libraries.NAMES:
        root, limits, start = HOME / name, LIMITS.get(name, [None] * 4), time.perf_counter()
        record(root, name)
        yield figure(f"{name}: recording", (time.perf_counter() - start) / 60, "min", limits[0])
        before = cpu_minutes()
        packs.build(root, f"--cache-dir={scratch}")
        yield figure(f"{name}: a cold build's CPU time", cpu_minutes() - before, "min", limits[2])
        listing = json.loads(packs.command(root, "inspect", "--json", "."))
        yield figure(f"{name}: variants", listing["variants"], "", limits[1])
        yield figure(f"{name}: bundle", packs.megabytes(root), "MB", limits[3])
        start = time.perf_counter()
        packs.export(root, "-c", "c/demo.c", "-o", "c/demo.o")
        yield figure(f"{name}: export and cc -O2", time.perf_counter() - start, "s", 15)
        shutil.rmtree(root / "c")
        options = "--json", "--pretend=H100", f"--points={POINTS.get(name, 10_000)}"
        (root / "coverage.json").write_text(report := run(root, "coverage", name, *options))
        for sweep in json.loads(report)["sweeps"]:
            points, step = sweep["points"], sweep["summary"].partition(":")[0]
            print(f"{name}, {step}: {points}{sweep['failure']}")
            missed = 1000 * points["missed"] / sum(points.values())
            yield figure(f"{name}, {step}: missed in 1,000 points", missed, "", 1)


def cpu_minutes() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / 60
