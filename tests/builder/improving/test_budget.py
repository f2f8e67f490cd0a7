"""`budget` and `layouts` make a swept pack smaller, and no recorded call becomes a miss."""

import json
import re
import sys

import pytest

from projects import variants_of

LIBRARY = """
import cuda.tile as ct

@ct.kernel
def double(x, y, N: ct.Constant[int], TILE: ct.Constant[int]):
    for c in range(ct.cdiv(N, TILE)):
        i = (ct.bid(0), c * TILE + ct.arange(TILE, dtype=ct.int32))
        ct.scatter(y, i, ct.gather(x, i) * 2)
"""
SWEEP = """
import cuda.tile as ct, cupy, library, sys, tilebuild

def step(n):
    arrays = (cupy.ones((3, n), "float32") for _ in "xy")
    ct.launch(0, (3,), library.double, (*arrays, n, 128 if n < 1024 else 512))

tilebuild.sweep(step, n=[*map(int, sys.argv[1:])] or range(1, 4097))
"""
TOP = 'generalize = true\ninclude = "tile.recorded.toml"\n'


@pytest.fixture
def pack(project):
    project.write("library.py", LIBRARY)
    project.configure("", None, top=TOP)
    sweep = "--pretend", "H100", "--points", "200", "--", sys.executable, "sweep.py"
    project.write("sweep.py", SWEEP)
    project.cli("record", *sweep)
    project.gate = lambda *options, sizes=(), **x: project.cli(
        "coverage", *options, *sweep, *sizes, **x
    )
    project.size = lambda: sum(map(len, project.files().values()))
    return project


@pytest.mark.slow
def test_a_budget_is_met_by_slow_calls_and_round_sizes_go_last(pack, capfd):
    whole = len([*variants_of(pack.build())])
    size = pack.size()
    pack.configure("", None, top=TOP + 'budget = "1 kB"')
    least = int(re.search(r"takes ([\d,]+) bytes", pack.failure(capfd))[1].replace(",", ""))
    assert least < size / 2

    pack.configure("", None, top=TOP + f"budget = {least}")
    assert re.search(r"[1-9]\d* recorded calls became slow", pack.cli("build"))
    assert pack.size() <= least
    pack.gate()
    pack.gate("--fail-on", "slow", sizes=["4096"], status=1)

    pack.configure("", None, top=TOP + f"budget = {(least + size) // 2}")
    assert len([*variants_of(pack.build())]) < whole and pack.size() <= (least + size) // 2
    pack.gate()
    pack.gate("--fail-on", "slow", sizes=["512", "4096"])

    pack.configure("", None, top=TOP + f"budget = {size}")
    assert "budget" not in pack.cli("build") and len([*variants_of(pack.build())]) == whole


@pytest.mark.slow
def test_the_estimate_is_near_and_fewer_layouts_make_fewer_variants(pack):
    def plan():
        text = pack.cli("plan", "--json", "--cache-dir", "empty")
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]

    before = plan()
    pack.build()
    assert before["estimates"]["sm_90"]["bytes"] == pytest.approx(pack.size(), rel=1 / 3)
    assert (
        before["estimates"]["sm_90"]["kernels"]["library:double"]["multipliers"]["values of TILE"]
        == 2
    )
    pack.configure("", None, top=TOP + 'layouts = ["packed"]')
    assert plan()["variants"] < before["variants"]
    for key in "budget", "max-size":
        pack.configure("", None, top=TOP + f'{key} = "1 kB"')
        assert f"is over `{key}`" in pack.cli("plan")
