"""The card's figures under each library's names. A figure counts as asked for once it is read."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from tilebuild.pretend.machine import Machine, StandIn

_NOT_KNOWN = "clock_rate", "memory_clock_rate", "memory_bus_width", "pci_bus_id", "pci_device_id"


class Properties(Mapping[str, Any], StandIn):
    """A value that is a function is called when it is read, as an item or as an attribute."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        value = self._values[key] if key in self else self.machine.refuse(f"a query of {key}")
        return value() if callable(value) else value

    def __getattr__(self, key: str) -> Any:
        return self[key] if key in vars(self).get("_values", ()) else super().__getattr__(key)

    def get(self, key: str, default: Any = None) -> Any:
        # A real card may have the key, so returning the default could be a wrong answer.
        return self[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


def attributes(machine: Machine) -> Properties:
    """By their names in `cudaDeviceAttr`."""
    card = machine.card
    return Properties(
        {
            "MultiProcessorCount": machine.multiprocessors,
            "ComputeCapabilityMajor": card.capability[0],
            "ComputeCapabilityMinor": card.capability[1],
            "L2CacheSize": machine.l2,
            "MaxBlocksPerMultiprocessor": card.blocks,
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


def of_runtime(machine: Machine) -> Properties:
    """By their names in `cudaDeviceProp`."""
    card = machine.card
    return Properties(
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


def of_torch(machine: Machine, index: int) -> Properties:
    card, known = machine.card, attributes(machine)
    return Properties(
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
            "uuid": f"00000000-0000-0000-0000-{index:012}",
            "is_integrated": int(card.arch in ("sm_87", "sm_110", "sm_121")),
            "is_multi_gpu_board": 0,
            **{name: partial(machine.refuse, f"a query of {name}") for name in _NOT_KNOWN},
        }
    )
