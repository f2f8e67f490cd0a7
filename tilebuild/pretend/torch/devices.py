"""Which pretend cards a process has. Each rank of a job has its own, and all are alike."""

import multiprocessing
import threading
from typing import Any

import torch

from tilebuild.pretend.machine import MOST_CARDS, cards_for_ranks
from tilebuild.pretend.torch.storage import HOST


class _CurrentDevice(threading.local):
    index = 0


current = _CurrentDevice()
_seen = [1]


def count() -> int:
    return max(*_seen, cards_for_ranks())


def place_named(device: Any) -> int | None:
    """None for a device that is neither the host nor a GPU."""
    if not isinstance(device, int):
        with torch._C.DisableTorchFunction():
            device = torch.device(device)
        if device.type != "cuda":
            return HOST if device.type == "cpu" else None
        device = current.index if device.index is None else device.index
    if device >= count():
        # A worker that `spawn` started has been told its rank, but we have not.
        if device >= MOST_CARDS or multiprocessing.parent_process() is None:
            raise torch.AcceleratorError(
                f"CUDA error: invalid device ordinal. The pretend GPU has {count()} of them here; "
                "torchrun gives each rank its own."
            )
        _seen.append(device + 1)
    return int(device)


def index_of(device: Any = None) -> int:
    """As the functions of `torch.cuda` read their argument."""
    place = None if device is None else place_named(device)
    return current.index if place is None or place == HOST else place


def gpu(index: int) -> Any:
    with torch._C.DisableTorchFunction():
        return torch.device("cuda", index)


def set_device(device: Any) -> None:
    current.index = index_of(device)


class Using:
    """`torch.cuda.device` and its kin."""

    def __init__(self, device: Any = None) -> None:
        self.idx = index_of(device.device if isinstance(device, torch.Tensor) else device)

    def __enter__(self) -> None:
        self._before, current.index = current.index, self.idx

    def __exit__(self, *error: object) -> None:
        current.index = self._before
