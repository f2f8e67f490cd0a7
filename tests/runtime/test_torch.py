"""Tensors read through torch's getters, on a stand-in for torch."""

import ctypes
import struct
import sys
import sysconfig
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

import tilebuild
from projects import TESTS, run
from standin import GPU0, STREAM0, capsule

pytestmark = pytest.mark.filterwarnings("ignore:tilebuild:RuntimeWarning")

FLOAT32, FLOAT64, CPU, CUDA = 6, 7, 0, 1


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path, include = tmp_path_factory.mktemp("torch") / "C.so", sysconfig.get_path("include")
    run("cc", "-shared", "-fPIC", f"-I{include}", TESTS / "standin/torch.c", "-o", path)
    return ctypes.CDLL(str(path))


@pytest.fixture
def torch(library, monkeypatch):
    api = ctypes.addressof(ctypes.c_char.in_dll(library, "exchange_api"))

    class Tensor:
        __slots__ = ("handle",)
        __dlpack_c_exchange_api__ = capsule(api, b"dlpack_exchange_api", None)
        _cdata = property(lambda self: id(self.handle))

        def __init__(self, shape, strides, dtype=FLOAT32, data=GPU0, device=(CUDA, 0)):
            layout = (*shape, 0, 0)[:2] + (*strides, 0, 0)[:2]
            self.handle = struct.pack("9q", data, *device, dtype, len(shape), *layout)

    torch = SimpleNamespace(
        __version__="2.11.0+cu130",
        Tensor=Tensor,
        nn=SimpleNamespace(Parameter=type("Parameter", (Tensor,), {})),
        _C=SimpleNamespace(__file__=library._name),
        described=ctypes.c_long.in_dll(library, "described"),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch


def uses_getters(torch, make, driver, zoo):
    """Launches with tensors of this type, and tells which way they were read."""
    calls = [
        ("Qii", FLOAT32, (9,), (2,)),
        ("Qii", FLOAT64, (16,), (1,)),
        ("Qiiii", FLOAT64, (3, 5), (1, 7)),
    ]
    for _ in range(2):
        torch.described.value = 0
        for layout, dtype, shape, strides in calls:
            args = (make(shape, strides, dtype, GPU0 + 64),) * 2
            sent = driver.capture(layout, lambda: tilebuild.launch(0, (1,), zoo.copy, args))  # noqa: B023
            assert struct.unpack(f"={layout}", sent) == (GPU0 + 64, *shape, *strides)
    return torch.described.value == 0


def test_plain_tensors_are_read_through_the_getters(torch, driver, zoo):
    assert uses_getters(torch, torch.Tensor, driver, zoo)
    assert uses_getters(torch, torch.nn.Parameter, driver, zoo)
    assert not uses_getters(torch, type("Subclass", (torch.Tensor,), {}), driver, zoo)


@pytest.mark.parametrize("change", ["version", "library", "object"])
def test_an_unfamiliar_torch_is_read_its_own_way(torch, driver, zoo, change):
    if change == "version":
        torch.__version__ = "2.110.0"
    elif change == "library":
        torch._C.__file__ = "libm.so.6"
    else:
        torch.Tensor._cdata = 8
    assert not uses_getters(torch, torch.Tensor, driver, zoo)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"device": (CPU, 0)}, ValueError, "not in CUDA memory"),
        ({"device": (CUDA, 1)}, ValueError, "is on GPU 1"),
        ({"data": -1}, RuntimeError, "no storage"),
        ({"data": GPU0 + 2}, ValueError, "middle of an element"),
        ({"dtype": FLOAT64}, tilebuild.NoVariantError, "float64"),
        ({"dtype": 1000}, tilebuild.NoVariantError, "int8"),
        ({"dtype": -1}, tilebuild.NoVariantError, "int8"),
    ],
)
def test_the_getters_let_nothing_through(torch, driver, zoo, fields, error, message):
    assert uses_getters(torch, torch.Tensor, driver, zoo)
    args = torch.Tensor((9,), (2,)), torch.Tensor((9,), (2,), **fields)
    for _ in range(2):
        with pytest.raises(error, match=message):
            tilebuild.launch(STREAM0, (1,), zoo.copy, args)


@pytest.mark.parametrize("method", ["is_neg", "is_conj"])
@pytest.mark.parametrize("version", ["2.11.0", "2.99.0"])
def test_a_lazy_view_is_refused(torch, driver, zoo, method, version):
    torch.__version__, lazy = version, torch.Tensor((9,), (2,))
    setattr(torch.Tensor, method, lambda self: self is lazy)
    tilebuild.launch(0, (1,), zoo.copy, (torch.Tensor((9,), (2,)),) * 2)
    with pytest.raises(ValueError, match=f"pass tensor.resolve_{method[3:]}"):
        tilebuild.launch(0, (1,), zoo.copy, (lazy, lazy))


def test_the_dispatch_keys_are_found_in_the_real_torch(project):
    """Otherwise each launch asks Python about each tensor."""
    if not find_spec("torch"):
        pytest.skip("needs torch")
    code = "import torch\nassert torch_getters._lazy_keys(torch, torch.ones(3))[0]"
    project.python(code, prelude="from tilebuild.runtime.arguments import torch_getters\n")
