"""The CUDA driver, through cuda-bindings, which is imported at the first call."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, NoReturn

from tilebuild.bundle.model import Variant
from tilebuild.bundle.reader import Bundle
from tilebuild.errors import DriverError

_OLDEST = 13000  # CUDA 13.0, which is driver 580
_ABI = 12000  # the C extension declares the functions as this version has them

_REMEDIES = {
    100: "No GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES.",
    3: "A process that forks after using CUDA cannot use it in the child; use spawn.",
    221: "The driver's libnvidia-gpucomp.so is missing. In a container, update the NVIDIA "
    "Container Toolkit so that it mounts that library; elsewhere, reinstall the driver.",
}

# By digest, and by place in a block. They stay loaded, since a CUDA graph may hold their kernels.
_libraries: dict[str, Any] = {}


class Device(NamedTuple):
    arch: str
    grid_limit: tuple[int, ...]


@cache
def api() -> Any:
    """The initialised `cuda.bindings.driver`."""
    _check("cuInit", *(driver := bindings()).cuInit(0))
    return driver


def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DriverError(f"cannot import cuda-bindings ({error}); install it with pip") from None
    try:
        status, version = driver.cuDriverGetVersion()
    except (RuntimeError, OSError) as error:
        raise DriverError(
            "no NVIDIA driver was found: libcuda.so.1 does not load. Install driver 580 or later; "
            "start a container with --gpus."
        ) from error
    _check("cuDriverGetVersion", status)
    if version < _OLDEST:
        raise DriverError(
            f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, and tile "
            "kernels need 13.0. Upgrade to driver 580 or later."
        )
    return driver


def call(function: str, *args: Any) -> Any:
    status, *results = getattr(api(), function)(*args)
    _check(function, status)
    return results[0] if results else None


def fail(function: str, status: int) -> NoReturn:
    from cuda.bindings.driver import CUresult

    name = next((known.name for known in CUresult if known == status), "an unknown error")
    raise DriverError(
        f"{function} failed with {name} ({status}). {_REMEDIES.get(status, '')}".strip()
    )


def _check(function: str, status: int) -> None:
    if status:
        fail(function, int(status))


def address_of(function: str) -> int:
    address = int(call("cuGetProcAddress", function.encode(), _ABI, 0))
    if not address:
        raise DriverError(f"the NVIDIA driver has no {function}; reinstall driver 580 or later")
    return address


def attribute(ordinal: int, name: str) -> int:
    which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", which, call("cuDeviceGet", ordinal)))


@cache
def device(ordinal: int) -> Device:
    major, minor = (attribute(ordinal, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
    limit = tuple(attribute(ordinal, f"MAX_GRID_DIM_{axis}") for axis in "XYZ")
    return Device(f"sm_{major}{minor}", limit)


@cache
def figure(ordinal: int, name: str) -> int | str:
    """One of `bundle.model.Figures`."""
    if name == "name":
        text = call("cuDeviceGetName", 256, call("cuDeviceGet", ordinal))
        return str(text.partition(b"\0")[0].decode())
    if name == "memory":
        return round(int(call("cuDeviceTotalMem", call("cuDeviceGet", ordinal))) / 2**30)
    if name == "l2":
        return attribute(ordinal, "L2_CACHE_SIZE") >> 20
    return attribute(ordinal, "MULTIPROCESSOR_COUNT")


def devices() -> list[Device]:
    return [device(ordinal) for ordinal in range(call("cuDeviceGetCount"))]


@cache
def primary_context(ordinal: int) -> int:
    return int(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", ordinal)))


@contextmanager
def context(ordinal: int, stream: int = 0) -> Iterator[None]:
    """Make the context of a stream current, or for a default stream the GPU's primary one."""
    default = stream <= 2
    call(
        "cuCtxPushCurrent", primary_context(ordinal) if default else call("cuStreamGetCtx", stream)
    )
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


def load_function(bundle: Bundle, variant: Variant) -> int:
    """The variant's CUfunction in the current context, which launches faster than a CUkernel."""
    digest = variant.fatbin.sha256 + "".join(f" {end}" for end in variant.fatbin.span)
    if digest not in _libraries:
        image = bundle.fatbin(variant.fatbin)
        library = call("cuLibraryLoadData", image, None, None, 0, None, None, 0)
        if _libraries.setdefault(digest, library) is not library:  # another thread was first
            call("cuLibraryUnload", library)
    kernel = call("cuLibraryGetKernel", _libraries[digest], variant.symbol.encode())
    return int(call("cuKernelGetFunction", kernel))


def launch(function: Any, grid: tuple[int, ...], words: list[int]) -> None:
    """On the default stream, with a word for each parameter. Only trials launch this way."""
    import ctypes

    start = ctypes.addressof(values := (ctypes.c_int64 * len(words))(*words))
    pointers = (ctypes.c_void_p * len(values))(*range(start, start + 8 * len(values), 8))
    sizes = *(*grid, 1, 1, 1)[:3], 1, 1, 1
    call("cuLaunchKernel", function, *sizes, 0, 0, ctypes.addressof(pointers), 0)
