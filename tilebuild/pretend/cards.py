"""The cards that can be pretended."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple, cast

from tilebuild.bundle.model import Figures, arch_number
from tilebuild.cutile.model import OLDEST_ARCH, unsupported_arch
from tilebuild.errors import ConfigError, DriverError
from tilebuild.runtime import driver
from tilebuild.spec.parser import names
from tilebuild.spec.parser.document import count
from tilebuild.spec.place import Place

DRIVER_VERSION = 13000


class Card(NamedTuple):
    name: str  # as the driver gives it
    arch: str
    multiprocessors: int | None  # None where we do not know
    memory_mib: int
    l2_mib: int

    @property
    def key(self) -> str:
        """What `card_named` takes for it."""
        for short, known in CARDS.items():
            if known._replace(multiprocessors=self.multiprocessors) == self:
                return short if known == self else f"{short}:{self.multiprocessors}"
        return self.arch + (f":{self.multiprocessors}" if self.multiprocessors else "")

    def figures(self, names: Iterable[str]) -> Figures:
        known = {"name": self.name, "multiprocessors": self.multiprocessors or 0, "l2": self.l2_mib}
        known["memory"] = round(self.memory_mib / 1024)
        return tuple((name, cast(int | str, known[name])) for name in sorted(names))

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
    def blocks(self) -> int:
        """Resident on one multiprocessor."""
        return 32 if self.threads == 2048 else 16 if self.arch in ("sm_86", "sm_87") else 24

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
    """By a name such as `H100` or `rtx 5090`, or by an arch. A count of SMs may follow a colon."""
    if ":" in text:
        name, _, given = text.partition(":")
        try:
            return card_named(name, place)._replace(multiprocessors=count(given, place))
        except ConfigError as error:
            if given.strip().isdecimal() and int(given):
                raise error from None
            raise place.error(
                f"{text!r} needs a count of SMs after the colon, as in sm_90:114"
            ) from None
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
    """For an arch that no listed card has, the sizes of its family's nearest, and no SM count."""

    def distance(card: Card) -> tuple[bool, int]:
        first, second = arch_number(card.arch), arch_number(arch)
        return first // 10 != second // 10, abs(first - second)

    nearest = min(CARDS.values(), key=distance)
    unknown = Card(f"NVIDIA {arch}", arch, None, nearest.memory_mib, nearest.l2_mib)
    return nearest if nearest.arch == arch else unknown


@cache
def real_card(ordinal: int) -> Card:
    """The listed card that is most like this GPU."""
    arch, name = driver.device(ordinal).arch, None
    with suppress(DriverError, RuntimeError):
        name = driver.figure(ordinal, "name")
    card = next((c for c in CARDS.values() if (c.name, c.arch) == (name, arch)), usual_card(arch))
    return card._replace(multiprocessors=int(driver.figure(ordinal, "multiprocessors")) or None)


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|[ _-]", "", name.lower())
