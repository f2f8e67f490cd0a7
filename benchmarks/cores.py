"""How a cold build shrinks with its cores."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.build import CORES, HEAVY, timed_build
from benchmarks.measure import Result, compare
from benchmarks.scale import LINEAR


def measure(scratch: Path) -> Iterator[Result]:
    if CORES < 4:
        raise SystemExit(f"this needs at least 4 cores, and there are {CORES}")
    root = packs.write(scratch, "heavy", HEAVY, packs.SAMPLE_KERNELS)

    def build(jobs: int) -> float:
        return timed_build(root, tempfile.mkdtemp(dir=scratch), f"-j{jobs}", "--archs=80,86,89,90")

    work = build(2) * 2
    for jobs in sorted({max(4, CORES // 2), CORES}, reverse=True):
        what = f"128 heavy variants, {jobs} jobs"
        yield compare(what, "linear from 2 jobs", "s", [build(jobs)], [work / jobs], LINEAR)
