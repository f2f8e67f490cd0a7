"""Switches the pretence on for torch, in each thread and wherever torch calls back into Python."""

import threading
from contextlib import ExitStack
from typing import Any

import torch

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import cuda, storage
from tilebuild.pretend.torch.functions import Functions, placing
from tilebuild.pretend.torch.operators import Operators
from tilebuild.runtime import _native, kinds


def install(machine: Machine) -> None:
    def modes() -> ExitStack:
        stack = ExitStack()
        stack.enter_context(Functions(machine))
        stack.enter_context(Operators(machine, run_extension))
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
        on_gpu = any(map(storage.is_on_gpu, storage.tensors_in(args[0])))
        with Functions(machine), placing(on_gpu or None):
            return engine(*args, **keywords)

    def start_thread(thread: Any) -> None:
        def run_pretending(run: Any = thread.run) -> None:
            with modes():
                run()

        thread.run = run_pretending
        start(thread)

    def kind_of(argument: Any) -> kinds.Kind | str:
        is_tensor = isinstance(argument, torch.Tensor)
        return (_native.KIND_DLPACK, storage.export) if is_tensor else real_kind_of(argument)

    engine, start = torch.autograd._engine_run_backward, threading.Thread.start
    torch.autograd._engine_run_backward = run_backward
    threading.Thread.start = start_thread  # type: ignore[method-assign, assignment]
    real_kind_of, kinds.kind_of = kinds.kind_of, kind_of
    torch.serialization.register_package(0, lambda saved: None, _load_to_gpu)
    cuda.install(machine)
    modes().pop_all()


def _is_compiled(registration: str) -> bool:
    return ".py:" not in registration and "/dev/null" not in registration


def _load_to_gpu(saved: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        return None
    vars(saved)[storage.ON_GPU] = True
    return saved
