"""Bytes installed: the runtime with its dependencies, and the JIT with its compiler."""

import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Result, compare
from benchmarks.packs import REPOSITORY


def measure(scratch: Path) -> Iterator[Result]:
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    [compiler] = [pin for pin in project["optional-dependencies"]["build"] if "tileiras" in pin]
    sizes: list[list[float]] = []
    for requirement in str(REPOSITORY), compiler:
        target = scratch / str(len(sizes))
        command = [sys.executable, "-m", "pip", "install", "--target", str(target), requirement]
        subprocess.run(command, check=True, capture_output=True)
        sizes.append([sum(file.lstat().st_size for file in target.rglob("*")) / 1e6])
    yield compare("installed size", "cuda-tile[tileiras]", "MB", sizes[0], sizes[1], 1 / 10)
