"""`tilebuild compare` finds a wrong result, and takes nothing else for one."""

import json
import shutil
import sys

import pytest

from projects import TESTS, run
from tilebuild.runtime import driver

pytestmark = pytest.mark.gpu

KERNELS = """
import cuda.tile as ct

@ct.kernel
def add(a, out):
    ct.store(out, (0,), ct.load(a, (0,), (16,)) + ct.load(out, (0,), (16,)))

@ct.kernel
def gather(parts, out):
    ct.store(out, (0,), ct.load(parts[0], (0,), (16,)) + ct.load(parts[1], (0,), (16,)))

@ct.kernel
def centre(x, out):
    row = ct.load(x, (ct.bid(0), 0), (1, 1024), padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, (ct.bid(0),), ct.sum(row - ct.sum(row) / 1024, 1))

@ct.kernel
def tally(x, out):
    ct.atomic_add(out, 0, ct.sum(ct.load(x, (ct.bid(0),), (16,))))
"""
TABLES = """
[kernel.add]
args = { a = "float32[:]", out = "float32[:]" }
[kernel.gather]
args = { parts = "list[float32[:]]", out = "float32[:]" }
[kernel.centre]
args = { x = "float32[:, :]", out = "float32[:]" }
[kernel.tally]
args = { x = "float32[:]", out = "float32[:]" }
"""
PROGRAM = """
import multiprocessing, cupy, pytest, torch, tilebuild, cuda.tile as ct
from PKG import kernels as k

def in_a_child():
    a = cupy.ones(16, "float32")
    tilebuild.launch(0, (1,), tilebuild.load("PKG").add, (a, a))
    assert a.sum() == 32

if __name__ == "__main__":
    x = torch.arange(40.0, device="cuda")
    ct.launch(0, (1,), k.add, (x[1:17], x[9:25]))
    assert x[9:11].tolist() == [10, 12]
    out = torch.full((40,), torch.nan, device="cuda")
    ct.launch(0, (1,), k.gather, ([x[:16], x[24:]], out))
    ct.launch(0, (32,), k.centre, (torch.randn(32, 1024, device="cuda"), out))
    ct.launch(0, (4096,), k.tally, (torch.randn(65536, device="cuda"), out))
    with pytest.raises(ValueError, match="axis 1 of the grid"):
        ct.launch(0, (1, 65536), k.tally, (x[:19], out[:19]))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        ct.launch(torch.cuda.current_stream(), (1,), k.add, (x, out))
    (child := multiprocessing.get_context("spawn").Process(target=in_a_child)).start()
    child.join()
    assert child.exitcode == 0
"""


def test_views_lists_noise_atomics_and_children_are_no_difference(project, torch, cupy):
    project.configure(TABLES, KERNELS, top='layouts = "strided"')
    project.build("--archs", driver.device(0).arch)
    command = "--", sys.executable, "-Wignore", project.write("program.py", PROGRAM)
    output = project.cli("compare", "--json", *command)
    report = json.loads(output[output.index("{\n") :])
    found = {name.rpartition(":")[2]: kernel for name, kernel in report["kernels"].items()}
    assert found["add"]["launches"]["equal"] == 2 and found["gather"]["verdict"] == "equal"
    assert {found[name]["verdict"] for name in ("centre", "tally")} <= {"equal", "within rounding"}
    assert all(0 < kernel["time_ratio"] < 10 for kernel in found.values())
    assert sorted(item["why"].partition(":")[0] for item in report["not_compared"]) == [
        "the stream was capturing a graph",
        "tilebuild and the JIT both refuse it",
    ]


@pytest.fixture
def released(tmp_path):
    """Copies a project that an earlier release built."""
    if driver.device(0).arch != "sm_90":
        pytest.skip("the bundles are for sm_90")
    return lambda name: shutil.copytree(TESTS / "fixtures" / name, tmp_path / "released")


RELEASED_CALLS = """
import torch, cuda.tile as ct, library

def array(shape, offset=0):
    return torch.randn(shape + offset if offset else shape, device="cuda")[offset:]

for kernel, args in library.{}(array):
    ct.launch(0, (1,), kernel, args)
"""


@pytest.mark.parametrize(
    "name, calls, count",
    [("format1/live", "calls", 7), ("format2", "recorded", 9), ("format3", "recorded", 4)],
)
def test_a_pack_of_an_earlier_release_gives_the_jits_results(released, torch, name, calls, count):
    command = sys.executable, "-m", "tilebuild", "compare", "--package=pack", "--", sys.executable
    (root := released(name)).joinpath("program.py").write_text(RELEASED_CALLS.format(calls))
    output = run(*command, "program.py", cwd=root)
    assert f"pack: {count} equal, 0 within rounding, 0 different, 0 not compared" in output


def test_the_wrong_result_of_a_release_is_reported(released, torch):
    root = released("format2/wrong")
    code = "import torch, cuda.tile as ct, narrow.kernels as k\n"
    code += "ct.launch(0, (1,), k.narrow, (torch.zeros(16).cuda(), {}))"
    command = sys.executable, "-m", "tilebuild", "compare", "--package=narrow", "--", sys.executable
    assert "1 equal" in run(*command, "-c", code.format(20), cwd=root)
    output = run(*command, "-c", code.format(77), cwd=root, status=1)
    assert "16 of 16 elements of 'out': [0] is 177.0, and the JIT's is -79.0" in output
    assert "narrow.kernels:narrow" in output and "N = 77" in output


PLANTED = """
import cuda.tile as ct

@ct.kernel
def softmax(x, out):
    row = ct.exp(ct.load(x, (ct.bid(0), 0), (1, 1024)).astype(ct.float32))
    y = row / ct.sum(row) - (ct.arange(1024, dtype=ct.int32) == 7).astype(ct.float32)
    ct.scatter(out, (ct.bid(0), ct.arange(1024, dtype=ct.int32)), y.reshape((1024,)).astype(out.dtype))
"""
PLANTS = {
    "nothing": ("", "", "0 different"),
    "small ones are zero": ("row / ct.sum(row)", "0 * row / ct.sum(row)", "elements of 'out'"),
    "3% off": ("row / ct.sum(row)", "1.03 * row / ct.sum(row)", "elements of 'out'"),
    "a write into the gaps": ("astype(out.dtype))", "astype(out.dtype), check_bounds=False)", "in the gaps of 'out'"),
}  # fmt: skip


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("old", "new", "said"), PLANTS.values(), ids=PLANTS)
def test_an_error_planted_in_a_real_kernel_is_found(project, torch, dtype, old, new, said):
    table = f'[kernel.softmax]\nargs = {{ x = "{dtype}[:, :]", out = "{dtype}[:, :]" }}'
    project.configure(table, PLANTED.replace(old, new), top='layouts = "strided"')
    project.build("--archs", driver.device(0).arch)
    project.write("PKG/kernels.py", PLANTED)  # a loaded kernel is compared with this source
    code = f"""
        import torch, tilebuild
        x, out = torch.randn(2, 64, 1024, device="cuda", dtype=torch.{dtype})
        tilebuild.launch(0, (64,), tilebuild.load("PKG").softmax, (x, out[:, :1000]))
    """
    command = "--", sys.executable, "-Wignore", project.write("program.py", code)
    assert said in project.cli("compare", *command, status=int(bool(old)))


def test_a_variant_that_was_never_compared_fails_the_command(project, torch):
    project.configure(TABLES, KERNELS, top='layouts = "strided"')
    project.build("--archs", driver.device(0).arch)
    code = """
        import torch, tilebuild
        k, x = tilebuild.load("PKG"), torch.ones(16, device="cuda")
        tilebuild.launch(0, (1,), k.tally, (x, x.clone()))
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            tilebuild.launch(torch.cuda.current_stream(), (1,), k.add, (x, x))
    """
    command = "--", sys.executable, "-Wignore", project.write("program.py", code)
    assert "ran and was never compared" in project.cli("compare", *command, status=1)
