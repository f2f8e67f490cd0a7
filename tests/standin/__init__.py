"""Compiles and controls the stand-in driver, and makes arrays that live on its imaginary GPUs."""

import ctypes as c
import subprocess
from pathlib import Path

import numpy as np

GPU0, GPU1, MANAGED, PINNED, HOST = (place << 44 for place in (1, 2, 9, 10, 7))
STREAM0, STREAM1 = 0x1001, 0x2001


class State(c.Structure):
    _fields_ = [
        ("version", c.c_int),
        ("devices", c.c_int),
        ("capability", c.c_int * 4),
        ("capturing", c.c_int),
        ("fail_with", c.c_int),
        ("fail_in", c.c_char * 64),
        *((name, c.c_long) for name in ("calls", "launches", "loads", "allocations")),
        *((name, c.c_long) for name in ("inits", "opened")),
        ("param_count", c.c_int),
        ("param_sizes", c.c_int * 512),
        ("symbol", c.c_char_p),
        ("grid", c.c_uint * 3),
        ("block", c.c_uint * 3),
        ("shared", c.c_uint),
        *((name, c.c_int) for name in ("device", "dependent", "param_bytes", "upload_bytes")),
        ("stream", c.c_size_t),
        ("params", c.c_ubyte * 4096),
        ("upload", c.c_ubyte * 65536),
    ]

    def capture(self, layout, launch):
        """Run `launch` and return its parameter bytes; `layout` has a struct code for each."""
        self.param_count = len(layout)
        self.param_sizes[: len(layout)] = [{"Q": 8, "q": 8, "?": 1}.get(x, 4) for x in layout]
        try:
            launch()
        finally:
            self.param_count = 0
        return bytes(self.params[: self.param_bytes])

    def uploaded(self):
        return np.frombuffer(bytes(self.upload[: self.upload_bytes]), np.int64).tolist()


def build(directory):
    """Compile the driver into `directory`, which can then go on LD_LIBRARY_PATH."""
    library = Path(directory, "libcuda.so.1")
    source = Path(__file__).with_name("libcuda.c")
    flags = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    subprocess.run(["cc", *flags, source, "-o", library, "-ldl"], check=True)
    return library


def attach(library="libcuda.so.1"):
    """Load the driver into this process, with GPU 0 current, and return its state."""
    driver = c.CDLL(str(library), c.RTLD_GLOBAL)
    driver.cuCtxSetCurrent(c.c_size_t(0x100))
    return State.in_dll(driver, "standin")


class Array:
    """A `__cuda_array_interface__` producer. Strides and the offset count elements."""

    def __init__(self, shape, dtype="float32", strides=None, offset=0, base=GPU0, **overrides):
        dtype = np.dtype(dtype)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (shape,) if isinstance(shape, int) else tuple(shape),
            "typestr": dtype.str,
            "data": (base + int(offset * dtype.itemsize), False),
            "strides": strides and tuple(int(s * dtype.itemsize) for s in strides),
            **overrides,
        }


class _Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_size_t),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
        ("manager", c.c_void_p),
        ("deleter", c.CFUNCTYPE(None, c.c_void_p)),
    ]


capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
_keep = c.CFUNCTYPE(None, c.c_void_p)(lambda tensor: None)


class DLPackArray:
    """A DLPack producer; keyword arguments set the fields of its DLTensor."""

    def __init__(self, shape, strides=None, **fields):
        defaults = dict(data=GPU0, device_type=2, ndim=len(shape), code=2, bits=32, lanes=1)
        self.tensor = _Tensor(**{**defaults, **fields}, deleter=_keep)
        self.tensor.shape = (c.c_int64 * len(shape))(*shape)
        if strides is not None:
            self.tensor.strides = (c.c_int64 * len(strides))(*strides)

    def __dlpack__(self, stream=None):
        return capsule(c.addressof(self.tensor), b"dltensor", None)
