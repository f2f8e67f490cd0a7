"""Switches the pretence on for torch, in each thread and wherever torch calls back into Python."""

import os
import threading
import warnings
from contextlib import ExitStack
from typing import Any

import torch

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import (
    autocast,
    checks,
    composites,
    cuda,
    distributed,
    exchange,
    tensors,
)
from tilebuild.pretend.torch.functions import Functions
from tilebuild.pretend.torch.operators import Operators
from tilebuild.pretend.torch.storage import HOST, PLACE, labels, placing, tensors_in

_WRAPPER_PARAMETERS = (
    *("size", "strides", "storage_offset", "memory_format", "dtype", "layout", "device"),
    *("pin_memory", "requires_grad", "dispatch_sizes_strides_policy", "dispatch_device"),
    *("dispatch_layout", "_extra_dispatch_keys", "storage_size"),
)


def install(machine: Machine) -> None:
    def modes() -> ExitStack:
        stack = ExitStack()
        stack.enter_context(Functions())
        stack.enter_context(Operators(machine, run_extension))
        autocast.in_this_thread()
        torch._C._set_only_lift_cpu_tensors(True)  # so that we see `torch.tensor` move its result
        return stack

    def run_extension(op: Any, args: Any, keywords: Any) -> Any:
        """An operator of another library, given GPU tensors. Only one in Python can run."""
        keys = torch._C.DispatchKey
        key = keys.CUDA if op.has_kernel_for_dispatch_key(keys.CUDA) else keys.CPU
        lines = torch._C._dispatch_dump(op.name()).splitlines()
        if any(line.startswith("CUDA:") and _is_compiled(line) for line in lines):
            machine.refuse(f"the compiled operator {op.name()}")
        with modes(), placing(None):
            return op.redispatch(torch._C.DispatchKeySet(key), *args, **keywords)

    def run_backward(*args: Any, **keywords: Any) -> Any:
        """torch leaves a mode while it runs the mode's function, as it does `backward`."""
        place = max(
            (labels(tensor).get(PLACE, HOST) for tensor in tensors_in(args[:1])), default=None
        )
        with Functions(), placing(place):
            return engine(*args, **keywords)

    def start_thread(thread: Any) -> None:
        def run_pretending(run: Any = thread.run) -> None:
            with modes():
                run()

        thread.run = run_pretending
        start(thread)

    def grouped(lists: Any, *args: Any) -> Any:
        """Optimizers move their scalars to the device that this names."""
        found = group(lists, *args).items()
        return {(tensors_in(parts[0])[0].device, dtype): parts for (_, dtype), parts in found}

    def make_wrapper(cls: type, *args: Any, **keywords: Any) -> Any:
        keywords |= zip(_WRAPPER_PARAMETERS, args, strict=False)
        device = keywords.pop("device", None)
        is_gpu = cls.__module__ != autocast.__name__ and "cuda" in str(device)
        return wrapper(cls, device="cpu" if is_gpu else device, **keywords)

    engine, start = torch.autograd._engine_run_backward, threading.Thread.start
    torch.autograd._engine_run_backward = run_backward
    threading.Thread.start = start_thread  # type: ignore[method-assign, assignment]
    group, torch._C._group_tensors_by_device_and_dtype = (
        torch._C._group_tensors_by_device_and_dtype,
        grouped,
    )
    wrapper, torch.Tensor._make_wrapper_subclass = (
        torch.Tensor._make_wrapper_subclass,
        staticmethod(make_wrapper),
    )
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)  # only small work is done, and idle threads spin
    torch.export.export = lambda *args, **keywords: machine.refuse("torch.export")
    cuda.install(machine)
    tensors.install(machine)
    exchange.install()
    checks.install()
    distributed.install()
    with warnings.catch_warnings(action="ignore"):  # that kernels are overridden
        autocast.install()
        composites.install(machine)
    modes().pop_all()


def _is_compiled(registration: str) -> bool:
    return ".py:" not in registration and "/dev/null" not in registration
