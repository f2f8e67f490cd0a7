"""The cards that can be pretended."""

import re
from typing import Any, NamedTuple

from tilebuild.bundle.model import arch_number
from tilebuild.cutile.model import OLDEST_ARCH, unsupported_arch
from tilebuild.errors import ConfigError
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place

DRIVER_VERSION = 13000


class Card(NamedTuple):
    name: str  # as the driver gives it
    arch: str
    multiprocessors: int
    memory_mib: int
    l2_mib: int

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(arch_number(self.arch), 10)

    @property
    def shared_kib(self) -> int:
        """Of one multiprocessor. A block may have all but one."""
        return {"sm_80": 164, "sm_87": 164}.get(self.arch, 228 if self._is_large else 100)

    @property
    def threads(self) -> int:
        """Resident on one multiprocessor."""
        return 2048 if self.arch == "sm_80" or self.capability[0] in (9, 10) else 1536

    @property
    def attributes(self) -> dict[str, int]:
        """By their names in `cudaDeviceAttr`."""
        return {
            "MultiProcessorCount": self.multiprocessors,
            "ComputeCapabilityMajor": self.capability[0],
            "ComputeCapabilityMinor": self.capability[1],
            "L2CacheSize": self.l2_mib << 20,
            "MaxGridDimX": 2**31 - 1,
            "MaxGridDimY": 65535,
            "MaxGridDimZ": 65535,
            "MaxRegistersPerMultiprocessor": 65536,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxSharedMemoryPerBlockOptin": (self.shared_kib - 1) << 10,
            "MaxSharedMemoryPerMultiprocessor": self.shared_kib << 10,
            "MaxThreadsPerBlock": 1024,
            "MaxThreadsPerMultiProcessor": self.threads,
            "WarpSize": 32,
        }

    @property
    def properties(self) -> dict[str, Any]:
        """By their names in `cudaDeviceProp`."""
        return {
            "name": self.name.encode(),
            "major": self.capability[0],
            "minor": self.capability[1],
            "multiProcessorCount": self.multiprocessors,
            "totalGlobalMem": self.memory_mib << 20,
            "l2CacheSize": self.l2_mib << 20,
            "maxThreadsPerMultiProcessor": self.threads,
            "sharedMemPerBlockOptin": (self.shared_kib - 1) << 10,
            "sharedMemPerMultiprocessor": self.shared_kib << 10,
            "warpSize": 32,
        }

    @property
    def _is_large(self) -> bool:
        return self.capability[0] in (9, 10, 11)


# The first of each arch is its usual card.
CARDS = {
    "A100": Card("NVIDIA A100-SXM4-80GB", "sm_80", 108, 81152, 40),
    "A30": Card("NVIDIA A30", "sm_80", 56, 24163, 24),
    "A10": Card("NVIDIA A10", "sm_86", 72, 22590, 6),
    "A10G": Card("NVIDIA A10G", "sm_86", 80, 22590, 6),
    "A40": Card("NVIDIA A40", "sm_86", 84, 45490, 6),
    "RTX3090": Card("NVIDIA GeForce RTX 3090", "sm_86", 82, 24154, 6),
    "RTXA6000": Card("NVIDIA RTX A6000", "sm_86", 84, 48540, 6),
    "Orin": Card("Orin", "sm_87", 16, 62840, 4),
    "L4": Card("NVIDIA L4", "sm_89", 58, 22565, 48),
    "L40S": Card("NVIDIA L40S", "sm_89", 142, 45460, 96),
    "RTX4090": Card("NVIDIA GeForce RTX 4090", "sm_89", 128, 24110, 72),
    "H100": Card("NVIDIA H100 80GB HBM3", "sm_90", 132, 81079, 50),
    "H100-PCIe": Card("NVIDIA H100 PCIe", "sm_90", 114, 81079, 50),
    "H20": Card("NVIDIA H20", "sm_90", 78, 97280, 60),
    "H200": Card("NVIDIA H200", "sm_90", 132, 143156, 60),
    "GH200": Card("NVIDIA GH200 480GB", "sm_90", 132, 96768, 60),
    "B200": Card("NVIDIA B200", "sm_100", 148, 182632, 126),
    "GB200": Card("NVIDIA GB200", "sm_100", 152, 188416, 126),
    "B300": Card("NVIDIA B300 SXM6 AC", "sm_103", 148, 274113, 126),
    "Thor": Card("NVIDIA Thor", "sm_110", 20, 125772, 32),
    "RTX5090": Card("NVIDIA GeForce RTX 5090", "sm_120", 170, 32110, 96),
    "RTX5080": Card("NVIDIA GeForce RTX 5080", "sm_120", 84, 15842, 64),
    "RTXPRO6000": Card("NVIDIA RTX PRO 6000 Blackwell", "sm_120", 188, 97250, 128),
    "GB10": Card("NVIDIA GB10", "sm_121", 48, 122570, 24),
}
_TOO_OLD = {"t4": "sm_75", "v100": "sm_70", "p100": "sm_60"}


def card_named(text: str, place: Place) -> Card:
    """By a name such as `H100` or `rtx 5090`, or by an arch."""
    by_name = {_plain(name): card for name, card in CARDS.items()}
    if _plain(text) in by_name:
        return by_name[_plain(text)]
    try:
        arch = _TOO_OLD.get(_plain(text)) or names.arch(text, place)
    except ConfigError:
        raise place.unknown("GPU", text, [*CARDS]) from None
    if arch_number(arch) < arch_number(OLDEST_ARCH):
        raise place.error(unsupported_arch(arch))
    return usual_card(arch)


def usual_card(arch: str) -> Card:
    """For an arch that no listed card has, the figures of the nearest one."""
    nearest = min(CARDS.values(), key=lambda c: abs(arch_number(c.arch) - arch_number(arch)))
    return nearest if nearest.arch == arch else nearest._replace(name=f"NVIDIA {arch}", arch=arch)


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|[ _-]", "", name.lower())
