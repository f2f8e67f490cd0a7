"""The state that all parts of the pretence share."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from tilebuild.errors import Error
from tilebuild.pretend.cards import Card

# Their frames are not the user's line.
_LIBRARIES = ("tilebuild.", "torch.", "numpy.", "triton.", "_pytest.")


class CannotPretend(Error):
    """The command needs a real GPU for something."""


class Machine:
    def __init__(self, card: Card) -> None:
        self._card = card
        self.was_asked = False  # whether anything may depend on which card it is
        # Each gets a line of the user's; a refusal also gets what could not be done there.
        self.on_read: Callable[[str], None] = lambda line: None
        self.on_refusal: Callable[[str], None] = lambda message: None

    @property
    def card(self) -> Card:
        self.was_asked = True
        return self._card

    def note_read(self) -> None:
        """The host has read a value that only a real GPU would have computed."""
        self.on_read(users_line())

    def refuse(self, what: str) -> NoReturn:
        message = (
            f"{users_line()}: {what} cannot run on the pretend GPU. Leave it out of this command, "
            "or record on a real GPU."
        )
        self.was_asked = True  # a real card may do what this one cannot
        self.on_refusal(message)
        raise CannotPretend(message)


def users_line() -> str:
    frame = sys._getframe()
    while frame.f_back and f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{frame.f_lineno}"
