"""Exports a bundle, compiles that as a shared library, and calls it with Python's arguments."""

import ctypes as c
import dataclasses
import re

import numpy as np

from projects import run
from tilebuild.cli.main import main

STRICT = "-Wall", "-Wextra", "-Wshadow", "-Wundef", "-pedantic", "-Werror"
OK, UNAVAILABLE, NO_VARIANT, BAD_ARGUMENT, DRIVER_ERROR = range(5)


class Grid(c.Structure):
    _fields_ = [(axis, c.c_uint32) for axis in "xyz"]


class CArray(c.Structure):
    _fields_ = [
        ("data", c.c_size_t),
        ("dtype", c.c_int),
        ("ndim", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
    ]


def export(target, directory, prefix="demo"):
    assert main(["export", str(target), "--prefix", prefix, "-o", str(directory)]) == 0
    return directory / f"{prefix}.c"


class Exported:
    def __init__(self, target, directory):
        source, library = export(target, directory), directory / "demo.so"
        flags = "-std=c99", *STRICT, "-O1", "-shared", "-fPIC"
        run("cc", *flags, source, "-o", library, "-lm", "-ldl", "-pthread")
        self.library, self.header = c.CDLL(str(library)), (directory / "demo.h").read_text()
        self.library.demo_last_error.restype = c.c_char_p

    def number(self, member):
        """Of a member of one of the header's enums, which start at 1."""
        [body] = re.findall(rf"enum {{([^}}]*\b{member}\b[^}}]*)}}", self.header)
        return 1 + re.findall(r"\b(?:TB|demo)_\w+", body).index(member)

    def call(self, kernel, args, grid=(1,), stream=0):
        function, grid = getattr(self.library, f"demo_{kernel}"), Grid(*[*grid, 1, 1][:3])
        return function(c.c_size_t(stream), grid, *self._flat(args))

    @property
    def error(self):
        return self.library.demo_last_error().decode()

    def _flat(self, values):
        scalars = {bool: c.c_bool, int: c.c_int64, float: c.c_double, str: str.encode}
        for value in values:
            if dataclasses.is_dataclass(value):
                value = tuple(vars(value).values())
            if isinstance(value, tuple):
                yield from self._flat(value)
            elif hasattr(value, "__cuda_array_interface__"):
                yield c.byref(self._array(**value.__cuda_array_interface__))
            else:
                yield scalars.get(type(value), lambda same: same)(value)

    def _array(self, shape, typestr, data, strides=None, **rest):
        dtype, sizes = np.dtype(typestr), c.c_int64 * len(shape)
        steps = sizes(*(stride // dtype.itemsize for stride in strides)) if strides else None
        code = self.number(f"TB_{dtype.name.upper()}")
        return CArray(data[0], code, len(shape), sizes(*shape), steps)
