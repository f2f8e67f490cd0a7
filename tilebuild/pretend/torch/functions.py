"""At torch's Python API: takes "cuda" devices in, and gives them back out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import autocast, storage
from tilebuild.pretend.torch.operators import destination
from tilebuild.pretend.torch.storage import is_on_gpu, tensors_in

GPU = torch.device("cuda", 0)

_ANSWERS: dict[str, Callable[[Any], Any]] = {
    "device": lambda tensor: GPU,
    "is_cuda": lambda tensor: True,
    "is_cpu": lambda tensor: False,
    "get_device": lambda tensor: 0,
    "record_stream": lambda tensor: None,
    # A GPU's allocations start at multiples of 512 bytes, and the CPU's at multiples of 64.
    "data_ptr": lambda t: t.data_ptr() + 7 * t.untyped_storage().data_ptr() if t.numel() else 0,
}
_READS = {"tolist", "numpy", "__array__"}
_MOVES = {"to", "cuda", "cpu", "type_as", "pin_memory"}


class Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine = machine

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        keywords, name = dict(keywords or {}), getattr(function, "__name__", "")
        first = args[0] if args and isinstance(args[0], torch.Tensor) else None
        is_property = name == "__get__"
        if is_property:
            name = getattr(function.__self__, "__name__", "")
        if name in _ANSWERS and first is not None and is_on_gpu(first):
            return _ANSWERS[name](first)
        if is_property or function is torch.device or name in ("_parse_to", "__set__"):
            return function(*args, **keywords)
        if name in _READS and first is not None and storage.is_unknown(first):
            self._machine.note_read()
        if name in _MOVES and first is not None:
            return _move(name, function, args, keywords)
        if keywords.get("device") is None and function in _device_constructors():
            contexts = (
                m for m in _get_current_function_mode_stack() if isinstance(m, DeviceContext)
            )
            keywords["device"] = next((context.device for context in contexts), None)
        keywords.pop("pin_memory", None)
        if keywords.get("device") is not None:
            return _create(function, args, keywords)

        on_gpu = any(map(is_on_gpu, tensors_in((args, keywords))))
        with placing(on_gpu or None):
            if on_gpu and torch.is_autocast_enabled("cuda"):
                args, keywords = autocast.cast(name, args, keywords)
            result = function(*args, **keywords)
        return _moved(result, True) if on_gpu and name == "new_tensor" else result


@contextmanager
def placing(on_gpu: bool | None) -> Iterator[None]:
    before, destination.on_gpu = destination.on_gpu, on_gpu
    try:
        yield
    finally:
        destination.on_gpu = before


def is_gpu(device: Any) -> bool:
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"CUDA error: invalid device ordinal; the pretend GPU is {GPU}")
    return bool(device.type == "cuda")


def _create(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    on_gpu = is_gpu(keywords["device"])
    if not on_gpu and torch.device(keywords["device"]).type != "cpu":
        return function(*args, **keywords)
    with placing(on_gpu):
        result = function(*args, **{**keywords, "device": "cpu"})
    # torch.tensor makes its result out of sight, and torch.as_tensor may give its argument back.
    return _moved(result, on_gpu) if isinstance(result, torch.Tensor) else result


def _moved(tensor: Any, on_gpu: bool) -> Any:
    if is_on_gpu(tensor) == on_gpu:
        return tensor
    with placing(on_gpu):
        if tensor.is_leaf:
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return tensor.clone()


def _move(name: str, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    tensor, *rest = args
    if name == "pin_memory":
        return tensor.clone()
    device, dtype, copy = {"cuda": GPU, "cpu": "cpu"}.get(name), None, keywords.get("copy", False)
    for given in *rest[:2], *map(keywords.get, ("device", "dtype", "other")):
        if isinstance(given, torch.Tensor):
            device, dtype = GPU if is_on_gpu(given) else given.device, given.dtype
        elif isinstance(given, torch.dtype):
            dtype = given
        elif isinstance(given, str | torch.device) or type(given) is int:
            device = given
    on_gpu = is_on_gpu(tensor) if device is None else is_gpu(device)
    if device is None or not on_gpu and torch.device(device).type != "cpu":
        with placing(on_gpu):
            return function(*args, **keywords)
    form = keywords.get("memory_format", torch.preserve_format)
    with placing(on_gpu):
        copy = copy or on_gpu != is_on_gpu(tensor)
        return tensor.to("cpu", dtype, copy=copy, memory_format=form)
