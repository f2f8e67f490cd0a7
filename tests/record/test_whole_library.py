"""The kernels that a pack leaves out, and recording on all cards and cores."""

import pytest

from projects import FILL

SWEEPS = """
import cuda.tile as ct, cupy, tilebuild
from ops.a import fill

def step(n, dtype):
    ct.launch(0, (1,), fill, (cupy.ones(n, dtype), 16 if n < 700 else 64))

for dtypes in ["float32"], ["float16", "float32"], ["int32"]:
    tilebuild.sweep(step, n=range(1, 100_000), dtype=dtypes)
"""


def write_library(pack):
    pack.write("ops/__init__.py", "")
    pack.write("ops/a.py", FILL + "other_name = fill\nwith_hints = fill.replace_hints(occupancy=2)")
    pack.write("ops/deep/never_imported.py", FILL.replace("fill", "forgotten"))
    pack.write("ops/deep/__init__.py", "")


@pytest.mark.slow
def test_each_command_names_what_is_left_out_until_it_is_excluded(rows_pack):
    write_library(rows_pack)
    options, gate = ("--pretend=all", "--points=20"), "--fail-on=left-out"
    said = [rows_pack.under("record", SWEEPS, *options), rows_pack.cli("plan")]
    rows_pack.build()
    said += [rows_pack.under("coverage", SWEEPS, *options, gate, status=1)]
    for text in said:
        assert "ops.deep.never_imported:forgotten" in text
        assert "other_name" not in text and "with_hints" not in text
    file = rows_pack.root / "tile.toml"
    file.write_text('exclude = "ops.deep.*"\n' + file.read_text())
    rows_pack.build()
    assert "forgotten" not in rows_pack.under("coverage", SWEEPS, *options, gate)


@pytest.mark.slow
def test_the_file_does_not_depend_on_the_number_of_jobs(rows_pack):
    write_library(rows_pack)
    texts = set()
    for jobs in 1, 3:
        rows_pack.under("record", SWEEPS, "--pretend=all", "--points=50", "--fresh", f"-j{jobs}")
        texts.add((rows_pack.root / "tile.recorded.toml").read_text())
    [text] = texts
    assert '["sm_80", "sm_90"]' in text and "int32" in text
