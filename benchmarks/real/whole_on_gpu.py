"""The sm_90 wheel of `whole`, installed: Liger's tests in strict mode, and its kernels' times."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import packs
from benchmarks.measure import Result, figure
from benchmarks.real import whole
from benchmarks.real.library import compared
from benchmarks.subjects import whole_commands


def measure(scratch: Path) -> Iterator[Result]:
    os.environ["LIGER_KERNEL_IMPL"] = "cutile"
    python = str(packs.installed(scratch, whole.part("sm_90")))
    yield from tests(python, scratch)
    yield from kernels(python, scratch)


def tests(python: str, scratch: Path) -> Iterator[Result]:
    ours = _outcomes([python, *packs.module("pytest")[1:]], scratch, strict=1)
    for outcome, count in sorted(Counter(ours.values()).items()):
        yield figure(f"tests in strict mode: {outcome}", count, "")
    # This Python has no pack. Only the failures need the JIT's slow run.
    jits = _outcomes(packs.module("pytest", "--last-failed"), scratch, strict=0)
    lost = [name for name in jits if (ours[name], jits[name]) == ("failed", "passed")]
    print(*lost, sep="\n")
    yield figure("of those that failed, the JIT passes", len(lost), "")


def kernels(python: str, scratch: Path) -> Iterator[Result]:
    options = "compare", "--package=whole_pack", "--json", "--"
    words = [python, "-m", "tilebuild", *options, python, *whole.command("models")[1:]]
    report = packs.output(words, packs.environment(), scratch, may_fail=True)
    yield from compared("whole", json.loads(report), (1.03, None))


def _outcomes(pytest: list[str], scratch: Path, strict: int) -> dict[str, str]:
    file, workers = scratch / "tests.xml", len(os.sched_getaffinity(0))
    options = f"-n{workers}", f"--junitxml={file}", f"-ocache_dir={scratch / 'pytest'}"
    words = [*pytest, *options, "-p", whole_commands.__name__, *whole_commands.tests_of()]
    packs.output(words, packs.environment(TILEBUILD_STRICT=strict), scratch, may_fail=True)

    def outcome(case: ElementTree.Element) -> str:
        tags = {child.tag for child in case}
        return (
            "failed"
            if tags & {"failure", "error"}
            else "skipped"
            if "skipped" in tags
            else "passed"
        )

    cases = ElementTree.parse(file).iter("testcase")
    return {f"{case.get('classname')}.{case.get('name')}": outcome(case) for case in cases}
