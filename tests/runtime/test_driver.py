"""Streams, contexts, threads, several GPUs, and a driver that is missing or fails."""

import random
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from cuda.bindings import driver as cuda

import tilebuild
from projects import launched, variants_of
from standin import GPU0, GPU1, STREAM0, STREAM1, Array

LAUNCH = 'tilebuild.launch(0, (1,), tilebuild.load("PKG").fill, (Array(16), 16))\n'


def current_context():
    return int(cuda.cuCtxGetCurrent()[1])


def test_kinds_of_stream(driver, zoo):
    class Protocol:
        def __cuda_stream__(self):
            return 0, STREAM0

    class FirstDraft:
        __cuda_stream__ = (0, STREAM0)

    for stream in STREAM0, Protocol(), FirstDraft(), cuda.CUstream(STREAM0):
        driver.stream = 0
        tilebuild.launch(stream, (1,), zoo.copy, (Array(16), Array(16)))
        assert driver.stream == STREAM0


def test_two_gpus_of_different_archs_from_many_threads(driver, project):
    bundle = project.configure(archs='"sm_80", "sm_90"').build()
    kernel, fatbins = project.load().fill, {arch: v.fatbin for _, arch, v in variants_of(bundle)}

    def on_a_bare_thread(stream, base):
        tilebuild.launch(stream, (1,), kernel, (Array(16, base=base), 16))
        return driver.device, current_context()

    with ThreadPoolExecutor(1) as pool:
        for stream, base, device in (
            (STREAM0, GPU0, 0),
            (STREAM1, GPU1, 1),
            (0, GPU1, 1),
            (0, GPU0, 0),
        ):
            assert pool.submit(on_a_bare_thread, stream, base).result() == (device, 0)
        with pytest.raises(ValueError):
            pool.submit(on_a_bare_thread, STREAM0, GPU1).result()
        assert pool.submit(current_context).result() == 0
    assert {ref.sha256 for ref in fatbins.values()} <= tilebuild.runtime.driver._libraries.keys()

    assert on_a_bare_thread(STREAM1, GPU1) == (1, 0x100)
    with pytest.raises(ValueError, match="on GPU 1, but the stream is on GPU 0"):
        on_a_bare_thread(0, GPU1)


def test_a_destroyed_context_stops_only_its_own_default_stream(driver, zoo):
    def work():
        cuda.cuCtxSetCurrent(0x1FF)
        for _ in range(2):
            tilebuild.launch(STREAM0, (1,), zoo.copy, (Array(16), Array(16)))
            with pytest.raises(tilebuild.DriverError, match="CONTEXT_IS_DESTROYED"):
                tilebuild.launch(0, (1,), zoo.copy, (Array(16), Array(16)))
        return current_context()

    before = driver.launches
    with ThreadPoolExecutor(1) as pool:
        assert (pool.submit(work).result(), driver.launches) == (0x1FF, before + 2)


def test_a_torch_default_stream_says_which_gpu_it_is_on(driver, project, monkeypatch):
    class Stream(SimpleNamespace):
        cuda_stream = 0

    monkeypatch.setitem(sys.modules, "torch.cuda", SimpleNamespace(Stream=Stream))
    project.configure(archs='"sm_80", "sm_90"').build()
    kernel, streams = project.load().fill, [Stream(device_index=index) for index in (0, 1)]
    for device in 1, 1, 0, 0, 1:
        own, other = (GPU0, GPU1)[:: -1 if device else 1]
        tilebuild.launch(streams[device], (1,), kernel, (Array(16, base=own), 16))
        assert (driver.device, current_context()) == (device, 0x100)
        with pytest.raises(ValueError, match=f"the stream is on GPU {device}"):
            tilebuild.launch(streams[device], (1,), kernel, (Array(16, base=other), 16))


def test_threads_that_fill_one_table_at_once(driver, zoo):
    kernel, barrier = tilebuild.load("zoo").count, threading.Barrier(8)

    def work(seed):
        rng = random.Random(seed)
        barrier.wait()
        for _ in range(2000):
            out = Array(rng.choice([4, 5, 16]), "int32")
            tilebuild.launch(
                STREAM0, (1,), kernel, (out, rng.getrandbits(20), rng.choice([16, 64]))
            )
            if rng.random() < 0.01:
                kernel._tilebuild[0].clear()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    args = Array(16, "int32"), 7, 64
    sent = driver.capture("Qiii", lambda: tilebuild.launch(0, (1,), kernel, args))
    assert struct.unpack("=Qiii", sent) == (GPU0, 16, 1, 7)
    assert launched(driver).params[2].value() == 64


@pytest.mark.parametrize(
    "function",
    ["cuLaunchKernel", "cuPointerGetAttributes", "cuMemAllocFromPoolAsync", "cuMemcpyHtoDAsync"],
)
def test_a_failed_call_is_named_and_leaks_nothing(driver, zoo, function):
    matrix = Array((16, 16), "int32")
    driver.fail_in, driver.fail_with = function.encode(), 700
    with pytest.raises(
        tilebuild.DriverError, match=f"{function} failed with CUDA_ERROR_ILLEGAL_ADD"
    ):
        tilebuild.launch(STREAM0, (1,), zoo.sum_list, ([matrix], matrix))
    assert (driver.allocations, current_context()) == (0, 0x100)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("driver.version = 12080", "supports CUDA 12.8, and tile kernels need 13.0. Upgrade to"),
        ("driver.fail_in, driver.fail_with = b'cuInit', 100", "CUDA_ERROR_NO_DEVICE"),
        ("driver.fail_in, driver.fail_with = b'cuLibraryLoadData', 221", "libnvidia-gpucomp.so"),
        ("driver.fail_in, driver.fail_with = b'cuLaunchKernel', 221", "libnvidia-gpucomp.so"),
    ],
)
def test_an_unfit_driver(project, setup, message):
    project.configure().build()
    last = project.python(f"{setup}\n{LAUNCH}", status=1).splitlines()[-1]
    assert last.startswith("tilebuild.errors.DriverError") and message in last


def test_no_driver(project):
    project.configure().build()
    probe = "import ctypes\ntry: ctypes.CDLL('libcuda.so.1')\nexcept OSError: print('none')"
    if "none" not in project.python(probe, prelude="", LD_LIBRARY_PATH=""):
        pytest.skip("this machine has a real driver")
    prelude = "import tilebuild\nfrom standin import Array\n"
    output = project.python(LAUNCH, prelude=prelude, status=1, LD_LIBRARY_PATH="")
    assert "DriverError: no NVIDIA driver was found" in output


def test_load_is_lazy_and_a_launch_needs_no_build_tool(project):
    project.configure().build()
    script = """
        import ctypes, os, sys, types
        blocked = ["cuda.tile", "nvidia", "numpy", "setuptools", "tomli", "PKG.kernels"]
        blocked += ["cuda.bindings.nvrtc", "tilebuild.builder"]
        sys.modules.update(dict.fromkeys(blocked))
        def audit(event, args):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if writes and args[0] != os.devnull or event == "os.mkdir":
                raise SystemExit(f"wrote {args[0]}")
        sys.addaudithook(audit)

        import tilebuild
        kernel = tilebuild.load("PKG").fill
        assert "cuda.bindings" not in sys.modules
        assert "libcuda" not in open("/proc/self/maps").read()
        array = {"shape": (16,), "typestr": "<f4", "data": (1 << 44, False)}
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        args = types.SimpleNamespace(__cuda_array_interface__=array), 16
        tilebuild.launch(0, (1,), kernel, args)
        print("launched")
    """
    assert project.python(script, prelude="") == "launched\n"


def test_a_fatbin_is_loaded_once_at_its_first_use(driver, project):
    project.configure("[kernel.fill]\nargs.out = 'int16[:]'\nconstants.TILE = [2, 4]").build()
    before, kernel = driver.loads, project.load().fill
    assert driver.loads == before
    for tile in 2, 4, 2:
        tilebuild.launch(0, (1,), kernel, (Array(16, "int16"), tile))
    assert driver.loads == before + 1
