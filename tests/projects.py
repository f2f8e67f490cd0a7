"""Small projects for tests to write, build and run."""

import importlib
import itertools
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import tilebuild
from tilebuild.bundle.reader import Bundle
from tilebuild.cli.main import main

TESTS = Path(__file__).parent
REPOSITORY = TESTS.parent

FILL = """
import cuda.tile as ct

@ct.kernel
def fill(out, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), 5, out.dtype))
"""
FILL_TABLE = """
[kernel.fill]
args = { out = "float32[:]" }
constants = { TILE = 16 }
"""
# For a script in a process of its own.
PRELUDE = """
import standin, tilebuild
from standin import Array
driver = standin.attach()
"""
# Runs a tilebuild command in which every rival that `tune` tries is twice as fast, and is right.
WITH_MADE_UP_TIMES = """
import sys
from tilebuild.cli.main import main
from tilebuild.tuning.bench import Bench
Bench.time = lambda _, __, codes, rounds: [[10 if i else 20] * rounds for i in range(len(codes))]
Bench.verdict = lambda *_: "equal"
sys.exit(main(sys.argv[1:]))
"""

_numbers = itertools.count()


def build_in_place(root, *options):
    assert main(["build", str(root), *options]) == 0


def run(*command, status=0, cwd=None, **environment):
    """The output of a process, which must exit with `status`."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=600,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def variants_of(bundle):
    for entry in map(bundle.entry, bundle.kernels):
        for arch in entry.shards:
            for variant in bundle.variants(entry, arch):
                yield entry.name, arch, variant


def launched(driver, package="zoo"):
    """The variant that the stand-in driver saw last."""
    bundle = tilebuild.runtime.packages.require(package)
    return next(v for *_, v in variants_of(bundle) if v.symbol == driver.symbol.decode())


class Project:
    def __init__(self, root):
        self.root, self.name = root, f"pkg{next(_numbers)}"
        self.directory = root / self.name
        self.place = self.directory / "_tilebuild"
        self.write("PKG/__init__.py", "")

    def write(self, path, text):
        """PKG stands for the package's name, in the path and in the text."""
        path = self.root / path.replace("PKG", self.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).replace("PKG", self.name))
        importlib.invalidate_caches()
        return path

    def configure(self, tables=FILL_TABLE, kernels=FILL, archs='"sm_90"', top='layouts = "packed"'):
        self.write("tile.toml", f'package = "PKG"\narchs = [{archs}]\n{top}\n{dedent(tables)}')
        if kernels:
            self.write("PKG/kernels.py", kernels)
        return self

    def build(self, *options):
        build_in_place(self.root, *options)
        return Bundle(str(self.place))

    def failure(self, capfd, *options):
        """What a build says as it fails."""
        capfd.readouterr()
        assert main(["build", str(self.root), *options]) == 1
        message = capfd.readouterr().err
        assert "Traceback" not in message
        return message.replace(self.name, "PKG").replace(f"{self.root}/", "")

    def files(self):
        return {path.name: path.read_bytes() for path in self.place.iterdir()}

    def load(self):
        return tilebuild.load(self.name)

    def module(self, name="kernels"):
        return importlib.import_module(f"{self.name}.{name}")

    def run(self, *command, **options):
        path = os.pathsep.join([str(self.root), str(TESTS), os.environ.get("PYTHONPATH", "")])
        defaults = {"PYTHONPATH": path.rstrip(os.pathsep), "PYTHONDONTWRITEBYTECODE": 1}
        return run(*command, cwd=self.root, **{**defaults, **options})

    def python(self, code, prelude=PRELUDE, **options):
        return self.run(sys.executable, self.write("script.py", prelude + dedent(code)), **options)

    def cli(self, *arguments, **options):
        return self.run(sys.executable, "-m", "tilebuild", *arguments, **options)
