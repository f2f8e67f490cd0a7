"""record and coverage on the pretend GPU, with a CPU build of torch and no CuPy."""

import os
import sys
import tomllib

import pytest

from projects import FILL, FILL_TABLE, TESTS, variants_of

H100 = "--pretend", "H100"
TORCH = "import torch, rows\n"


def recorded(pack):
    return tomllib.loads((pack.root / "tile.recorded.toml").read_text())["kernel"]


@pytest.mark.slow
def test_threads_children_autocast_and_backward(rows_pack):
    code = """
import multiprocessing, threading, torch, rows

def run(count):
    rows.scaled(torch.ones(count, 256).cuda(), 1.0)

if __name__ == "__main__":
    for kind, count in (threading.Thread, 1), (multiprocessing.get_context("spawn").Process, 2):
        job = kind(target=run, args=(count,))
        job.start(), job.join()
    layer = torch.nn.Linear(256, 256).to("cuda")
    with torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda", torch.bfloat16):
        rows.doubled(layer(torch.randn(3, 256, device="cuda"))).mul(2).sum().backward()
    assert layer.weight.grad.is_cuda
    labels = torch.arange(10, device="cuda") * 3
    assert labels.max().item() == 27 and not torch.ones(2).is_cuda
"""
    assert rows_pack.under("record", code, *H100).count("no kernel runs") == 1
    text = (rows_pack.root / "tile.recorded.toml").read_text()
    assert "ROWS = [1, 2]" in text and "ROWS = 3" in text and "bfloat16" in text
    assert '"int32"' in text  # only the backward pass has it


def test_a_compiled_function_runs_as_it_is(rows_pack):
    code = """
torch.compiler.reset()
torch.compiler.cudagraph_mark_step_begin()
torch.compile(rows.scaled, mode="reduce-overhead")(torch.ones(5, 256).cuda(), 1.0)
"""
    rows_pack.under("record", TORCH + code, *H100)
    assert "ROWS = 5" in (rows_pack.root / "tile.recorded.toml").read_text()


@pytest.mark.slow
def test_each_card_is_asked_and_the_gate_runs_the_real_dispatch(rows_pack):
    cards = *H100, "--pretend", "sm_80"
    code = (
        TORCH + "for n in {}: rows.scaled(torch.empty(n, 4096, device='cuda', dtype=torch.{}), 1.0)"
    )
    rows_pack.under("record", code.format((1, 300), "half"), *cards)
    tiles = {(arch, variant.params[-1].text) for _, arch, variant in variants_of(rows_pack.build())}
    assert tiles == {("sm_90", "128"), ("sm_80", "64")}
    output = rows_pack.under("coverage", code.format((77, 10**5), "half"), *cards)
    assert "on sm_80, sm_90" in output and "0 hit on a slow layout, 0 misses" in output
    assert " 1 miss, " in rows_pack.under("coverage", code.format([7], "float"), *H100, status=1)


def test_a_failure_after_reading_a_result_names_the_line_and_keeps_the_rows(rows_pack):
    test = (
        TORCH
        + "def test():\n    y = rows.scaled(torch.ones(2, 8).cuda(), 2.0)\n    assert y.sum() == 32"
    )
    command = sys.executable, "-m", "pytest", rows_pack.write("test_it.py", test)
    output = rows_pack.cli("record", *H100, "--", *command, status=1)
    assert "test_it.py:4" in output.partition("1 failed")[2]
    assert recorded(rows_pack)["rows:scale"]["constants"]["ROWS"] == 2


def test_cuda_bindings(rows_pack):
    code = """
from cuda.bindings import driver as cu, runtime as rt
assert cu.cuInit(0) == (cu.CUresult.CUDA_SUCCESS,) == (cu.cuMemsetD8Async(8, 0, 8, 0)[0],)
count = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
assert cu.cuDeviceGetAttribute(count, cu.cuCtxGetDevice()[1]) == (0, 108)
status, device = rt.cudaGetDevice()
assert status is rt.cudaError_t.cudaSuccess and rt.cudaGetDeviceProperties(device)[1].major == 8
assert rt.cudaDeviceGetAttribute(rt.cudaDeviceAttr.cudaDevAttrL2CacheSize, 0)[1] == 40 << 20
try:
    rt.cudaDeviceGetAttribute(rt.cudaDeviceAttr.cudaDevAttrPciBusId, 0)
except Exception:
    pass
status, memory = cu.cuMemAlloc(64)
given, back = __import__("numpy").arange(8), __import__("numpy").zeros(8, int)
cu.cuMemcpyHtoD(memory, given, 64), cu.cuMemcpyDtoH(back, memory, 64), cu.cuMemFree(memory)
assert (given == back).all() and int(cu.cuStreamCreate(0)[1])
rt.cudaGraphicsUnregisterResource(0)
"""
    output = rows_pack.under("record", code, "--pretend", "A100", status=1)
    assert "workload.py:10: a query of PciBusId cannot run on the pretend GPU" in output
    assert "workload.py:17: cudaGraphicsUnregisterResource cannot run" in output
    assert "had computed, at workload.py:15" in output


@pytest.mark.slow
def test_the_advice_on_a_packs_miss_builds_only_its_archs(rows_pack):
    code = TORCH + "rows.scaled(torch.empty(4, 256, device='cuda', dtype=torch.{}), 1.0)"
    rows_pack.under("record", code.format("half"), *H100)
    rows_pack.build()
    report = rows_pack.under("coverage", code.format("float"), *H100, status=1)
    lines = report.rpartition("end of tile.toml:")[2].partition("left out:")[0]
    with (rows_pack.root / "tile.toml").open("a") as file:
        file.writelines(line for line in lines.splitlines(True) if line.startswith(" "))
    assert rows_pack.build().archs == ("sm_90",)
    rows_pack.under("coverage", code.format("float"), *H100)


@pytest.mark.slow
def test_loaded_kernels_are_recorded_until_the_bundle_serves_them(project):
    table = FILL_TABLE + "hints = { occupancy = 2 }"
    project.configure(table, top='layouts = ["packed", "strided"]\ninclude = "tile.recorded.toml"')
    code = """
        import sys, cupy, tilebuild
        out = cupy.zeros(int(sys.argv[1]), sys.argv[2])
        tilebuild.launch(0, (1,), tilebuild.load("PKG").fill, (out, 16))
    """
    call = *H100, "--", sys.executable, project.write("calls.py", code)
    unbuilt, missed, slow = (64, "int8"), (64, "int16"), (9, "float32")
    for arguments in unbuilt, missed, slow:
        assert "1 new" in project.cli("record", *call, *arguments)
        bundle = project.build()
        project.cli("coverage", "--fail-on=slow", *call, *arguments)
    assert {v.hints for *_, v in variants_of(bundle) if v.params[0].dtype == "float32"} == {
        (("occupancy", 2),)
    }
    assert "so it is listed already" in project.cli("record", *call, 64, "float32")


def test_the_gate_does_not_blame_a_crash_on_the_pack(rows_pack):
    code = TORCH + "rows.scaled(torch.empty(4, 256, device='cuda'), 1.0)"
    rows_pack.under("record", code, *H100)
    rows_pack.build()
    output = rows_pack.under("coverage", "import absent", *H100, status=1)
    assert "failed with status 1" in output and "unused:" not in output and "tileiras" not in output


def test_cupy(rows_pack):
    code = """
import cupy as cp, cuda.tile as ct, rows
with cp.cuda.Stream() as stream:
    x = (cp.arange(640, dtype=cp.float32).reshape(10, 64) * 2)[:, 1:]
    assert int(x[0, 0]) == 2
    ct.launch(cp.cuda.get_current_stream(), (1,), rows.shift, (x, 1))
    stream.synchronize()
cp.RawKernel("", "k")((1,), (1,), ())
"""
    output = rows_pack.under("record", code, *H100, status=1)
    assert "workload.py:8: cupy.RawKernel cannot run on the pretend GPU" in output
    assert recorded(rows_pack)["rows:shift"]["args"]["x"]["seen"]["base"] == 1


@pytest.mark.slow
def test_jax(rows_pack):
    pytest.importorskip("jax")
    code = "import jax, rows\nfor n in {}: jax.jit(rows.for_jax)(jax.numpy.ones((n, 64), '{}'))"
    rows_pack.under("record", code.format((2, 3), "float32"), *H100)
    assert recorded(rows_pack).keys() == {"rows:scale", "rows:shift"}
    rows_pack.build()
    assert "2 variants hit" in rows_pack.under("coverage", code.format([4], "float32"), *H100)
    output = rows_pack.under(
        "coverage", code.format([4], "float16"), *H100, status=1, TILEBUILD_STRICT=1
    )
    assert "TILEBUILD_STRICT forbids the JIT. rows:scale has no variant" in output


def test_a_candidate_that_does_not_compile_is_left_out(rows_pack):
    rows_pack.write("outside.py", FILL)
    code = """
import cupy, cuda.tile as ct, outside
args = lambda tile: (cupy.zeros(64), tile)
ct.tune.exhaustive_search([16, 24, 32], 0, lambda tile: (1,), outside.fill, args)
"""
    rows_pack.under("record", code, *H100)
    file = rows_pack.root / "tile.recorded.toml"
    assert recorded(rows_pack)["outside:fill"]["constants"]["TILE"] == [16, 32]
    file.write_text(file.read_text().replace("[16, 32]", "[16, 24, 32]"))  # as 0.2 recorded it
    assert "left out" in rows_pack.cli("build")
    assert {v.params[1].text for *_, v in variants_of(rows_pack.build())} == {"16", "32"}


BY_CARD = """
import cuda.tile as ct, torch
WIDTH = 64 if torch.cuda.get_device_capability() >= (9, 0) else 32

@ct.kernel
def fill(out):
    ct.store(out, (0,), ct.full((16,), WIDTH, out.dtype))
"""


@pytest.mark.slow
def test_a_global_that_depends_on_the_card_is_built_for_each(project):
    project.configure(
        '[kernel.fill]\nargs = { out = "float32[:]" }', BY_CARD, '"sm_80", "sm_90"'
    ).build()
    code = "import cupy, cuda.tile as ct, PKG.kernels as k\n"
    code += "ct.launch(0, (1,), k.fill, (cupy.zeros(64, 'f'),))"
    command = "--", sys.executable, project.write("s.py", code)
    assert "2 variants hit" in project.cli("coverage", *H100, "--pretend", "A100", *command)
    project.write("PKG/kernels.py", BY_CARD.replace("WIDTH = 64", "WIDTH = 32"))
    assert "has changed" in project.cli("coverage", *H100, *command, status=1)
    project.cli("coverage", "--pretend", "A100", *command)


def test_an_import_error_names_the_authors_line(project, capfd):
    project.configure(kernels=FILL + "import torch\ntorch.zeros(1, device='cuda:3')\n")
    assert "PKG/kernels.py:8" in project.failure(capfd)


def test_code_with_no_framework(rows_pack):
    code = """
import types, cuda.core, cuda.tile as ct, rows
from cuda.bindings import driver
gpu = cuda.core.Device(0)
gpu.set_current()
assert gpu.compute_capability == (9, 0) and gpu.properties.multiprocessor_count == 132
for address in driver.cuMemAlloc(1024)[1], gpu.allocate(1024).handle + 4:
    about = dict(shape=(4, 64), typestr="<f4", data=(int(address), False), version=3)
    ct.launch(gpu.create_stream(), (1,), rows.shift, (types.SimpleNamespace(__cuda_array_interface__=about), 1))
gpu.create_graph_builder()
"""  # noqa: E501
    output = rows_pack.under("record", code, *H100, status=1)
    assert (
        "2 calls" in output
        and "workload.py:10: the pretend GPU has no Device.create_graph" in output
    )


def test_a_capture_is_reported_and_a_shape_from_unknown_values_is_named(rows_pack):
    code = """import torch, rows
x = torch.zeros(3, 64, device="cuda")
with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=torch.cuda.Stream()):
    y = rows.scaled(x[: 2 + torch.cuda.is_current_stream_capturing()], 1.0)
assert 0 < len(y[y > 0.5]) < y.numel()
assert len(y[torch.arange(3).cuda() > 0]) == 2
"""
    output = rows_pack.under("record", code, *H100)
    assert "follows from values that no kernel had computed, at workload.py:5. A real" in output
    assert recorded(rows_pack)["rows:scale"]["constants"]["ROWS"] == 3


@pytest.mark.slow
def test_the_gate_fails_for_a_card_that_launched_nothing(rows_pack):
    code = (
        TORCH
        + "import tilebuild as t\nif t.available('PKG'): rows.scaled(torch.ones(2, 8).cuda(), 1.0)"
    )  # noqa: E501
    rows_pack.under("record", code, *H100)
    rows_pack.build()
    output = rows_pack.under("coverage", code, *H100, "--pretend", "B200", status=1)
    assert "nothing was launched on B200" in output and "0 misses" in output


CHECKS = """
import importlib.metadata, shutil, subprocess
USABLE = bool(
    shutil.which("tileiras")
    or not subprocess.run("command -v tileiras", shell=True).returncode
    or "nvidia-cuda-tileiras" in {found.name for found in importlib.metadata.distributions()}
)
"""


@pytest.mark.slow
def test_the_gate_hides_the_compiler_and_the_cure_in_the_docs_works(rows_pack):
    rows_pack.write("library.py", CHECKS)
    rows_pack.write("bin/tileiras", "#!/bin/sh\n").chmod(0o755)
    path = {"PATH": f"{rows_pack.root / 'bin'}:{os.environ['PATH']}"}
    code = (
        TORCH + "import PKG, library as l\nif l.USABLE: rows.scaled(torch.ones(2, 8).cuda(), 1.0)"
    )
    rows_pack.under("record", code, *H100, **path)
    rows_pack.build()
    assert "never reached" in rows_pack.under("coverage", code, *H100, status=1, **path)
    page = (TESTS.parent / "docs/deploying.md").read_text()
    [cure] = [block for block in page.split("```text\n") if "mock.patch" in block]
    rows_pack.write("PKG/__init__.py", cure.partition("```")[0])
    rows_pack.under("coverage", code, *H100, **path)


def test_a_context_has_the_cards_sms(rows_pack):
    code = """from cuda.bindings import driver as d
kind = d.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
assert d.cuCtxGetDevResource(d.cuCtxGetCurrent()[1], kind)[1].sm.smCount == 114"""
    rows_pack.under("record", code, "--pretend", "H100:114")
