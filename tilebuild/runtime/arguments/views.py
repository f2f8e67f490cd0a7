"""An array that is only an address and a layout, which both our launch and cuda-tile's can read."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from tilebuild.runtime.arguments.kinds import DTYPE_CODES

_CUDA = 2  # DLPack's number for GPU memory
_CAPSULE_NAME = b"dltensor"
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_keep = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda tensor: None)


class View:
    def __init__(
        self,
        address: int,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int] = (),
        device: int = 0,
    ) -> None:
        """Without strides it is in row-major order."""
        self._device, self._sizes = device, (ctypes.c_int64 * (2 * len(shape)))(*shape, *strides)
        start, deleter = ctypes.addressof(self._sizes), ctypes.cast(_keep, ctypes.c_void_p).value
        fields = address, _CUDA, device, len(shape), DTYPE_CODES.get(dtype, 0), start
        packed = struct.pack(
            "PiiiIPP16xP", *fields, start + 8 * len(shape) if strides else 0, deleter
        )
        self._tensor = ctypes.create_string_buffer(packed)

    def __dlpack__(self, **options: Any) -> Any:
        return _new_capsule(self._tensor, _CAPSULE_NAME, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._device
