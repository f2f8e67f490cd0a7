"""What a build tells its caller while it runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol


class Reporter(Protocol):
    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def progress(self, total: int) -> AbstractContextManager[Callable[[int], object]]:
        """Gives a function to call with the number of variants just finished."""
