"""What a watched process tells the command that watches it, whatever its job."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

# A named tuple of this module, or of the job's own. Equal events count once.
Event: TypeAlias = Hashable
Log: TypeAlias = Callable[[Event], None]


class Counts(NamedTuple):
    served: int = 0
    slow: int = 0
    missed: int = 0


class ReadUnknown(NamedTuple):
    """On the pretend GPU, this line read a value that nothing had computed."""

    line: str
    is_shape: bool  # it made an array whose shape follows from one


class Notice(NamedTuple):
    text: str
