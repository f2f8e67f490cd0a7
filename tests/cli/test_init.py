"""`init` writes a file that builds, and accounts for every kernel."""

import subprocess
import sys
import tomllib

import pytest

from projects import FILL

KERNELS = """
def place():
    return ct.bid(0), ct.bid(1)

def total(array, rows):
    return ct.sum(ct.load(array, (0, 0, 0), (rows, 4, 4)))

@ct.kernel
def unpacked(out, source, count, FLIP: ct.Constant[bool], ROWS: ct.Constant[int]):
    index = place()
    for _ in range(count):
        tile = ct.zeros((ROWS, ROWS), out.dtype) + total(source, ROWS)
        ct.store(out, index, -tile if FLIP else tile)

@ct.kernel
def pick(table, places, out, HALF: ct.Constant[int], WHOLE: ct.Constant[int]):
    half = ct.gather(table, ct.load(places, (0,), (HALF,)))
    ct.store(out, (0,), ct.cat((half, half), 0) + ct.zeros((WHOLE,), out.dtype))

@ct.kernel
def product(a, b, out, T: ct.Constant[int]):
    x, y = ct.load(a, (0, 0), (T, T)), ct.load(b, (0, 0), (T, T))
    ct.store(out, (0, 0), ct.mma(x, y, ct.zeros((T, T), ct.float16)))

@ct.kernel
def pair(both: tuple[ct.Array, ct.Array]):
    ct.store(both[1], (0,), ct.load(both[0], (0, 0), (1, 16)).reshape((16,)))

@ct.kernel
def hopeless(out):
    ct.store(out, (0,), ct.zeros((3,), out.dtype))
"""


@pytest.mark.slow
def test_guesses_are_corrected_until_they_build(project):
    project.write("PKG/kernels.py", "import numpy\n" + FILL + KERNELS)
    output = project.cli("init", "--archs", "90")
    assert "5 of 6 kernels" in output and "are guesses" in output and "cache-keys" in output
    assert 'requires = ["setuptools", "tilebuild[build]", "numpy"]' in output
    text = (project.root / "tile.toml").read_text()
    tables = tomllib.loads(text)["kernel"]
    assert tables["unpacked"]["args"] == {
        "out": "T[:, :]",
        "source": "T[:, :, :]",
        "count": "int32",
    }
    assert tables["unpacked"]["constants"]["FLIP"] == [False, True]
    assert tables["pick"]["args"]["places"] == "int32[:]"
    assert tables["product"]["types"] == {"T": "float16"}
    assert "# [kernel.hopeless]" in text and "power of two" in text
    assert len(project.build().kernels) == 5
    assert "exists already" in project.cli("init", status=1)
    assert (project.root / "tile.toml").read_text() == text


def test_what_is_left_out_is_listed_and_stops_nothing(project):
    project.write("PKG/good.py", FILL)
    project.write("PKG/01_first.py", FILL)
    project.write("PKG/absent.py", "import no_such_tuner\n" + FILL)
    project.write("PKG/neighbour.py", "import good\n" + FILL)
    project.write("PKG/made.py", "import cuda.tile as ct\ndef make(f):\n    return ct.kernel(f)")
    output = project.cli("init", "--archs", "90")
    for expected in (
        "01_first.py has kernels",
        "no_such_tuner",
        "from . import good",
        ":make is a factory",
    ):
        assert expected in output
    assert len(project.build().kernels) == 1
    (project.root / "tile.toml").unlink()
    assert "no_such_tuner" not in project.cli("init", "--modules", f"{project.name}.good")


def test_scripts_are_told_how_to_become_a_package(project):
    assert "put the kernels in one" in project.cli("init", status=1)
    project.write("demo.py", FILL)
    lines = project.cli("init", status=1).splitlines()
    subprocess.run(next(x for x in lines if x.startswith("mkdir")), shell=True, cwd=project.root)
    output = project.cli("init")
    assert "1 of 1 kernels" in output and 'name = "my-pkg"\nversion' in output


def test_a_package_in_a_folder_of_python_sources(project):
    project.write("python/inner/__init__.py", FILL)
    project.cli("init", "--archs", "90")
    assert "inner:fill" in project.cli("plan")


@pytest.mark.slow
def test_a_new_pack_in_four_commands(project):
    project.write(
        "outside.py", FILL.replace("TILE: ct", "N: ct.Constant[int], TILE: ct").replace("5", "N")
    )
    code = "import cupy, sys, cuda.tile as ct, outside\nfor n in sys.argv[1:]:\n"
    script = project.write(
        "s.py", code + "    ct.launch(0, (1,), outside.fill, (cupy.zeros(64), int(n), 16))"
    )
    pretend = "--pretend", "H100", "--", sys.executable, script
    project.cli("init", "--new", "my_pack")
    project.cli("record", *pretend, 1, 2)
    project.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ".")
    assert "1 variant hit, 0 hit on a slow layout, 0 misses" in project.cli(
        "coverage", *pretend, 99
    )
    project.cli("verify", "--no-gpu", next(project.root.glob("*.whl")))
    project.cli("record", *pretend, 2**40)
    assert "is older than tile.recorded.toml" in project.cli("coverage", *pretend, 99)
