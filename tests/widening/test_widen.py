"""From a library's tests to a pack that serves other sizes, on the pretend GPU."""

import re
import shutil
import sys

import pytest

from projects import TESTS

H100 = "--pretend=H100"
ITS_TESTS = """
import sys, numpy, pytest, shop, torch

@pytest.mark.parametrize("rows, width", [(4, 64), (7, 200)])
def test_forward_then_more(rows, width):
    x = torch.randn(rows, width, device="cuda")
    torch.testing.assert_close(shop.normalized(x, width), x / width)
    assert torch.allclose(shop.normalized(x, width), x / width)
    numpy.testing.assert_allclose(shop.normalized(x, width).cpu().numpy(), 0)
    shop.normalized(torch.randn(width, rows, device="cuda").half().T, width)

def test_backward():
    x = torch.randn(5, 96, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    shop.Normalize.apply(x).backward(torch.ones_like(x))

@pytest.mark.parametrize("starts", [[0, 3, 10], [0, 1, 5, 6, 33]])
def test_offsets_and_labels(starts):
    x = torch.randn(starts[-1], 16, device="cuda")
    shop.by_sequence(x, torch.tensor(starts, device="cuda", dtype=torch.int32))
    shop.by_label(x, torch.tensor(starts[:-1], device="cuda"))

def test_a_method_and_a_failure():
    shop.Bumper(32).bump(torch.ones(100, device="cuda"))
    shop.with_a_file(torch.ones(16, device="cuda"), sys.stdout)
    assert False
"""
A_JOB = """
import shop, torch
x = torch.randn(3000, 1504, device="cuda")
shop.normalized(x, 1504)
shop.normalized(torch.randn(1024, 4096, device="cuda").half().T, 1024)
y = torch.randn(1, 520, device="cuda", dtype=torch.bfloat16, requires_grad=True)
shop.Normalize.apply(y).backward(torch.ones_like(y))
shop.by_sequence(x[:, :16].contiguous(), torch.arange(0, 3001, 10, device="cuda").int())
shop.by_label(x[:, :16].contiguous(), torch.arange(999, device="cuda"))
shop.Bumper(32).bump(torch.ones(777, device="cuda"))
"""


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "")


@pytest.mark.slow
def test_tests_are_enough_for_a_pack_that_serves_other_sizes(rows_pack):
    shutil.copy(TESTS / "fixtures/library/shop.py", rows_pack.root)
    tests = sys.executable, "-m", "pytest", "-n2", rows_pack.write("test_shop.py", ITS_TESTS)
    said = rows_pack.cli("widen", H100, "--", *tests)
    assert "1 failed, 5 passed" in said and "status 1" in said
    assert re.search(r"no step: shop:hidden .* its argument file is a ", said)
    script = (rows_pack.root / "sweep.py").read_text()
    assert "normalized(x, width=width)" in script and "Bumper(tile=32).bump(x)" in script
    assert re.search(r"NORMALIZED_WIDTH = range\(\d+, 2049, 8\)", script)
    rows_pack.run(sys.executable, "-m", "ruff", "check", "--select=B,E,F,I,SIM,UP,W", "sweep.py")

    assert "exists already" in rows_pack.cli("widen", H100, "--", *tests, status=1)
    assert (rows_pack.root / "sweep.py").read_text() == script
    sweep = H100, "--points=100", "--", sys.executable, "sweep.py"
    assert "shop:hidden" in rows_pack.cli("record", "-j2", *sweep)
    rows_pack.build()
    assert "0 slow, 0 missed" in rows_pack.under("coverage", A_JOB, H100, "--fail-on=slow")


def test_cupy_in_a_child_process_with_a_switch_of_the_library(rows_pack):
    rows_pack.write(
        "lib.py",
        """
        import os, cuda.tile as ct

        @ct.kernel
        def clear(x, TILE: ct.Constant[int]):
            ct.store(x, (0, 0), ct.zeros((1, TILE), x.dtype))

        def run(x):
            assert x.shape[0] != 1, "a height that it does not take"
            if os.environ.get("LIB_TILES") == "on" and os.environ.get("LIB_TOKEN"):
                ct.launch(0, (1,), clear, (x, 16 if x.shape[1] < 1000 else 64))
        """,
    )
    child = "import cupy, lib; lib.run(cupy.ones((8, 64), 'float32')[::2])"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    rows_pack.under("widen", code, H100, "-o", "own.py", LIB_TILES="on", LIB_TOKEN="hush")
    script = (rows_pack.root / "own.py").read_text()
    assert 'setdefault("LIB_TILES", "on")' in script and "hush" not in script
    assert "torch" not in script and "gaps=" in script
    said = rows_pack.cli(
        "record", H100, "--points=100", "--", sys.executable, "own.py", LIB_TOKEN=1
    )
    assert said.count("passed over the points that raise AssertionError") == 1
    assert "64" in (rows_pack.root / "tile.recorded.toml").read_text()


def test_with_no_launch_nothing_is_written(rows_pack):
    assert "launched no kernel" in rows_pack.under("widen", "import rows", H100, status=1)
    assert not (rows_pack.root / "sweep.py").exists()
