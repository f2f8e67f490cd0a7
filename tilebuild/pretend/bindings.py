"""cuda-bindings for a library's host code: questions about the card are answered, and calls that
need a real one are refused."""

import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tilebuild.imports import after_import
from tilebuild.pretend import properties
from tilebuild.pretend.cards import DRIVER_VERSION
from tilebuild.pretend.driver import CONTEXT
from tilebuild.pretend.machine import Machine

# By a function's name after `cu` or `cuda`. Like a kernel, a memset does not run.
_NOTHING = re.compile(
    r"Init|SetDevice|CtxSetCurrent|CtxPushCurrent|DevicePrimaryCtxRelease|GetLastError|"
    r"PeekAtLastError|(Ctx|Device|Stream|Event)Synchronize|StreamWaitEvent|Memset.*"
)
_NEEDS_NO_GPU = "cudaGetErrorName", "cudaGetErrorString", "cudaRuntimeGetVersion"

Answers = dict[str, Callable[..., tuple[Any, ...]]]  # each gives what follows the status


def install(machine: Machine) -> None:
    for name, answers in ("driver", _driver), ("runtime", _runtime):
        module = f"cuda.bindings.{name}"
        after_import(module, partial(_replace_functions, module, answers, machine))


def _replace_functions(
    name: str, make: Callable[[Any, Machine], Answers], machine: Machine
) -> None:
    module = sys.modules[name]
    success = (getattr(module, "CUresult", None) or module.cudaError_t)(0)
    answers = make(module, machine)

    def stand_in(function: str, stem: str) -> Callable[..., tuple[Any, ...]]:
        def call(*args: Any, **keywords: Any) -> tuple[Any, ...]:
            if stem in answers:
                return success, *answers[stem](*args, *keywords.values())
            return (success,) if _NOTHING.fullmatch(stem) else machine.refuse(function)

        return call

    for function, value in [*vars(module).items()]:
        named = re.fullmatch(r"cu(?:da)?([A-Z]\w*)", function)
        is_function = named and callable(value) and not isinstance(value, type)
        if named and is_function and function not in _NEEDS_NO_GPU:
            setattr(module, function, stand_in(function, named[1]))


def _common(machine: Machine) -> Answers:
    def attribute(which: int, device: Any) -> tuple[int]:
        from cuda.bindings.runtime import cudaDeviceAttr  # the driver's numbers are the same

        name = cudaDeviceAttr(int(which)).name.removeprefix("cudaDevAttr")
        known = properties.attributes(machine)
        return (known[name],) if name in known else machine.refuse(f"a query of {name}")

    return {
        "DriverGetVersion": lambda: (DRIVER_VERSION,),
        "DeviceGetAttribute": attribute,
        "MemGetInfo": lambda: (machine.memory(),) * 2,
    }


def _driver(api: Any, machine: Machine) -> Answers:
    contexts = "CtxGetCurrent", "CtxPopCurrent", "DevicePrimaryCtxRetain", "StreamGetCtx"
    return {
        **_common(machine),
        **dict.fromkeys(contexts, lambda *_: (api.CUcontext(CONTEXT),)),
        **dict.fromkeys(("DeviceGet", "CtxGetDevice"), lambda *_: (api.CUdevice(0),)),
        "DeviceGetCount": lambda: (1,),
        "DeviceGetName": lambda length, _: (machine.name().encode().ljust(length, b"\0"),),
        "DeviceTotalMem": lambda _: (machine.memory(),),
        "StreamIsCapturing": lambda _: (api.CUstreamCaptureStatus(0),),
    }


def _runtime(api: Any, machine: Machine) -> Answers:
    return {
        **_common(machine),
        "GetDevice": lambda: (0,),
        "GetDeviceCount": lambda: (1,),
        "GetDeviceProperties": lambda _: (properties.of_runtime(machine),),
        "StreamIsCapturing": lambda _: (api.cudaStreamCaptureStatus(0),),
    }
