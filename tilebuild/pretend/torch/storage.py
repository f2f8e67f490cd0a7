"""What is known of a tensor's memory: where it pretends to be, and whether its values are real."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

HOST = -1  # a place is this, or the index of a GPU

# The labels. Memory that torch made out of our sight has no place, and counts as the host's.
PLACE, PINNED = "_tilebuild_place", "_tilebuild_pinned"
UNKNOWN = "_tilebuild_unknown"  # it should hold the result of work that was not done
BLANK = "_tilebuild_blank"  # it was never written, so its bytes must not be read

_storage_of = torch._C.TensorBase.untyped_storage


class _Destination(threading.local):
    place: int | None = None  # of the running function's new tensors; None for that of its inputs
    is_fixed = False  # it is a move, so the place of its inputs does not count


destination = _Destination()


@contextmanager
def placing(place: int | None, is_fixed: bool = False) -> Iterator[None]:
    before = destination.place, destination.is_fixed
    destination.place, destination.is_fixed = place, is_fixed
    try:
        yield
    finally:
        destination.place, destination.is_fixed = before


def tensors_in(things: Any) -> list[Any]:
    found = []
    for thing in things.values() if isinstance(things, dict) else things:
        if isinstance(thing, torch.Tensor):
            found.append(thing)
        elif isinstance(thing, tuple | list | dict):
            found += tensors_in(thing)
    return found


def labels(tensor: Any) -> dict[str, Any]:
    """They are kept on the storage, which all views share. A wrapper has those of what it wraps."""
    with torch._C.DisableTorchFunction():
        if hasattr(type(tensor), "__tensor_flatten__"):
            inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
            return next((labels(x) for x in inner if isinstance(x, torch.Tensor)), {})
        owner: object = _storage_of(tensor) if torch._C._has_storage(tensor) else tensor
        return vars(owner)


def gpu_of(tensor: Any) -> int | None:
    place = labels(tensor).get(PLACE, HOST)
    return None if place == HOST else int(place)


def is_on_gpu(tensor: Any) -> bool:
    return gpu_of(tensor) is not None
