"""The card's figures under each library's names. A figure counts as asked for once it is read."""

from collections.abc import Iterator, Mapping
from typing import Any

from tilebuild.pretend.machine import Machine


class Lazy(Mapping[str, Any]):
    """A value that is a function is called when it is read, as an item or as an attribute."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        value = self._values[key]
        return value() if callable(value) else value

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._values:
            raise AttributeError(f"the pretend GPU has no property {key!r}")
        return self[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


def attributes(machine: Machine) -> Lazy:
    """By their names in `cudaDeviceAttr`."""
    card = machine.card
    return Lazy(
        {
            "MultiProcessorCount": machine.multiprocessors,
            "ComputeCapabilityMajor": card.capability[0],
            "ComputeCapabilityMinor": card.capability[1],
            "L2CacheSize": machine.l2,
            "MaxGridDimX": 2**31 - 1,
            "MaxGridDimY": 65535,
            "MaxGridDimZ": 65535,
            "MaxRegistersPerMultiprocessor": 65536,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxSharedMemoryPerBlockOptin": (card.shared_kib - 1) << 10,
            "MaxSharedMemoryPerMultiprocessor": card.shared_kib << 10,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": card.threads,
            "WarpSize": 32,
        }
    )


def of_runtime(machine: Machine) -> Lazy:
    """By their names in `cudaDeviceProp`."""
    card = machine.card
    return Lazy(
        {
            "name": lambda: machine.name().encode(),
            "major": card.capability[0],
            "minor": card.capability[1],
            "multiProcessorCount": machine.multiprocessors,
            "totalGlobalMem": machine.memory,
            "l2CacheSize": machine.l2,
            "maxThreadsPerMultiProcessor": card.threads,
            "sharedMemPerBlockOptin": (card.shared_kib - 1) << 10,
            "sharedMemPerMultiprocessor": card.shared_kib << 10,
            "warpSize": 32,
        }
    )


def of_torch(machine: Machine) -> Lazy:
    card, known = machine.card, attributes(machine)
    return Lazy(
        {
            "name": machine.name,
            "gcnArchName": machine.name,
            "major": card.capability[0],
            "minor": card.capability[1],
            "multi_processor_count": machine.multiprocessors,
            "total_memory": machine.memory,
            "L2_cache_size": machine.l2,
            "max_threads_per_block": known["MaxThreadsPerBlock"],
            "max_threads_per_multi_processor": card.threads,
            "regs_per_multiprocessor": known["MaxRegistersPerMultiprocessor"],
            "shared_memory_per_block": known["MaxSharedMemoryPerBlock"],
            "shared_memory_per_block_optin": known["MaxSharedMemoryPerBlockOptin"],
            "shared_memory_per_multiprocessor": known["MaxSharedMemoryPerMultiprocessor"],
            "warp_size": known["WarpSize"],
            "is_integrated": 0,
            "is_multi_gpu_board": 0,
        }
    )
