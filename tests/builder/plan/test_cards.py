"""Cards of one arch differ, and code that was made for one never runs on another."""

import sys

import pytest

LIBRARY = """
import cuda.tile as ct
from cuda.bindings import runtime
SMS = runtime.cudaGetDeviceProperties(0)[1].multiProcessorCount

@ct.kernel
def strides(out):
    for index in range(ct.bid(0), ct.num_tiles(out, 0, (16,)), SMS):
        ct.store(out, (index,), ct.full((16,), 1, out.dtype))

@ct.kernel
def fill(out):
    ct.store(out, (0,), ct.full((16,), 1, out.dtype))
"""
LAUNCH = "import cupy, tilebuild, cuda.tile as ct, lib\nfor kernel in {}: {}.launch(0, (1,), kernel, (cupy.zeros(64),))"  # noqa: E501
LIVE = LAUNCH.format("lib.strides, lib.fill", "ct")


@pytest.fixture
def pack(rows_pack):
    rows_pack.write("lib.py", LIBRARY)
    return rows_pack


@pytest.mark.slow
def test_each_recorded_card_gets_its_own_code(pack):
    pack.under("record", LIVE, "--pretend", "H100-PCIe", "--pretend", "sm_90:100")
    assert 'cards = ["H100-PCIe", "H100:100"]' in (pack.root / "tile.recorded.toml").read_text()
    assert "lib:strides may depend on the card" in pack.cli("build")
    strides, fill = (LAUNCH.format(f"[tilebuild.load('PKG').{n}]", "tilebuild") for n in ("strides", "fill"))  # noqa: E501 # fmt: skip
    for code in LIVE, strides:
        pack.under("coverage", code, "--pretend", "H100:114", "--pretend", "H200:100")
    pack.under("coverage", fill, "--pretend", "H20")
    pack.under("coverage", LIVE, "--pretend", "H20", status=1)
    assert 'Add "sm_90:78" to `cards`' in pack.under(
        "coverage", strides, "--pretend", "H20", status=1
    )

    file = pack.root / "tile.toml"
    file.write_text(f'cards = ["sm_90:78"]\n{file.read_text()}')
    pack.build()
    pack.under("coverage", strides, "--pretend", "H20")


def test_a_count_that_is_not_known_is_asked_for(pack):
    assert "--pretend sm_107:COUNT" in pack.under("record", LIVE, "--pretend", "sm_107", status=1)
    pack.under("record", f"{LIVE}\nassert lib.SMS == 200", "--pretend", "sm_107:200")
    output = pack.cli("record", "--pretend", "H100:many", "--", sys.executable, status=1)
    assert "needs a count of SMs after the colon" in output
