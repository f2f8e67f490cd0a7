"""A launch in place gets code that orders its loads and stores, if it could race without."""

import sys

import pytest
import tomli

import tilebuild
from projects import PRELUDE, variants_of

LIBRARY = """
import cuda.tile as ct

@ct.kernel
def shift(x, unused, out, N: ct.Constant[int]):
    first = ct.load(x, (0,), ()) if N > 1 else 1.0
    ct.store(out, (0,), ct.load(x, (0,), (1024,)) - first * N)
"""


@pytest.fixture
def record(project):
    project.write("outside.py", LIBRARY)
    project.configure("", None, top="include = 'tile.recorded.toml'\ngeneralize = true")

    def record(offsets, n):
        arrays = ", ".join(f"Array(1024, offset={offset})" for offset in offsets)
        code = f"import outside\noutside.ct.launch(0, (1,), outside.shift, ({arrays}, {n}))"
        script = project.write("workload.py", PRELUDE + code)
        said = project.cli("record", "--", sys.executable, script)
        [table] = tomli.loads((project.root / "tile.recorded.toml").read_text())["kernel"].values()
        assert ("could race" in said) <= ("may-alias" in table)
        return table.get("may-alias")

    return record


def test_only_a_launch_that_could_race_asks_for_safe_code_and_that_stays(project, record):
    assert record((0, 2048, 4096), 5) is None
    assert record((0, 0, 4096), 5) is None  # nothing is written there
    assert record((0, 2048, 0), 1) is None  # it writes the tile that it read
    assert record((0, 0, 0), 5) == [["out", "x"]]  # though an earlier row serves the call
    assert record((0, 2048, 4096), 7) == [["out", "x"]]
    project.build()
    built = variants_of(tilebuild.runtime.packages.require(project.name))
    groups = {tuple(p.alias_groups for p in v.params[:3]) for *_, v in built}
    assert groups == {((0,), (), (0,))}


def test_the_key_goes_with_a_parameter_that_the_library_has_renamed(project, record):
    assert record((0, 2048, 0), 5) == [["out", "x"]]
    project.write("outside.py", LIBRARY.replace("out", "result"))
    assert record((0, 2048, 0), 5) == [["result", "x"]]
