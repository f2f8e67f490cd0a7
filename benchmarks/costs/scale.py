"""How a build grows with its variants."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.measure import Result, compare

# One build, with the time of its own two stages and the peak memory of its own process.
SCRIPT = """
import json, resource, sys, time
from tilebuild.builder import packing, project
from tilebuild.cli.main import main
spent = {"plan": 0, "packing": 0}
def timed(stage, function, clock):
    def wrapper(*args):
        start = clock()
        result = function(*args)
        spent[stage] += clock() - start
        return result
    return wrapper
# Planning has threads of its own. Packing has none, and runs beside the threads that compile.
project.make_plan = timed("plan", project.make_plan, time.process_time)
for name in "add", "finish":
    setattr(packing.Packer, name, timed("packing", getattr(packing.Packer, name), time.thread_time))
assert main(["build", *sys.argv[1:]]) == 0
print(json.dumps({**spent, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000}))
"""
# Linear growth is a ratio of 1; the rest is room for the timer's noise and the CPU's caches.
LINEAR = 1.25


def measure(scratch: Path) -> Iterator[Result]:
    runs = {}
    for count in 1000, 10_000:
        root = packs.write(scratch, f"of{count}", packs.numbered_table(count))
        command = [sys.executable, "-c", SCRIPT, str(root)]
        runs[count] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    for stage, unit, factor in ("plan", "us", 1e6), ("packing", "us", 1e6), ("memory", "kB", 1e3):
        small, large = ([runs[count][stage] * factor / count] for count in runs)
        yield compare(
            f"{stage} for each of 10,000 variants", "of 1,000", unit, large, small, LINEAR
        )
    yield compare("the build's peak memory", "the limit", "MB", [runs[10_000]["memory"]], [500], 1)
