"""Measure tilebuild beside its peers. docs/performance.md gives the method."""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.measure import Result

DEFAULT = ("launch", "startup", "kernels", "standin", "size")
ON_A_GPU = (
    *DEFAULT[:3],
    "library",
    "faster",
    "tuned",
    "spills",
    "kinds",
    "export",
    "blocks",
    "tilegym",
    "whole_on_gpu",
)
SECTIONS = (*ON_A_GPU, *DEFAULT[3:], "build", "scale", "pretend", "ranges", "whole")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    text = f"any of {', '.join(SECTIONS)} (default: {', '.join(DEFAULT)})"
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=text)
    parser.add_argument(
        "--out", type=Path, default=Path("build/benchmarks"), help="for the results"
    )
    parser.add_argument("--alone", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    args.out.mkdir(parents=True, exist_ok=True)
    if args.alone:
        measure(args.sections[0], args.out)
        return 0

    # A process for each, since one needs the stand-in driver and others the real one.
    command = [sys.executable, "-m", "benchmarks", "--alone"]
    statuses = [
        subprocess.run([*command, "--out", args.out, section]).returncode
        for section in args.sections or DEFAULT
    ]
    from benchmarks.plot import plot

    plot(args.out)
    return int(any(statuses))


def measure(section: str, out: Path) -> None:
    [file] = Path(__file__).parent.glob(f"*/{section}.py")
    module = importlib.import_module(f"benchmarks.{file.parent.name}.{section}")
    results: list[Result] = []
    machine = f"{len(os.sched_getaffinity(0))} {platform.machine()} cores"
    if section in ON_A_GPU:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        machine = f"{subprocess.check_output(query, text=True).splitlines()[0]}, {machine}"
    print(f"\n## {section}: {machine}, Python {platform.python_version()}", flush=True)
    with tempfile.TemporaryDirectory(prefix="tilebuild-benchmarks-") as scratch:
        for result in module.measure(Path(scratch)):
            print(result, flush=True)
            results.append(result)
            report = {"machine": machine, "results": list(map(asdict, results))}
            (out / f"{section}.json").write_text(json.dumps(report, indent=1))


sys.exit(main())
