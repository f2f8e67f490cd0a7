"""At torch's Python API: says where each function's new tensors go."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from tilebuild.pretend.torch import checks, devices, exchange
from tilebuild.pretend.torch.storage import (
    HOST,
    PINNED,
    PLACE,
    destination,
    labels,
    placing,
    tensors_in,
)
from tilebuild.pretend.torch.tensors import moved

_PASSES = {"__get__", "__set__", "dim", "size", "stride", "numel", "is_contiguous", "view"}
# They make their result out of sight, or give their argument back.
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}


class Functions(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        if name in _PASSES or destination.is_fixed:
            return function(*args, **keywords)
        if name in checks.COMPARISONS and len(args) > 1 and checks.are_made_up(args[:2]):
            return checks.passed(name, *args[:2])
        if name == "isfinite" and checks.are_made_up(args):
            return checks.passed(name, args[0], args[0])
        if name in ("device", "_parse_to"):
            if args and isinstance(args[0], torch.Tensor):
                args = args[0].device, args[0].dtype, *args[1:]
            elif args and type(args[0]) is int:
                args = devices.gpu(args[0]), *args[1:]
            return function(*args, **keywords)
        if name in _FROM_DATA and args and exchange.is_foreign(args[-1]):
            args = *args[:-1], exchange.from_dlpack(args[-1])

        place = max(
            (labels(t).get(PLACE, HOST) for t in tensors_in((args, keywords))), default=HOST
        )
        device = keywords.get("device")
        if device is None and function in _device_constructors():
            modes = (m for m in _get_current_function_mode_stack() if isinstance(m, DeviceContext))
            device = next((context.device for context in modes), None)
        if device is not None:
            if (named := devices.place_named(device)) is None:
                return function(*args, **keywords)
            place, keywords = named, {**keywords, "device": "cpu"}
        if place != HOST and str(getattr(keywords.get("generator"), "device", "")) == "cpu":
            raise RuntimeError("Expected a 'cuda' device type for a generator on the pretend GPU")
        is_pinned = keywords.pop("pin_memory", False)
        with placing(place, is_fixed=device is not None):
            result = function(*args, **keywords)
        if isinstance(result, torch.Tensor) and (device is not None or name in _FROM_DATA):
            result = moved(result, place)
        if is_pinned:
            labels(result)[PINNED] = True
        return result
