"""`generalize`, from the rows to a launch with values that no row has."""

import json
import random
import shutil
import struct
import sys

import numpy as np
import pytest

import tilebuild
from projects import TESTS, launched, variants_of
from standin import Array
from tilebuild.runtime import entry

KERNELS = """
import cuda.tile as ct

@ct.kernel
def fill(out, N: ct.Constant[int], UNREAD: ct.Constant[int], TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.full((TILE,), N * N, out.dtype))

@ct.kernel
def count(out, N: ct.Constant[int]):
    ct.atomic_add(out, 0, N)

@ct.kernel
def narrow(out, N: ct.Constant[int]):
    ct.store(out, (0,), ct.load(out, (0,), (16,)) + ct.static_eval(len(str(N))))

@ct.kernel
def centre(x, ROWS: ct.Constant[int], SCALE: ct.Constant[float]):
    t = ct.load(x, (0 if ROWS == 1 else ct.bid(0),), (64,))
    ct.store(x, (0,), t * (SCALE * 1.4427 / ROWS) - ct.sum(t) * ct.static_eval(TABLE[3]))

TABLE = [float(n) for n in range(100)]
"""
TABLES = """
[kernel.fill]
args = { out = "int32[:]" }
constants = { N = [3, 5], UNREAD = 1, TILE = [16, 32] }
[kernel.count]
args = { out = "int32[:]" }
constants = { N = [1, 2] }
[kernel.centre]
args = { x = "float32[:]" }
constants = { ROWS = [1, 2], SCALE = 0.5 }
"""
NARROW = '[kernel.narrow]\nargs = { out = "int8[:]" }\nconstants = { N = [3, 5, 6, 7, 9] }\n'
TOP = 'generalize = true\nlayouts = "packed"'
OUT = Array(64, "int32")


@pytest.fixture
def built(project, monkeypatch):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    project.configure(TABLES, KERNELS, top=TOP).build()
    return project


@pytest.mark.parametrize("is_live", [False, True])
def test_new_values_take_the_fast_path_within_their_range(built, driver, is_live):
    fill = (built.module() if is_live else built.load()).fill

    def launch(n):
        passed = driver.capture("Qiiiii", lambda: tilebuild.launch(0, (1,), fill, (OUT, n, -n, 16)))
        return struct.unpack("Qiiiii", passed)[3:]

    for n in *range(100, 116), 46340, -46340:
        assert launch(n) == (n, -n, n * n)
    size = len(table := entry.binding_of(fill)[0])
    for n in range(116, 4000):
        assert launch(n) == (n, -n, n * n)
    assert 0 < len(table) == size
    for n in 46341, -46341, 2**40:
        with pytest.raises(tilebuild.NoVariantError, match="46340"):
            launch(n)
    with pytest.raises(tilebuild.NoVariantError, match="TILE"):
        tilebuild.launch(0, (1,), fill, (OUT, 100, 1, 64))
    assert tilebuild.which(0, fill, (OUT, 4, 1, 16)).constants == {"TILE": 16}


def test_other_hints_serve_unless_the_kernel_has_atomics_or_a_float_sum(built, driver):
    kernels = built.module()
    with pytest.warns(RuntimeWarning, match="hints"):
        tilebuild.launch(0, (1,), kernels.fill.replace_hints(occupancy=3), (OUT, 3, 1, 16))
    assert launched(driver, built.name).hints == ()
    with pytest.raises(tilebuild.NoVariantError, match="hints"):
        tilebuild.launch(0, (1,), kernels.count.replace_hints(occupancy=3), (OUT, 1))
    with pytest.raises(tilebuild.NoVariantError, match="hints"):
        tilebuild.launch(0, (1,), kernels.centre.replace_hints(occupancy=3), (Array(64), 2, 0.5))


def test_the_host_computes_what_the_jit_would_fold_on_each_way_that_the_rows_went(built, driver):
    centre = built.load().centre
    for rows, scale in (7, 0.3), (-3, 1e-3), (4096, 2.0):
        passed = driver.capture("Qiiiff", lambda: tilebuild.launch(0, (1,), centre, (Array(64), rows, scale)))  # noqa: B023, E501 # fmt: skip
        assert passed[-4:] == (np.float32(scale) * np.float32(1.4427) / np.float32(rows)).tobytes()
    assert tilebuild.which(0, centre, (Array(64), 1, 0.3)).constants == {"ROWS": 1}
    assert tilebuild.which(0, centre, (Array(64), 7, 0.5)).constants == {}
    with pytest.raises(tilebuild.NoVariantError, match="'ROWS' is 0"):
        tilebuild.launch(0, (1,), centre, (Array(64), 0, 0.3))


def test_a_new_value_sees_a_change_in_a_large_table(built, driver):
    kernels = built.module()
    tilebuild.launch(0, (1,), kernels.centre, (Array(64), 77, 0.5))
    kernels.TABLE[3] = 9.0
    with pytest.raises(tilebuild.NoVariantError, match="has changed"):
        tilebuild.launch(0, (1,), kernels.centre, (Array(64), 78, 0.5))


def test_plan_says_what_was_lifted_and_why_the_rest_was_kept(project):
    output = project.configure(TABLES + NARROW, KERNELS, top=TOP).cli("plan")
    assert "lifted N, from -46340 to 46340" in output and "lifted UNREAD, of any value" in output
    assert "kept TILE: the front end needs a constant" in output
    assert "for a tile's shape. It is built for 16, 32; record or list any other value" in output
    assert "lifted ROWS, equal to 1; or of any value where ROWS != 1 and" in output
    assert "kept N:" in output and "narrow took 5 values" in output


def test_a_kernel_opts_out_and_the_bundle_stays_in_the_first_format(project):
    tables = TABLES.replace("args =", "generalize = false\nargs =")
    bundle = project.configure(tables, KERNELS, top=TOP).build()
    assert len([*variants_of(bundle)]) == 8
    assert json.loads((project.place / "manifest.json").read_text())["format"] == 1


@pytest.mark.slow
def test_a_long_sweep_gives_a_short_file_and_few_variants(project):
    project.write("outside.py", KERNELS)
    project.configure("", None, top='generalize = true\ninclude = "tile.recorded.toml"')
    code = """
import cupy, cuda.tile as ct, outside
out = cupy.zeros(64, "int32")
for n in range(10_000):
    ct.launch(0, (1,), outside.fill, (out, n, 3 * n, 16))
"""
    project.cli("record", "--pretend", "H100", "--", sys.executable, project.write("s.py", code))
    text = (project.root / "tile.recorded.toml").read_text()
    assert text.count("[kernel") == 1 and len(text) < 200_000
    assert len([*variants_of(project.build())]) == 2


PERSISTENT = """
[kernel."rows:persistent"]
args = { x = "int32[:]" }
together = { TILES = [%s], BLOCKS = [4, 8] }
"""


@pytest.fixture
def persistent(project):
    shutil.copy(TESTS / "fixtures/library/rows.py", project.root)
    return lambda tiles: project.configure(PERSISTENT % tiles, None, top=TOP).build()


def test_a_persistent_loop_is_dropped_only_for_calls_that_run_it_once(persistent, project, driver):
    persistent("4, 20")
    kernel, rng = project.load().persistent, random.Random(0)
    for _ in range(500):
        tiles, blocks = rng.randint(-3, 40), rng.randint(9, 40)
        tilebuild.launch(0, (1,), kernel, (OUT, tiles, blocks))
        is_single = launched(driver, project.name).kind == "single-pass"
        assert is_single == (tiles <= blocks)
    assert len(entry.binding_of(kernel)[0]) < 25


def test_a_loop_that_always_repeated_gets_no_single_pass(persistent):
    bundle = persistent("5, 20")
    assert not any(variant.kind == "single-pass" for *_, variant in variants_of(bundle))


def test_a_pasted_miss_adds_what_its_recording_would(rows_pack):
    rows_pack.write("outside.py", KERNELS)
    call = "import cupy, cuda.tile as ct, outside\nct.launch(0, (1,), outside.fill, (cupy.zeros(63, 'i'), 5, 1, {}))"  # noqa: E501
    rows_pack.under("record", call.format(16), "--pretend", "H100")
    before = len([*variants_of(rows_pack.build())])
    report = rows_pack.under("coverage", call.format(32), "--pretend", "H100", "--json", status=1)
    [miss] = json.loads(report[report.index("{\n") :])["misses"]
    with (rows_pack.root / "tile.toml").open("a") as file:
        file.write(miss["why"][miss["why"].index("[[kernel") :])
    assert len([*variants_of(rows_pack.build())]) == 2 * before
