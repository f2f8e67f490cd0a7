"""The numbers that a factory's kernel closes over are lifted as its constants are."""

import json
import struct

import pytest

import tilebuild
from projects import launched
from standin import Array

KERNELS = """
import cuda.tile as ct

def make(n, tile=16, negates=False):
    half = n / 2

    @ct.kernel
    def scale(x, K: ct.Constant[int]):
        t = ct.load(x, (0,), (tile,)) * half + (n * K if n > K else 0)
        ct.store(x, (0,), -t if negates else t)
    return scale

def make_counting(n):
    def helper():
        return n

    @ct.kernel
    def read_twice(x):
        ct.store(x, (0,), ct.full((16,), n + helper(), x.dtype))

    return read_twice

def make_digits(n):
    @ct.kernel
    def digits(x):
        ct.store(x, (0,), ct.full((16,), n + ct.static_eval(len(str(n))), x.dtype))

    return digits
"""
TABLES = """
[kernel.make]
factory = { n = [10, 20, 30], tile = [16, 32] }
args = { x = "float32[:]" }
constants = { K = [2, 3] }
[kernel.make_counting]
factory = { n = [5, 6] }
args = { x = "float32[:]" }
[kernel.make_digits]
factory = { n = [5, 66] }
args = { x = "float32[:]" }
"""
X = Array(64)


@pytest.fixture
def built(project, monkeypatch):
    monkeypatch.setenv("TILEBUILD_STRICT", "1")
    project.configure(TABLES, KERNELS, top='generalize = true\nlayouts = "packed"').build()
    return project


def test_other_numbers_are_passed_at_run_time_under_their_conditions(built, driver):
    def passed(kernel, k):
        sent = driver.capture("Qiiifif", lambda: tilebuild.launch(0, (1,), kernel, (X, k)))
        return struct.unpack("=Qiiifif", sent)[3:], launched(driver, built.name).symbol

    make, loaded = built.module().make, built.load()
    (first, symbol), (second, same) = passed(make(77), 5), passed(make(20), 3)
    assert (first, second) == ((5, 38.5, 77, 385.0), (3, 10.0, 20, 60.0)) and symbol == same
    assert passed(loaded[f"{built.name}.kernels:make(n=20, tile=16)"], 3) == (second, same)
    assert passed(make(77, 32), 5)[1] != symbol
    for kernel, k in (make(77), 77), (make(77, 64), 5), (make(77, negates=True), 5), (make(7.0), 5):
        with pytest.raises(tilebuild.NoVariantError, match=r"factory = \{ n=7"):
            tilebuild.launch(0, (1,), kernel, (X, k))


def test_a_number_that_a_helper_or_python_code_reads_is_kept(built, driver):
    kernels, symbols = built.module(), set()
    for make, numbers in (kernels.make_counting, (5, 6)), (kernels.make_digits, (5, 66)):
        for n in numbers:
            tilebuild.launch(0, (1,), make(n), (X,))
            symbols.add(driver.symbol)
        with pytest.raises(tilebuild.NoVariantError):
            tilebuild.launch(0, (1,), make(777), (X,))
    assert len(symbols) == 4


def test_a_new_comment_still_matches_and_other_code_does_not(built):
    code = "from PKG.kernels import make\nprint(bool(tilebuild.which(0, make(77), (Array(64), 5))))"
    for new, expected in (
        ("t = t  # new\n        ct.store", "True"),
        ("t = t + 1\n        ct.store", "False"),
    ):
        built.write("PKG/kernels.py", KERNELS.replace("ct.store", new, 1))
        assert built.python(code, PYTHONWARNINGS="ignore").split() == [expected]


def test_a_factory_is_one_line_and_its_kernels_keep_their_names(built):
    for command in "plan", "inspect":
        [line] = [x for x in built.cli(command, ".").splitlines() if ":make " in x and "sm_90" in x]
        assert line.split()[2] == "2"
        report = json.loads(built.cli(command, "--json", "."))
        assert len(report["kernels"]) == 10 and report["variants"] == 8
    assert "ok: 8 variants" in built.cli("verify", ".")


def test_a_sweep_of_a_factory_records_its_needs_alone(rows_pack):
    rows_pack.write("library.py", KERNELS)
    sweep = """import cupy, library, tilebuild
x = cupy.zeros(64, "float32")
tilebuild.sweep(lambda n: library.ct.launch(0, (1,), library.make(n), (x, 4)), n=range(1, 200))"""
    assert "2 calls of 1 kernel" in rows_pack.under("record", sweep, "--pretend=H100")
    assert "0 new" in rows_pack.under("record", sweep, "--pretend=H100")
    rows_pack.build()
    assert "199 points served" in rows_pack.under(
        "coverage", sweep, "--pretend=H100", "--fail-on=slow"
    )
