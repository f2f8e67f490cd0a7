"""What it costs to compress a kernel's fatbins together, beside the same pack with a file each."""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.costs import startup
from benchmarks.measure import Result, compare

COUNT, ROUNDS = 1000, 9
BUILD = """
from tilebuild.builder import storing
from tilebuild.cli.main import main
storing.LEAST_FOR_BLOCKS = {}
raise SystemExit(main(["build", "--archs", "{}"]))
"""


def measure(scratch: Path) -> Iterator[Result]:
    from tilebuild.runtime import driver

    roots, found = {}, defaultdict[tuple[str, str], dict[str, list[float]]](dict)

    def note(what: str, unit: str, name: str, value: float) -> None:
        found[what, unit].setdefault(name, []).append(value)

    for name, least in ("blocks", 0), ("files", 2**40):
        roots[name] = root = packs.write(scratch, name, packs.numbered_table(COUNT))
        build = [sys.executable, "-c", BUILD.format(least, driver.device(0).arch)]
        packs.output(build, packs.environment(), root)
        start = time.perf_counter()
        packs.export(root, Path(__file__).with_name("export.c"), "-o", "timer")
        note("export and cc -O2", "s", name, time.perf_counter() - start)
        note("the C program", "MB", name, (root / "timer").stat().st_size / 1e6)
    # Each round takes a variant at another place in its block.
    for count in range(COUNT, COUNT - 67 * ROUNDS, -67):
        for name, root in roots.items():
            memory, work = list[float](), startup.NUMBERED.format(name, count)
            ms = startup.timer(startup.SETUPS["CuPy"], work, root, str, memory)()
            note("from the import to a first result", "ms", name, ms)
            note("the memory that this takes", "MB", name, memory[0])
            printed = subprocess.check_output([root / "timer", str(count)])
            note("a first launch from C", "ms", name, json.loads(printed)[0])
    for (what, unit), own in found.items():
        yield compare(what, "a file each", unit, own["blocks"], own["files"], 1.1)
    sizes = ([packs.megabytes(root)] for root in roots.values())
    yield compare("the bundle", "a file each", "MB", next(sizes), next(sizes))
