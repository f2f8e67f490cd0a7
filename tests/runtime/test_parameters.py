"""Every kind of parameter reaches the driver as the bytes that ct.launch sends."""

import ctypes
import dataclasses
import enum
import math
import struct
from functools import partial

import cuda.tile as ct
import numpy as np
import pytest
from cuda.bindings import driver as cuda

import tilebuild
from exported import Exported
from projects import launched
from standin import GPU0, STREAM0, Array, DLPackArray, capsule
from tilebuild.bundle.dtypes import DLPACK

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

V, M = "Qii", "Qiiii"
OUT, INTS = Array(4, "float64"), Array(64, "int32")


class Three(enum.IntEnum):
    VALUE = 3


@pytest.fixture
def live(zoo):
    from zoo import kernels

    return kernels


@pytest.fixture
def same(driver, zoo, live):
    def same(name, layout, *args, grid=(3, 2)):
        seen = []
        for launch, kernel in (ct.launch, getattr(live, name)), (tilebuild.launch, zoo[name]):
            sent = driver.capture(layout, lambda: launch(STREAM0, grid, kernel, args))  # noqa: B023
            seen.append((sent, driver.grid[:], driver.block[:], driver.shared, driver.stream))
        assert seen[0] == seen[1]
        return struct.unpack(f"={layout}", sent)

    return same


def test_arrays_of_each_rank(same):
    assert same("copy", "QQ", Array((), "int8"), Array((), "int8", offset=3)) == (GPU0, GPU0 + 3)
    assert same("copy", V * 2, Array(40), Array(40, strides=[3]))[3:] == (GPU0, 40, 3)
    same("copy", M * 2, Array((5, 7), "float16", [1, 8]), Array((5, 7), "float16", offset=1))
    same("copy", "Qiiiiii" * 2, *[Array((2, 3, 8), "float16")] * 2)


@pytest.mark.parametrize("dtype", list(DLPACK)[:-2])
def test_every_dtype_through_dlpack(same, driver, dtype):
    code, bits, lanes = DLPACK[dtype]
    same(
        "copy", V * 2, *[DLPackArray((32,), code=code, bits=bits, lanes=lanes, byte_offset=16)] * 2
    )
    assert launched(driver).params[0].dtype == dtype


def test_scalars(same):
    sent = same("scalars", V + "if?q", OUT, -7, 0.1, True, -(2**40))
    assert sent[3:] == (-7, np.float32(0.1), True, -(2**40))
    sent = same("scalars", V + "if?q", OUT, Three.VALUE, np.float64(1e300), False, 1)
    assert sent[3:] == (3, math.inf, False, 1)


def test_int64_indexing(same):
    sent = same("wide", "Qqq" + V, Array(2**33, "int8", [2]), Array(64, "int8"))
    assert sent[1:3] == (2**33, 2)


def test_static_extents_and_strides_are_still_passed(same):
    assert same("static", M + V, Array((5, 16), "int32", [24, 1]), INTS)[1:5] == (5, 16, 24, 1)


def test_tuples_and_dataclasses(same):
    from zoo.values import Affine, Mode, Pad

    assert same("pair", "i" + V * 2, (9, INTS), INTS)[0] == 9
    assert same("part_constant", "i" + V, (32, 4), INTS)[0] == 4
    assert same("affine", V + "fi" + V, Affine(Array(8), 0.5, 2), Array(8))[3:5] == (0.5, 2)
    same("options", V, OUT, Mode.SUBTRACT, Pad(7, 2))


def test_a_list_is_uploaded_and_freed(driver, zoo, live):
    args = (
        [Array((3, 4), "int32"), Array((5, 6), "int32", [9, 1], offset=1)],
        Array((16, 16), "int32"),
    )
    ct.launch(STREAM0, (1,), live.sum_list, args)
    theirs, driver.upload_bytes = driver.uploaded(), 0
    sent = driver.capture("Qi" + M, lambda: tilebuild.launch(STREAM0, (1,), zoo.sum_list, args))
    assert driver.uploaded() == theirs == [GPU0, 3, 4, 4, 1, GPU0 + 4, 5, 6, 9, 1]
    assert struct.unpack("=Qi" + M, sent)[1:] == (2, GPU0, 16, 16, 16, 1)
    assert driver.allocations == 0


def test_a_list_is_refused_during_graph_capture(driver, zoo):
    driver.capturing, matrix = 1, Array((16, 16), "int32")
    with pytest.raises(RuntimeError, match="CUDA graph"):
        tilebuild.launch(STREAM0, (1,), zoo.sum_list, ([matrix], matrix))


def test_numbers_that_compare_equal_are_told_apart(driver, zoo):
    values = [1, 1.0, True, 0, 0.0, -0.0, math.nan, -1, 2**32]
    for value in values * 2:
        tilebuild.launch(0, (1,), zoo.number, (OUT, value))
        assert repr(launched(driver).params[1].value()) == repr(value)
    one_as_bits = struct.unpack("q", struct.pack("d", 1.0))[0]
    for value in [False, -1.0, -math.nan, 2**64 - 1, one_as_bits, 5e-324] * 2:
        with pytest.raises(tilebuild.NoVariantError):
            tilebuild.launch(0, (1,), zoo.number, (OUT, value))


def test_symbolic_constants(driver, zoo):
    values = ["", "relu", "naïve", None, ct.float16, ct.bfloat16, (1, 2), (1, 2.0), ()]
    symbols = []
    for value in [*values, ct.PaddingMode.ZERO, np.float16, np.dtype("float16")]:
        tilebuild.launch(0, (1,), zoo.symbol, (OUT, value))
        symbols.append(driver.symbol)
    assert len(set(symbols)) == 10
    assert symbols[-2:] == [symbols[4]] * 2
    for value in ["ReLU", "float16", ct.float32, (1, 2, 3), (True, 2), ct.PaddingMode.NAN]:
        with pytest.raises(tilebuild.NoVariantError):
            tilebuild.launch(0, (1,), zoo.symbol, (OUT, value))


def test_a_runtime_constant_is_a_parameter(driver, zoo, live):
    for kernel in zoo.count, live.count:
        for n in 1, 16, -5:
            sent = driver.capture(V + "i", lambda: tilebuild.launch(0, (1,), kernel, (INTS, n, 16)))  # noqa: B023
            assert struct.unpack("=Qiii", sent)[3] == n


def test_configs_can_be_launched_as_they_are(driver, zoo):
    assert [config.constants for config in zoo.count.configs()] == [{"TILE": 64}, {"TILE": 16}]
    for kernel, count in (zoo.symbol, 10), (zoo.options, 2):
        symbols = set()
        for config in kernel.configs():
            tilebuild.launch(0, (1,), kernel, (OUT, *config.constants.values()))
            symbols.add(driver.symbol)
        assert len(symbols) == count


def test_hints(driver, zoo):
    def hints_of(kernel):
        tilebuild.launch(0, (1,), kernel, (Array(64), Array(64)))
        return dict(launched(driver).hints)

    built = [{"occupancy": 2}, {"occupancy": 8, "opt_level": 1}, {"num_ctas": 2, "occupancy": 2}]
    assert [hints_of(zoo.hinted.replace_hints(**c.hints)) for c in zoo.hinted.configs()] == built
    assert hints_of(zoo.hinted) == built[0]
    assert hints_of(zoo.hinted.replace_hints(num_ctas=ct.ByTarget(sm_90=2, default=1))) == built[2]
    assert len(zoo.hinted.replace_hints(opt_level=3).configs()) == 2
    with pytest.raises(tilebuild.NoVariantError, match="hints are { occupancy = 3 }"):
        hints_of(zoo.hinted.replace_hints(occupancy=3))
    with pytest.raises(TypeError, match="choose from: occupancy"):
        zoo.hinted.replace_hints(ocupancy=2)


def test_programmatic_dependent_launch(driver, zoo):
    for flag in True, False:
        tilebuild.launch(0, (1,), zoo.number, (OUT, 1), programmatic_dependent_launch=flag)
        assert driver.dependent == flag


def test_the_dlpack_exchange_api(driver, zoo):
    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    def describe(array, out):
        ctypes.memmove(out, ctypes.addressof(array.tensor), 48)
        return 0

    api = (ctypes.c_uint64 * 7)(1, 0, 0, 0, 0, ctypes.cast(describe, ctypes.c_void_p).value)

    class Tensor(DLPackArray):
        __dlpack_c_exchange_api__ = capsule(ctypes.addressof(api), b"dlpack_exchange_api", None)
        __dlpack__ = None

    args = Tensor((9,), (2,)), Tensor((9,))
    sent = driver.capture(V * 2, lambda: tilebuild.launch(0, (1,), zoo.copy, args))
    assert struct.unpack("=" + V * 2, sent) == (GPU0, 9, 2, GPU0, 9, 1)


def test_a_list_on_a_gpu_without_memory_pools(driver, zoo, monkeypatch):
    buffers, matrix = tilebuild.runtime.arguments.buffers, Array((16, 16), "int32")
    buffers.memory_pool.cache_clear()
    driver.fail_in, driver.fail_with = b"cuMemPoolCreate", 801

    def address():
        sent = driver.capture(
            "Q", lambda: tilebuild.launch(0, (1,), zoo.sum_list, ([matrix], matrix))
        )
        assert driver.uploaded() == [GPU0, 16, 16, 16, 1]
        return sent

    try:
        assert address() == address()
        driver.fail_in, driver.fail_with = b"cuEventQuery", 600  # its kernel still runs
        assert address() != address()
    finally:
        buffers.memory_pool.cache_clear()


def test_a_list_while_another_stream_captures(driver, zoo):
    driver.capturing, matrix = 2, Array((16, 16), "int32")
    tilebuild.launch(STREAM0, (1,), zoo.sum_list, ([matrix], matrix))
    assert cuda.cuMemAlloc(16)[0] == 900  # the thread's mode is as it was


@pytest.mark.parametrize("typestr", ["<V2", "|V2"])
def test_bfloat16_as_a_void_typestr(same, driver, typestr):
    same("copy", V * 2, *[Array(32, "float16", typestr=typestr)] * 2)
    assert launched(driver).params[0].dtype == "bfloat16"


@pytest.mark.parametrize(("module", "stream"), [("library", -1), ("jaxlib._jax", None)])
def test_a_dlpack_producer_is_asked_for_no_copy(driver, zoo, module, stream):
    asked = []

    def export(self, **keywords):
        asked.append((keywords["stream"], keywords["copy"]))
        return DLPackArray.__dlpack__(self)

    array = type("Array", (DLPackArray,), {"__dlpack__": export, "__module__": module})((32,))
    tilebuild.launch(0, (1,), zoo.copy, (array, Array(32)))
    assert asked == [(stream, False)]


def test_a_dataclass_may_have_any_name(zoo):
    options = dataclasses.make_dataclass("MulticastOptions", ["n"], frozen=True)
    with pytest.raises(tilebuild.NoVariantError, match="MulticastOptions"):
        tilebuild.launch(0, (1,), zoo.symbol, (OUT, options(1)))


def test_a_stride_that_the_kernel_reads_is_passed_as_it_is(project, driver, tmp_path):
    source = """
        import cuda.tile as ct
        def pitch_of(x):
            return x.strides[0]
        @ct.kernel
        def pitch(x, out):
            ct.store(out, (0,), ct.load(x, (0, 0), (1, 16)).reshape((16,)) + pitch_of(x))
    """
    table = '[kernel.pitch]\nargs = { x = "float32[:, :]", out = "float32[:]" }'
    bundle = project.configure(table, source, top='layouts = ["aligned", "strided"]').build()
    exported, kernels = Exported(project.root, tmp_path), (project.module(), project.load())
    launches = [partial(tilebuild.launch, 0, (1,), k.pitch) for k in kernels]
    for launch in *launches, partial(exported.call, "pitch"):
        for rows, stride in (1, 1001), (1, 1000), (0, 7), (2, 1001):
            args = Array((rows, 16), strides=(stride, 1)), Array(16)
            sent = driver.capture("QiiiiQii", partial(launch, args))
            assert struct.unpack("<Qiiii", sent[:24])[3] == stride
    assert bundle.manifest.needs == "0.4"
