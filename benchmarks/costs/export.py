"""A C export on a GPU: its launch beside a bare cuLaunchKernel loop, and its first launch."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packs
from benchmarks.measure import Result, compare, figure


def measure(scratch: Path) -> Iterator[Result]:
    for name, count in ("one", 1), ("many", 1000):
        root = packs.build_for_gpu(packs.write(scratch, name, packs.numbered_table(count)))
        packs.export(root, Path(__file__).with_name("export.c"), "-o", "timer")
        subprocess.run([root / "timer", "1"], capture_output=True)  # it reads the driver's files
        first, ours, bare = json.loads(subprocess.check_output([root / "timer", str(count)]))
        yield compare(
            f"a launch among {count:,} variants", "cuLaunchKernel", "us", ours, bare, 1.05
        )
        yield figure(f"the first launch among {count:,} variants", first, "ms", 10)
