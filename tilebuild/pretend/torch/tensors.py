"""A tensor's own answers about where it is, and its moves.

They are put on the class, since torch switches a function mode off inside hooks and subclasses.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from tilebuild.pretend import checks
from tilebuild.pretend.machine import Machine
from tilebuild.pretend.torch import devices, values
from tilebuild.pretend.torch.storage import (
    BLANK,
    HOST,
    PINNED,
    PLACE,
    UNKNOWN,
    destination,
    gpu_of,
    is_on_gpu,
    labels,
    placing,
)

_Base = torch._C.TensorBase


def moved(tensor: Any, place: int) -> Any:
    if tensor.is_meta or labels(tensor).get(PLACE, HOST) == place:
        return tensor
    with placing(place, is_fixed=True):
        if tensor.is_leaf:
            return tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return tensor.clone()


def address(start: int, offset: int = 0) -> int:
    """A GPU's allocations start at multiples of 512 bytes, and the CPU's at multiples of 64."""
    return 8 * start + offset


def _to(tensor: Any, *args: Any, copy: bool = False, **keywords: Any) -> Any:
    if destination.is_fixed:
        return _Base.to(tensor, *args, copy=copy, **keywords)
    device, dtype, flags = None, None, [given for given in args if type(given) is bool]
    for given in *args[:2], *map(keywords.get, ("device", "dtype", "other", "tensor")):
        if isinstance(given, torch.Tensor):
            device, dtype = given.device, given.dtype
        elif isinstance(given, str | torch.device) or type(given) is int:
            device = given
        elif isinstance(given, torch.dtype | type):
            dtype = given
    here = labels(tensor).get(PLACE, HOST)
    place = here if device is None else devices.place_named(device)
    with placing(place, is_fixed=True):
        if device is None or place is None:
            return _Base.to(tensor, *args, copy=copy, **keywords)
        form = keywords.get("memory_format") or torch.preserve_format
        copy = copy or any(flags[1:]) or place != here
        return _Base.to(tensor, "cpu", dtype, copy=copy, memory_format=form)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    return _to(tensor, devices.index_of(gpu_of(tensor) if device is None else device), **keywords)


def _type(tensor: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        with torch._C.DisableTorchFunction():
            name = _Base.type(tensor)
        return name.replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else name
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    wanted = getattr(torch, name.rpartition(".")[2]).dtype if dtype is not torch.Tensor else None
    return _to(tensor, "cuda" if ".cuda." in name else "cpu", wanted or torch.get_default_dtype())


def _pin_memory(tensor: Any, device: Any = None) -> Any:
    if is_on_gpu(tensor):
        raise RuntimeError(f"cannot pin '{tensor.type()}', which is on the pretend GPU")
    pinned = tensor if PINNED in labels(tensor) else tensor.clone()
    labels(pinned)[PINNED] = True
    return pinned


def _data_ptr(tensor: Any) -> int:
    with torch._C.DisableTorchFunction():
        own = int(_Base.data_ptr(tensor))
        offset = tensor.storage_offset() * tensor.element_size()
        return address(own - offset, offset) if own and is_on_gpu(tensor) else own


class _LegacyType(type):
    """Such as `torch.cuda.FloatTensor`."""

    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return _cuda(torch.empty(0, dtype=cls.dtype, device="cpu").new(*args), device)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, torch.Tensor) and thing.dtype == cls.dtype and is_on_gpu(thing)


def install(machine: Machine) -> None:
    def reading(name: str) -> Callable[..., Any]:
        def read(tensor: Any, *args: Any, **keywords: Any) -> Any:
            if name == "numpy" and is_on_gpu(tensor) and not keywords.get("force"):
                raise TypeError(
                    f"can't convert {tensor.device} device type tensor to numpy. Use Tensor.cpu() "
                    "to copy the tensor from the pretend GPU to host memory first."
                )
            if is_unknown := UNKNOWN in labels(tensor):
                machine.note_read()
            with torch._C.DisableTorchFunction():
                if BLANK in labels(tensor):
                    with torch._C._DisableTorchDispatch():
                        tensor = values.readable(tensor.detach()).contiguous()
                result = getattr(_Base, name)(tensor, *args, **keywords)
            return checks.made_up(result) if is_unknown and name == "numpy" else result

        return read

    methods: dict[str, Callable[..., Any]] = {
        "to": _to,
        "cuda": _cuda,
        "cpu": lambda tensor, **keywords: _to(tensor, "cpu", **keywords),
        "type_as": lambda tensor, other: _to(tensor, other),
        "type": _type,
        "pin_memory": _pin_memory,
        "is_pinned": lambda tensor, device=None: PINNED in labels(tensor),
        "get_device": lambda tensor: labels(tensor).get(PLACE, HOST),
        "record_stream": lambda tensor, stream: None,
        "data_ptr": _data_ptr,
        "numpy": reading("numpy"),
        "tolist": reading("tolist"),
    }
    for name, method in methods.items():
        setattr(torch.Tensor, name, wraps(getattr(_Base, name))(method))
    answers = {"device": devices.gpu, "is_cuda": lambda _: True, "is_cpu": lambda _: False}
    for name, answer in answers.items():
        setattr(torch.Tensor, name, _property(getattr(_Base, name).__get__, answer, labels))
    _install_storage()
    for name in [n for n in vars(torch.cuda) if n.endswith("Tensor") and hasattr(torch, n)]:
        if name != "Tensor":
            space = {"dtype": getattr(torch, name).dtype, "__module__": "torch.cuda"}
            setattr(torch.cuda, name, _LegacyType(name, (), space))


def _install_storage() -> None:
    cls, base = torch.UntypedStorage, torch._C.StorageBase

    def data_ptr(storage: Any) -> int:
        own = int(base.data_ptr(storage))
        return own if vars(storage).get(PLACE, HOST) == HOST else address(own)

    def copied(storage: Any, place: int | None = None) -> Any:
        as_bytes = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
        with placing(vars(storage).get(PLACE, HOST) if place is None else place, is_fixed=True):
            made = as_bytes.clone().untyped_storage()
        vars(made).update(
            {key: vars(storage)[key] for key in vars(storage).keys() & {BLANK, UNKNOWN}}
        )
        return made

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        vars(storage)[PLACE] = devices.index_of(location)
        return storage

    cls.device = _property(base.device.__get__, devices.gpu, vars)
    cls.data_ptr, cls.clone = data_ptr, copied
    cls.cpu = lambda storage: copied(storage, HOST) if storage.is_cuda else storage
    torch.serialization.register_package(0, lambda storage: None, restore)


def _property(own: Any, answer: Callable[[int], Any], labels_of: Callable[[Any], Any]) -> property:
    def get(thing: Any) -> Any:
        if (place := labels_of(thing).get(PLACE, HOST)) != HOST:
            return answer(place)
        with torch._C.DisableTorchFunction():
            return own(thing)

    return property(get)
