"""Pretend tensors in a launch, and on their way to and from other libraries."""

from contextlib import suppress
from typing import Any

import torch
import torch.utils.dlpack

from tilebuild.pretend import dlpack
from tilebuild.pretend.torch import devices, values
from tilebuild.pretend.torch.storage import PLACE, UNKNOWN, is_on_gpu, labels
from tilebuild.runtime import _native
from tilebuild.runtime.arguments import kinds

_to_capsule, _from_dlpack = torch._C._to_dlpack, torch.utils.dlpack.from_dlpack


def install() -> None:
    def kind_of(argument: Any) -> kinds.Kind | str:
        is_tensor = isinstance(argument, torch.Tensor)
        return (_native.KIND_DLPACK, _for_launch) if is_tensor else real_kind_of(argument)

    def export(tensor: Any, **options: Any) -> Any:
        return to_dlpack(tensor) if is_on_gpu(tensor) else real_dlpack(tensor, **options)

    real_kind_of, kinds.kind_of = kinds.kind_of, kind_of
    real_dlpack, torch.Tensor.__dlpack__ = torch.Tensor.__dlpack__, export
    with suppress(AttributeError):  # native code would read the host's tensor through this
        del torch.Tensor.__dlpack_c_exchange_api__
    torch.to_dlpack = torch.utils.dlpack.to_dlpack = to_dlpack
    torch.from_dlpack = torch.utils.dlpack.from_dlpack = from_dlpack


def is_foreign(thing: Any) -> bool:
    """Whether it is another library's array on the GPU."""
    return not isinstance(thing, torch.Tensor) and hasattr(type(thing), "__cuda_array_interface__")


def to_dlpack(tensor: Any, **options: Any) -> Any:
    with torch._C.DisableTorchFunction():
        capsule = _to_capsule(tensor, **options)
    return dlpack.on_gpu(capsule, tensor.data_ptr()) if is_on_gpu(tensor) else capsule


def from_dlpack(source: Any, **options: Any) -> Any:
    if isinstance(source, torch.Tensor) and is_on_gpu(source):
        return source.detach()
    if is_foreign(source):
        source = source.__dlpack__()
    if not dlpack.is_on_gpu(source):
        return _from_dlpack(source, **options)
    tensor = _from_dlpack(dlpack.on_host(source))
    labels(tensor).update({PLACE: devices.current.index, UNKNOWN: True})
    return tensor


def _for_launch(tensor: Any) -> Any:
    """None for a tensor on the host."""
    if not is_on_gpu(tensor):
        return None
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if tensor.is_neg() or tensor.is_conj():
            raise ValueError("a tensor argument is a lazy view; pass tensor.resolve_conj()")
        if UNKNOWN not in (known := labels(tensor)):  # the kernel may write it
            known[UNKNOWN] = True
            values.vary(tensor)
    return to_dlpack(tensor)
