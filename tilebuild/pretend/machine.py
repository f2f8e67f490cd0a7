"""The state that all parts of the pretence share."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from tilebuild.errors import Error
from tilebuild.pretend.cards import Card

MOST_CARDS = 8
# Their frames are not the user's line.
_LIBRARIES = ("tilebuild.", "torch.", "numpy.", "triton.", "_pytest.")


class CannotPretend(Error):
    """The command needs a real GPU for something."""


class Machine:
    def __init__(self, card: Card) -> None:
        self._card = card
        # What has been asked about the card: `arch`, and the names of `bundle.model.Figures`.
        self.asked: set[str] = set()
        self.is_capturing = False  # a CUDA graph
        # Each gets a line of the user's; a refusal also gets what could not be done there.
        self.on_read: Callable[[str, bool], None] = lambda line, is_shape: None
        self.on_refusal: Callable[[str], None] = lambda message: None

    @property
    def card(self) -> Card:
        """Read only what all cards of the arch share from this, since it notes only the arch."""
        self.asked.add("arch")
        return self._card

    def name(self) -> str:
        self.asked.add("name")
        return self.card.name

    def memory(self) -> int:
        self.asked.add("memory")
        return self.card.memory_mib << 20

    def l2(self) -> int:
        self.asked.add("l2")
        return self.card.l2_mib << 20

    def multiprocessors(self) -> int:
        self.asked.add("multiprocessors")
        if (count := self.card.multiprocessors) is None:
            arch = self.card.arch
            self._raise(
                f"the pretend GPU does not know how many SMs {arch} has. Give the count, as in "
                f'`--pretend {arch}:COUNT`, or for a build `cards = ["{arch}:COUNT"]` in tile.toml.'
            )
        return count

    def note_read(self, is_shape: bool = False) -> None:
        """The host has read a value that only a real GPU would have computed, or made an array
        whose shape follows from one."""
        self.on_read(users_line(), is_shape)

    def refuse(self, what: str) -> NoReturn:
        self._raise(
            f"{what} cannot run on the pretend GPU. Leave it out of this command, or record on a "
            "real GPU."
        )

    def _raise(self, text: str) -> NoReturn:
        self.asked.add("arch")  # a real card may do what this one cannot
        self.on_refusal(message := f"{users_line()}: {text}")
        raise CannotPretend(message)


_Lacking = type("CannotPretend", (CannotPretend, AttributeError), {})


class StandIn:
    """A class that stands for one of a library's. What it lacks is refused, but `hasattr` works."""

    machine: Machine

    def __getattr__(self, name: str) -> NoReturn:
        raise _Lacking(
            f"{users_line()}: the pretend GPU has no {type(self).__name__}.{name}. Leave it out of "
            "this command, or record on a real GPU."
        )


def cards_for_ranks() -> int:
    """How many cards a launcher such as torchrun takes this machine to have."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("WORLD_SIZE") or "1"
    return min(int(ranks), MOST_CARDS)


def users_line() -> str:
    frame = sys._getframe()
    while frame.f_back and f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{frame.f_lineno}"
