"""cuda-bindings for a library's host code: questions about the card are answered, memory, streams
and graphs are pretended, and other calls are refused."""

import itertools
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tilebuild.imports import after_import
from tilebuild.pretend import memory, properties
from tilebuild.pretend.cards import DRIVER_VERSION
from tilebuild.pretend.driver import CONTEXT
from tilebuild.pretend.machine import Machine, StandIn, cards_for_ranks

# By a function's name after `cu` or `cuda`. Like a kernel, a memset does not run.
_NOTHING = re.compile(
    r"Init|SetDevice|CtxSetCurrent|CtxPushCurrent|DevicePrimaryCtxRelease|GetLastError|"
    r"PeekAtLastError|(Ctx|Device|Stream|Event)Synchronize|StreamWaitEvent|Memset.*|"
    r"(Stream|Event)Query|EventRecord|GraphLaunch|(Ctx|Stream|Event|Graph|GraphExec)Destroy"
)
_NEEDS_NO_GPU = "cudaGetErrorName", "cudaGetErrorString", "cudaRuntimeGetVersion"
_handles = itertools.count(0x1004, 0x10)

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


def _common(api: Any, machine: Machine) -> Answers:
    def attribute(which: int, device: Any) -> tuple[int]:
        from cuda.bindings.runtime import cudaDeviceAttr  # the driver's numbers are the same

        name = cudaDeviceAttr(int(which)).name.removeprefix("cudaDevAttr")
        known = properties.attributes(machine)
        return (known[name],) if name in known else machine.refuse(f"a query of {name}")

    def capture(is_on: bool, *results: Any) -> tuple[Any, ...]:
        machine.is_capturing = is_on
        return results

    def copy(target: Any, source: Any, size: int, *rest: Any) -> tuple[()]:
        memory.copy(machine, target, source, size)
        return ()

    def free(address: Any, *rest: Any) -> tuple[()]:
        memory.free(address)
        return ()

    def made(name: str) -> Callable[..., tuple[Any]]:
        cls = getattr(api, f"CU{name.lower().replace('exec', 'Exec')}", None) or getattr(
            api, f"cuda{name}_t"
        )
        return lambda *_: (cls(next(_handles)),)

    pointer = getattr(api, "CUdeviceptr", int)
    status = getattr(api, "CUstreamCaptureStatus", None) or api.cudaStreamCaptureStatus
    copies = (f"Memcpy{way}{end}" for way in ("", "HtoD", "DtoH", "DtoD") for end in ("", "Async"))
    allocations = (
        "MemAlloc",
        "MemAllocAsync",
        "MemAllocManaged",
        "Malloc",
        "MallocAsync",
        "MallocManaged",
    )
    return {
        **dict.fromkeys(allocations, lambda size, *_: (pointer(memory.allocate(size)),)),
        **dict.fromkeys(("MemFree", "MemFreeAsync", "Free", "FreeAsync"), free),
        **dict.fromkeys(copies, copy),
        **{f"StreamCreate{end}": made("Stream") for end in ("", "WithFlags", "WithPriority")},
        **{f"EventCreate{end}": made("Event") for end in ("", "WithFlags")},
        "EventElapsedTime": lambda *_: (1.0,),
        "StreamBeginCapture": lambda *_: capture(True),
        "StreamEndCapture": lambda *_: capture(False, *made("Graph")()),
        "StreamIsCapturing": lambda _: (status(int(machine.is_capturing)),),
        "GraphInstantiate": made("GraphExec"),
        "DriverGetVersion": lambda: (DRIVER_VERSION,),
        "DeviceGetAttribute": attribute,
        "MemGetInfo": lambda: (machine.memory(),) * 2,
    }


class CUdevResource(StandIn):
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


def _driver(api: Any, machine: Machine) -> Answers:
    def resource(owner: Any, kind: Any) -> tuple[CUdevResource]:
        if kind != api.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM:
            machine.refuse(f"a query of {kind!r}")
        return (CUdevResource(type=kind, sm=CUdevResource(smCount=machine.multiprocessors())),)

    contexts = (
        "CtxCreate",
        "CtxGetCurrent",
        "CtxPopCurrent",
        "DevicePrimaryCtxRetain",
        "StreamGetCtx",
    )
    return {
        **_common(api, machine),
        **dict.fromkeys(contexts, lambda *_: (api.CUcontext(CONTEXT),)),
        **dict.fromkeys(("DeviceGet", "CtxGetDevice"), lambda *_: (api.CUdevice(0),)),
        **dict.fromkeys(("DeviceGetDevResource", "CtxGetDevResource"), resource),
        "DeviceComputeCapability": lambda _: machine.card.capability,
        "DeviceGetCount": lambda: (cards_for_ranks(),),
        "DeviceGetName": lambda length, _: (machine.name().encode().ljust(length, b"\0"),),
        "DeviceTotalMem": lambda _: (machine.memory(),),
    }


def _runtime(api: Any, machine: Machine) -> Answers:
    return {
        **_common(api, machine),
        "GetDevice": lambda: (0,),
        "GetDeviceCount": lambda: (cards_for_ranks(),),
        "GetDeviceProperties": lambda _: (properties.of_runtime(machine),),
    }
