"""Which GPU is this process's own, and its arch. Neither question initialises the driver, since
the children that a process forks after that cannot use a GPU."""

import os
import sys
from functools import cache

from tilebuild.errors import DriverError
from tilebuild.runtime import driver

_NOT_INITIALIZED, _SECONDS = 3, 60
_ASK = """
import ctypes
cuda, number, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(number)):
    raise SystemExit
for ordinal in range(number.value):
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    print(end=" sm_")
    for attribute in 75, 76:
        cuda.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
        print(end=str(number.value))
"""


def own() -> int:
    """That of the thread's context. Before there is one, it is the one for the launcher's rank."""
    status, context = driver.bindings().cuCtxGetCurrent()
    if not status and int(context):
        return int(driver.bindings().cuCtxGetDevice()[1])
    rank = os.environ.get("LOCAL_RANK", "").strip()
    return int(rank) if rank.isdecimal() and int(rank) < len(archs()) else 0


def archs() -> list[str]:
    """Of each GPU. Raises DriverError."""
    api = driver.bindings()
    if api.cuCtxGetCurrent()[0] != _NOT_INITIALIZED:
        names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{x}" for x in ("MAJOR", "MINOR"))
        both = [getattr(api.CUdevice_attribute, name) for name in names]
        devices = (api.cuDeviceGet(ordinal)[1] for ordinal in range(api.cuDeviceGetCount()[1] or 0))
        return [
            "sm_{}{}".format(*(api.cuDeviceGetAttribute(x, d)[1] for x in both)) for d in devices
        ]
    if getattr(sys, "frozen", False):  # it has no Python to start
        return [device.arch for device in driver.devices()]
    return _asked_elsewhere(*map(os.environ.get, ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")))


@cache
def _asked_elsewhere(*environment: str | None) -> list[str]:
    import subprocess

    command = [sys.executable, "-IS", "-c", _ASK]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DriverError(f"no other process could ask the driver: {error}") from None
    return [word for word in done.stdout.split() if word.startswith("sm_")]
