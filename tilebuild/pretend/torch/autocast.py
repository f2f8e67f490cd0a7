"""CUDA's autocast, which torch applies only to tensors that are really on a GPU.

Its own rules decide. Each is run on stand-ins that say that they are on one, up to the point where
it has cast them and calls the operator. That call is then made with the real tensors.
"""

from functools import partial
from typing import Any

import torch

from tilebuild.pretend.torch.layouts import mapped
from tilebuild.pretend.torch.storage import is_on_gpu, tensors_in

_KEY = torch._C.DispatchKey.AutocastCUDA
_libraries: list[Any] = []  # they hold the registrations


class _Called(Exception):
    pass


class _StandIn(torch.Tensor):  # type: ignore[misc]
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real: Any, dtype: Any) -> Any:
        device = "cuda:0" if is_on_gpu(real) else "cpu"
        made = torch.Tensor._make_wrapper_subclass(cls, real.shape, dtype=dtype, device=device)
        made.source = real
        return made

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        if op is torch.ops.aten.to.dtype:
            return cls(args[0].source, args[1])
        raise _Called(op, args, keywords or {})


def install() -> None:
    library = torch.library.Library("aten", "IMPL")
    for name in torch._C._dispatch_get_registrations_for_dispatch_key(_KEY.name):
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            library.impl(op, partial(_cast, op, torch.library.get_kernel(op, _KEY)), _KEY.name)
    _libraries.append(library)


def in_this_thread() -> None:
    """Only a GPU tensor has autocast's key. torch masks it while autocast is off."""
    torch._C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def _cast(op: Any, rule: Any, *args: Any, **keywords: Any) -> Any:
    if any(map(is_on_gpu, tensors_in((args, keywords)))):
        try:
            with (
                torch._C.DisableTorchFunction(),
                torch._C._AutoDispatchBelowAutograd(),
                torch.utils._python_dispatch._disable_current_modes(),
            ):
                given = mapped(lambda x: _StandIn(x, x.dtype), (args, [*keywords.items()]))
                rule.call_boxed(torch._C.DispatchKeySet(_KEY), *given[0], **dict(given[1]))
        except _Called as called:
            op, args, keywords = called.args
        args, pairs = mapped(lambda x: x.source.to(x.dtype), (args, [*keywords.items()]))
        keywords = dict(pairs)
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY)):
        return op(*args, **keywords)
