"""What only a real driver and the real array libraries can show."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import tilebuild
from tilebuild.cli.main import main
from tilebuild.runtime import _native, driver
from tilebuild.runtime.arguments import torch_getters

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")]


@pytest.fixture
def out(torch):
    out = torch.zeros(64, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    return out


def test_every_kind_of_stream(zoo, torch, cupy, out):
    numba = pytest.importorskip("numba.cuda")
    side = torch.cuda.Stream()

    class Protocol:
        def __cuda_stream__(self):
            return 0, side.cuda_stream

    streams = [0, 1, 2, side.cuda_stream, side, torch.cuda.default_stream(), Protocol()]
    streams += [cupy.cuda.Stream(), cupy.cuda.Stream.null, cupy.cuda.Stream.ptds]
    streams += [numba.stream(), numba.default_stream(), driver.api().CUstream(side.cuda_stream)]
    for number, stream in enumerate([*streams, torch.Stream("cuda")], 1):
        tilebuild.launch(stream, (1,), zoo.count, (out, number, 64))
        torch.cuda.synchronize()
        assert out.tolist() == [number] * 64, stream


def test_numba_managed_and_requires_grad_arrays(zoo, torch, cupy):
    numba = pytest.importorskip("numba.cuda")
    source = torch.randn(16, device="cuda", requires_grad=True)
    managed = cupy.ndarray(16, "float32", cupy.cuda.malloc_managed(64))
    for target in (numba.device_array(16, "float32"), managed):
        tilebuild.launch(0, (1,), zoo.copy, (torch.nn.Parameter(source), target))
        tilebuild.launch(0, (1,), zoo.copy, (source, target))
        assert cupy.asarray(target).tolist() == source.tolist()


def test_torchs_getters_and_its_exchange_api_agree(torch):
    class Subclass(torch.Tensor):
        pass

    def reading(tensor):
        return _native.read(table, 0, (tensor,))[0][:2]

    table = _native.Table("kernel", ("x",), (b"",))
    for dtype in torch.bool, torch.uint16, torch.bfloat16, torch.float8_e5m2, torch.float64:
        x = torch.empty(4, 6, 16, dtype=dtype, device="cuda")
        for view in (
            x,
            x[1:, ::2],
            x.mT,
            x[0, 0, 3],
            x[0, 0].expand(5, 16),
            x.view(2, 2, 2, 3, 4, 4),
        ):
            own = reading(view.as_subclass(Subclass))
            assert reading(view) == reading(view) == own
    if torch.__version__.startswith(torch_getters._VERSIONS):
        assert torch_getters._getters(torch) and torch_getters._lazy_keys(torch, x)[0]
    with pytest.raises((RuntimeError, BufferError)):
        reading(x[0].to_sparse())


def test_a_new_context_at_an_old_address_gets_its_own_functions(zoo, cupy):
    for number in range(1, 4):
        context = driver.call("cuCtxCreate", None, 0, driver.call("cuDeviceGet", 0))
        try:
            address, result = driver.call("cuMemAlloc", 256), np.zeros(64, "int32")
            interface = {"shape": (64,), "typestr": "<i4", "data": (int(address), False)}
            out = SimpleNamespace(__cuda_array_interface__=interface)
            tilebuild.launch(0, (1,), zoo.count, (out, number, 64))
            driver.call("cuMemcpyDtoH", result, address, 256)
            assert result.tolist() == [number] * 64
        finally:
            driver.call("cuCtxDestroy", context)


def test_green_contexts(zoo, torch, out):
    cuda, device = driver.api(), driver.call("cuDeviceGet", 0)
    kind = cuda.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = driver.call("cuDeviceGetDevResource", device, kind)
    [part] = driver.call("cuDevSmResourceSplitByCount", 1, whole, 0, 16)
    share = driver.call("cuDevResourceGenerateDesc", [part], 1)
    green = driver.call("cuGreenCtxCreate", share, device, 1)  # CU_GREEN_CTX_DEFAULT_STREAM
    inside = driver.call("cuGreenCtxStreamCreate", green, 1, 0)  # CU_STREAM_NON_BLOCKING
    contexts = driver.call("cuCtxFromGreenCtx", green), driver.call("cuCtxGetCurrent")
    cases = itertools.product(contexts * 2, (inside, torch.cuda.Stream().cuda_stream, 0))
    for number, (context, stream) in enumerate(cases, 1):
        driver.call("cuCtxPushCurrent", context)
        try:
            tilebuild.launch(stream, (1,), zoo.count, (out, number, 64))
            driver.call("cuStreamSynchronize", stream)
        finally:
            assert int(driver.call("cuCtxPopCurrent")) == int(context)
        assert out.tolist() == [number] * 64


def test_host_memory_and_negative_strides_are_refused(zoo, torch, cupy):
    numba = pytest.importorskip("numba.cuda")
    good = cupy.zeros(16, "float32")
    host = np.zeros(16, "float32")
    disguised = type("Disguised", (), {"__cuda_array_interface__": host.__array_interface__})()
    pinned = torch.zeros(16).pin_memory()
    for bad in (host, disguised, torch.zeros(16), pinned, numba.mapped_array(16, "float32")):
        with pytest.raises(ValueError, match="not in CUDA memory"):
            tilebuild.launch(0, (1,), zoo.copy, (bad, good))
    with pytest.raises(ValueError, match="negative"):
        tilebuild.launch(0, (1,), zoo.copy, (good[::-1], good))


def test_arrays_past_int32(zoo, torch):
    big = torch.zeros(63 * 2**26 + 1, dtype=torch.int8, device="cuda")
    big[:: 2**26] = torch.arange(64)
    out = torch.zeros(64, dtype=torch.int8, device="cuda")
    tilebuild.launch(0, (1,), zoo.wide, (big[:: 2**26], out))
    assert out.tolist() == list(range(64))
    with pytest.raises(OverflowError):
        tilebuild.launch(0, (4,), zoo.copy, (big[:: 2**26], out))


def test_may_alias(zoo, out):
    tilebuild.launch(0, (1,), zoo.shift_twice, (out, out))
    assert out.tolist() == [2] * 64


def test_every_config_of_a_hinted_kernel(zoo, torch):
    for config in zoo.hinted.configs():
        source, target = torch.randn(64, device="cuda"), torch.zeros(64, device="cuda")
        tilebuild.launch(0, (1,), zoo.hinted.replace_hints(**config.hints), (source, target))
        assert torch.equal(source, target)


def test_graph_capture_on_a_side_stream(zoo, torch, out, monkeypatch):
    monkeypatch.setattr(driver, "_libraries", {})  # so the fatbin is loaded during the capture
    kernel, source = tilebuild.load("zoo").pair, torch.zeros_like(out)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=(side := torch.cuda.Stream())):
        tilebuild.launch(side, (1,), kernel, ((3, source), out))
        with pytest.raises(RuntimeError, match="CUDA graph"):
            tilebuild.launch(side, (1,), zoo.sum_list, ([source.view(8, 8)], out.view(8, 8)))
    assert not out.any()
    source.fill_(4)
    graph.replay()
    assert out.tolist() == [7] * 64


def test_lists_on_many_streams_keep_their_own_arrays(zoo, torch):
    streams = [torch.cuda.Stream() for _ in range(4)]
    values = torch.arange(400, dtype=torch.int32, device="cuda")[:, None, None].repeat(1, 16, 16)
    sums = torch.zeros_like(values)
    torch.cuda.synchronize()
    for i in range(400):
        tilebuild.launch(streams[i % 4], (1,), zoo.sum_list, ([values[i]] * (1 + i % 3), sums[i]))
    torch.cuda.synchronize()
    assert sums[:, 5, 5].tolist() == [i * (1 + i % 3) for i in range(400)]


def test_threads_without_a_context_are_left_without_one(zoo, torch, cupy):
    outs = [cupy.zeros(64, "int32") for _ in range(8)]
    side, contexts = torch.cuda.Stream(), []
    torch.cuda.synchronize()

    def work(number):
        for _ in range(200):
            tilebuild.launch(side if number % 2 else 0, (1,), zoo.count, (outs[number], number, 64))
        contexts.append(int(driver.call("cuCtxGetCurrent")))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    torch.cuda.synchronize()
    assert contexts == [0] * 8
    assert [out.tolist() for out in outs] == [[number] * 64 for number in range(8)]


def test_a_search_times_the_shipped_candidates(zoo, torch, out):
    from zoo.kernels import count

    from tilebuild.cutile.hooks import Search
    from tilebuild.runtime.searches.search import over_bundles

    blocks = {16: 200_000, 32: 1, 64: 1}
    grid, args = lambda t: (blocks[t],), lambda t: (out, 9, t)
    result = over_bundles(Search(list(blocks), 0, grid, count, args, None, {"quiet": False}))
    assert result.best.config == 64
    assert [failure[0] for failure in result.failures] == [32]


def test_verify_and_doctor_load_on_the_gpu(zoo, capsys):
    assert main(["verify", "zoo"]) == 0
    assert " 0 loaded" not in capsys.readouterr().out
    assert main(["doctor", "zoo"]) == 0


def test_jax_arrays_are_taken_and_a_lazily_negated_view_is_refused(zoo, torch, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    source, target = jax.numpy.arange(16.0).block_until_ready(), torch.zeros(16, device="cuda")
    tilebuild.launch(0, (1,), zoo.copy, (source, target))
    assert target.tolist() == source.tolist()
    with pytest.raises((TypeError, ValueError), match="neg"):
        tilebuild.launch(0, (1,), zoo.copy, (torch._neg_view(target), target))


def test_a_list_launch_leaves_another_streams_capture_whole(zoo, torch):
    values = torch.ones(16, 16, dtype=torch.int32, device="cuda")
    sums, side = torch.zeros_like(values), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        doubled = values * 2
        tilebuild.launch(side, (1,), zoo.sum_list, ([values] * 3, sums))
    graph.replay()
    torch.cuda.synchronize()
    assert (sums[5, 5], doubled[5, 5]) == (3, 2)
