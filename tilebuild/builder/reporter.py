"""What a build tells its caller while it runs. This one tells nobody."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext


class Reporter:
    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def progress(self, total: int, what: str) -> AbstractContextManager[Callable[[int], object]]:
        """Gives a function to call with how many have just been finished."""
        return nullcontext(int)

    def working_on(self, kernel: str) -> AbstractContextManager[None]:
        """Any thread may say this, so that the kernel that holds a build up can be named."""
        return nullcontext()
