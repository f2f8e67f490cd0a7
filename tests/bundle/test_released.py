"""Bundles that earlier releases wrote."""

import os
import struct

import cuda.tile as ct
import pytest

import tilebuild
from projects import TESTS, launched
from standin import GPU0, Array
from tilebuild.cli.main import main


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the bundle is for x86-64 hosts")
@pytest.mark.filterwarnings("ignore:tilebuild.*layout")
def test_format_1(driver, monkeypatch):
    monkeypatch.syspath_prepend(TESTS / "fixtures/format1")
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    import released

    assert main(["verify", "released"]) == 0
    source = released.Source(Array((3, 16), strides=[32, 1]), 2)
    constant = 1, -0.0, "a", None, ct.int8, released.Mode.UP
    layout = "Qiiii" + "i" + "Qi" + "?q" + "Qii" + "i"
    for kernel in tilebuild.load("released").everything, released.everything:
        for size, rung in (32, "seen"), (33, "strided"):
            args = source, [Array(8)], (True, 5), Array(size), 7, constant
            sent = driver.capture(layout, lambda: tilebuild.launch(0, (1,), kernel, args))  # noqa: B023
            values = struct.unpack(f"={layout}", sent)
            assert values[:6] + values[7:] == (GPU0, 3, 16, 32, 1, 2, 1, True, 5, GPU0, size, 1, 7)
            assert launched(driver, "released").layout == rung
