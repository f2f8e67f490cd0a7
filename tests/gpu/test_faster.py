"""`tune`, `optimize` and the move to the JIT's code give the JIT's bits, in no more time."""

import json
import sys
import time
from functools import partial

import pytest

from projects import REPOSITORY
from tilebuild.runtime import driver
from tilebuild.runtime.searches import timing

pytestmark = pytest.mark.gpu

# One block would leave a multiprocessor mostly idle, so a higher occupancy is a sure gain.
LIBRARY = """
import cuda.tile as ct, torch

@ct.kernel(occupancy=1)
def centre(x, out, N: ct.Constant[int]):
    total = ct.zeros((1, 1024), ct.float32)
    for j in range(ct.cdiv(N, 1024)):
        total += ct.load(x, (ct.bid(0), j), (1, 1024), padding_mode=ct.PaddingMode.ZERO)
    mean = ct.sum(total, 1) / N
    for j in range(ct.cdiv(N, 1024)):
        tile = ct.load(x, (ct.bid(0), j), (1, 1024)) - mean
        ct.store(out, (ct.bid(0), j), tile.astype(out.dtype))

def run(rows):
    x = torch.randn(rows, 4096, device="cuda").half()
    ct.launch(0, (rows,), centre, (x, torch.empty_like(x), 4096))
"""


TOP = 'generalize = true\ninclude = "tile.recorded.toml"'


def running(code):
    return "--", sys.executable, "-c", f"import library, tilebuild; {code}"


def json_in(text):
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def test_what_tune_finds_is_built_and_is_faster_at_another_size(project, torch):
    project.write("library.py", LIBRARY)
    project.configure("", None, f'"{driver.device(0).arch}"', TOP)

    def under(*command, rows="64, 4096, 16384"):
        return project.cli(*command, *running(f"[*map(library.run, [{rows}])]"))

    under("record")
    project.build()
    found = json_in(under("tune", "--json"))["kernels"]["library:centre"]
    assert found["faster"] == 1 and found["after_us"] < found["before_us"]
    project.build()
    report = json_in(under("compare", "--json", rows="8000"))
    assert report["launches"]["equal"] == 1
    assert report["kernels"]["library:centre"]["time_ratios"][0] < 0.97


MASKED = """
import cuda.tile as ct, torch

@ct.kernel
def total(x, out, N: ct.Constant[int], TILE: ct.Constant[int]):
    at = ct.arange(TILE, dtype=ct.int32)
    values = ct.gather(x, at)
    for _ in ct.static_iter(range(16)):
        values = 0.25 * values * values + 0.5
    ct.scatter(out, ct.bid(0), ct.max(ct.where(at < N, values * at, 0)))

def run(length):
    x, out = torch.rand(8192, device="cuda"), torch.zeros(4096, device="cuda")
    ct.launch(0, (4096,), total, (x, out, length, 8192))
"""


def test_a_capped_length_gives_the_jits_bits_at_both_ends_of_its_band(project, torch):
    project.write("library.py", MASKED)
    project.configure("", None, f'"{driver.device(0).arch}"', TOP)
    project.cli("record", *running("[*map(library.run, [4200, 6001, 8001])]"))
    project.build()
    project.cli("tune", *running("tilebuild.sweep(library.run, length=[4401, 4601])"))
    project.build()
    assert "capped at 5,120" in project.cli("inspect", ".")
    steps = running("[*map(library.run, [4097, 5119, 5120, 5121])]")
    assert json_in(project.cli("compare", "--json", *steps))["launches"]["equal"] == 4


def test_a_slow_call_ends_on_the_jits_code_with_the_same_bits(project, torch):
    args = ", ".join(f'{name} = "float16[:, :]"' for name in ("a", "b", "out"))
    source = (
        (REPOSITORY / "benchmarks/subjects/heavy.py")
        .read_text()
        .replace("128, 256, 64", "64, 64, 32")
    )
    arch, top = f'"{driver.device(0).arch}"', 'layouts = ["packed", "strided"]'
    project.configure(f"[kernel.gemm]\nargs = {{ {args} }}", source, arch, top).build()
    code = """
        import threading, torch, tilebuild
        from PKG import kernels
        tilebuild.activate("PKG")
        a, b = (torch.randint(-3, 4, (512, 512), device="cuda").half().T for _ in "ab")

        def check():
            kernels.multiply(torch.cuda.current_stream(), a, b, out := torch.zeros_like(a))
            return out

        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = check()
        graph.replay()
        assert tilebuild.stats()["jit"] == 1
        outs = [check() for _ in range(3)]
        [thread.join() for thread in threading.enumerate() if thread.name == "tilebuild-jit"]
        assert all(torch.equal(out, a @ b) for out in (captured, *outs, check(), check()))
        assert tilebuild.stats() == {"hits": 0, "slow": 3, "jit": 3, "misses": 0}, tilebuild.stats()
    """
    project.python(code, prelude="")


def test_a_worker_forked_after_available_can_use_the_gpu(project, torch):
    project.configure(archs=f'"{driver.device(0).arch}"').build()
    code = """
        import os, torch, tilebuild
        assert tilebuild.available("PKG")
        if not os.fork():
            tilebuild.launch(0, (1,), tilebuild.load("PKG").fill, (x := torch.zeros(16).cuda(), 16))
            os._exit(int(x.sum()))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 80
    """
    project.python(code, prelude="")


def test_the_hosts_time_is_not_counted_as_the_kernels(torch):
    x = torch.zeros(16, device="cuda")

    def launch(seconds, begin):
        begin()
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
        x.add_(1)

    with timing.stopwatch(0, 0) as watch:
        at_once, later = watch.in_turns([partial(launch, 0), partial(launch, 2e-4)], 15)
    assert min(later) < min(at_once) + 20
