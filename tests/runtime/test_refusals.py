"""Calls that must never reach the driver, however many good ones went before."""

import dataclasses
import warnings
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import tilebuild
from standin import GPU0, GPU1, HOST, MANAGED, PINNED, STREAM0, STREAM1, Array, DLPackArray

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

GOOD = Array(64)
Frozen = dataclasses.make_dataclass("Frozen", ["inner"], frozen=True)
CYCLE = Frozen(None)
object.__setattr__(CYCLE, "inner", CYCLE)


def interface(**changes):
    array = Array(64)
    array.__cuda_array_interface__.update(changes)
    return array


BAD_ARRAYS = {
    "negative stride": (Array(64, strides=[-1], offset=64), ValueError, "negative on axis 0"),
    "half an element": (Array(64, strides=[1.5]), ValueError, "no whole element"),
    "split element": (Array(64, offset=0.5), ValueError, "middle of an element"),
    "empty, in a split element": (Array(0, offset=0.5), ValueError, "middle of an element"),
    "big-endian": (Array(64, ">f4"), TypeError, "big-endian"),
    "host": (Array(64, base=HOST), ValueError, "not in CUDA memory"),
    "pinned": (Array(64, base=PINNED), ValueError, "not in CUDA memory"),
    "numpy": (np.zeros(64, "float32"), ValueError, "not in CUDA memory"),
    "null": (Array(64, base=0), ValueError, "no memory"),
    "other GPU": (Array(64, base=GPU1), ValueError, "is on GPU 1"),
    "extent past int32": (Array(2**31), OverflowError, "IndexedWithInt64"),
    "extent that wraps": (Array(2**32 + 64), OverflowError, "IndexedWithInt64"),
    "stride past int32": (Array(2, strides=[2**32 + 1]), OverflowError, "IndexedWithInt64"),
    "span past int32": (Array(64, strides=[2**26]), OverflowError, "too large for int32"),
    "extent past int64": (Array(2**64), OverflowError, "shape"),
    "span past int64": (Array((2**40, 2**40)), OverflowError, "address space"),
    "reach past int64": (Array(2**40, strides=[2**40]), OverflowError, "address space"),
    "negative extent": (Array(-1), ValueError, "negative extent"),
    "complex": (Array(64, "complex64"), TypeError, "dtype"),
    "float8 by size": (interface(typestr="<f1"), TypeError, "dtype"),
    "typestr of bytes": (interface(typestr=b"<f4"), TypeError, "dtype"),
    "empty typestr": (interface(typestr=""), TypeError, "dtype"),
    "shape as a list": (interface(shape=[64]), TypeError, "shape"),
    "shape of floats": (interface(shape=(64.0,)), TypeError, "shape"),
    "rank 65": (interface(shape=(1,) * 65), TypeError, "shape"),
    "too few strides": (interface(strides=()), ValueError, "strides"),
    "too many strides": (interface(strides=(4,) * 64), ValueError, "strides"),
    "short data": (interface(data=(GPU0,)), TypeError, "malformed"),
    "negative address": (interface(data=(-16, False)), TypeError, "address"),
    "address as text": (interface(data=("0", False)), TypeError, "address"),
    "mask": (interface(mask=GOOD), TypeError, "masked"),
    "no keys": (SimpleNamespace(__cuda_array_interface__={1: 2}), TypeError, "malformed"),
    "no dictionary": (SimpleNamespace(__cuda_array_interface__=[]), TypeError, "dictionary"),
    "DLPack on the host": (DLPackArray((64,), device_type=1), ValueError, "not in CUDA memory"),
    "DLPack on GPU 1": (DLPackArray((64,), device_id=1), ValueError, "is on GPU 1"),
    "DLPack negative stride": (DLPackArray((64,), (-1,)), ValueError, "negative"),
    "DLPack least stride": (DLPackArray((64,), (-(2**63),)), ValueError, "stride"),
    "DLPack largest stride": (DLPackArray((64,), (2**63 - 1,)), OverflowError, "address space"),
    "DLPack largest extent": (DLPackArray((2**63 - 1,)), OverflowError, "address space"),
    "DLPack negative rank": (DLPackArray((64,), ndim=-1), ValueError, "malformed"),
    "DLPack huge rank": (DLPackArray((64,), ndim=10**6), ValueError, "malformed"),
    "DLPack no bits": (DLPackArray((64,), bits=0), TypeError, "dtype"),
    "DLPack lanes": (DLPackArray((64,), lanes=2), TypeError, "dtype"),
    "DLPack most lanes": (DLPackArray((64,), bits=255, lanes=65535), TypeError, "dtype"),
    "DLPack no capsule": (type("X", (), {"__dlpack__": lambda *_, **__: 1})(), TypeError, "DLPack"),
    "multicast": (type("MulticastArray", (), {})(), TypeError, "multicast"),
    "numpy scalar": (np.int32(1), TypeError, "numpy.int32"),
    "None": (None, TypeError, "only a ct.Constant"),
    "named tuple": (namedtuple("Pair", "a b")(1, 2), TypeError, "plain tuple"),
    "thawed dataclass": (dataclasses.make_dataclass("D", [])(), TypeError, "not frozen"),
    "cycle": (CYCLE, TypeError, "nested too deeply"),
    "empty list": ([], TypeError, "0 arrays"),
    "list of numbers": ([GOOD, 1], TypeError, "must hold arrays"),
    "ragged list": ([GOOD, Array((2, 2))], TypeError, "differ in dtype or rank"),
    "mixed list": ([GOOD, Array(64, "int32")], TypeError, "differ in dtype or rank"),
    "long list": ([GOOD] * 500, tilebuild.NoVariantError, r"list\[float32"),
    "other dtype": (Array(64, "int32"), tilebuild.NoVariantError, "not (int|float)32"),
    "other rank": (Array((8, 8)), tilebuild.NoVariantError, r"is float32\[:, :\]"),
    "a number": (64, tilebuild.NoVariantError, "is int32"),
}


@pytest.fixture
def refused(driver):
    def refused(error, match, good, bad):
        """`good` and `bad` are launch's arguments."""
        for _ in range(2):
            tilebuild.launch(*good)
            before = driver.launches
            with pytest.raises(error, match=match):
                tilebuild.launch(*bad)
            assert driver.launches == before

    return refused


@pytest.mark.parametrize("case", BAD_ARRAYS)
def test_bad_arrays(zoo, refused, case):
    array, error, match = BAD_ARRAYS[case]
    start = STREAM0, (4,), zoo.copy
    refused(error, match, (*start, (GOOD, GOOD)), (*start, (GOOD, array)))


@pytest.mark.parametrize(
    ("rest", "error", "match"),
    [
        ((2**31, 1.0, True, 1), OverflowError, "'i' of scalars is 2147483648"),
        ((-(2**31) - 1, 1.0, True, 1), OverflowError, "ScalarInt64"),
        ((1, 1.0, True, 2**63), OverflowError, "'big'"),
        ((1, 1.0, True, 2**64), OverflowError, "64 bits"),
        ((1, 1, True, 1), tilebuild.NoVariantError, "'f' is int32, not float32"),
        ((True, 1.0, True, 1), tilebuild.NoVariantError, "'i' is bool_, not int32"),
        ((1, 1.0, 1, 1), tilebuild.NoVariantError, "'b' is int32, not bool_"),
        ((1, 1.0, True), TypeError, "takes 5 arguments"),
    ],
)
def test_bad_scalars(zoo, refused, rest, error, match):
    start, out = (0, (1,), zoo.scalars), Array(4, "float64")
    refused(error, match, (*start, (out, 2**31 - 1, 1.0, True, -(2**63))), (*start, (out, *rest)))


@pytest.mark.parametrize(
    ("grid", "error"),
    [
        ((2**24,), ValueError),
        ((1, 2**70), ValueError),
        ((1, 65536), ValueError),
        ((1, 1, 65536), ValueError),
        ((1, 1, 1, 1), ValueError),
        ((-1,), OverflowError),
        ((0, -1), OverflowError),
        ((1.0,), TypeError),
        ([1], TypeError),
    ],
)
def test_bad_grids(zoo, refused, grid, error):
    rest = zoo.copy, (GOOD, GOOD)
    refused(error, "grid", (0, (2**24 - 1, 65535, 65535), *rest), (0, grid, *rest))


def test_bad_streams_kernels_and_signatures(zoo, refused):
    good = 0, (1,), zoo.copy, (GOOD, GOOD)
    refused(TypeError, "not a stream", good, (None, *good[1:]))
    refused(OverflowError, None, good, (-1, *good[1:]))
    refused(tilebuild.DriverError, "CUDA_ERROR_INVALID_HANDLE", good, (0x9999, *good[1:]))
    refused(ValueError, "is on GPU 0, but the stream is on GPU 1", good, (STREAM1, *good[1:]))
    refused(TypeError, "expected a @ct.kernel", good, (0, (1,), print, ()))
    refused(TypeError, "tuple of the kernel's arguments", good, (*good[:3], [GOOD, GOOD]))
    refused(TypeError, "by position", good, good[:3])
    with pytest.raises(TypeError, match="no keyword argument 'cooperative'"):
        tilebuild.launch(*good, cooperative=True)


def test_fixed_values_are_checked(zoo, refused):
    start, out = (0, (1,), zoo.static), Array(64, "int32")
    good = *start, (Array((5, 16), "int32", [24, 1]), out)
    for bad, match in [
        (Array((5, 16), "int32", [32, 1]), "stride 32 on axis 0, not 24"),
        (Array((5, 8), "int32", [24, 1]), "on axis"),
        (Array((5, 16), "int32", [24, 0]), "stride 0 on axis 1, not 1"),
    ]:
        refused(tilebuild.NoVariantError, match, good, (*start, (bad, out)))


def test_an_empty_grid_does_nothing(driver, zoo):
    before = driver.calls
    for grid in (0,), (5, 0), (1, 1, 0):
        tilebuild.launch(0, grid, zoo.copy, (GOOD, Array(0, "int8", base=0)))
    assert driver.calls == before


def test_managed_memory_and_strides_that_address_nothing_are_fine(driver, zoo):
    odd_keys = {"".join(key): value for key, value in GOOD.__cuda_array_interface__.items()}
    arrays = [Array(64, base=MANAGED), Array(1, strides=[-7.5]), Array(0, base=0, strides=[2**40])]
    for array in [*arrays, SimpleNamespace(__cuda_array_interface__=odd_keys)]:
        before = driver.launches
        tilebuild.launch(0, (1,), zoo.copy, (array, GOOD))
        assert driver.launches == before + 1


def test_a_slow_layout_warns_once_with_the_argument_and_the_reason(driver, project):
    project.configure(top="").build()
    kernel = project.load().fill
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for array in Array(64), Array(63), Array(0), Array(64, strides=[2]), Array(64, offset=1):
            tilebuild.launch(0, (4,), kernel, (array, 16))
    [warning] = caught
    assert "'strided'" in str(warning.message)
    assert "argument 'out' has stride 2 on axis 0, not 1" in str(warning.message)
    assert warning.filename == __file__
