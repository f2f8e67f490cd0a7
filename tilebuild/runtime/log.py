"""The logger `tilebuild`, and the switches in the environment."""

import os
import sys
from collections.abc import Callable

DEBUG, INFO = 10, 20


def log(level: int, message: Callable[[], str]) -> None:
    if is_logged(level):
        sys.modules["logging"].getLogger("tilebuild").log(level, "%s", message())


def is_logged(level: int) -> bool:
    # Importing logging would add to a first launch, and until someone has, nobody listens.
    get_logger = getattr(sys.modules.get("logging"), "getLogger", None)
    return bool(get_logger and get_logger("tilebuild").isEnabledFor(level))


def is_set(variable: str, by_default: bool = False) -> bool:
    text = os.environ.get(variable, "").strip().lower()
    return text not in ("0", "false", "no", "off") if text else by_default


def misses_folder() -> str:
    """Empty if no miss files are wanted."""
    return os.environ.get("TILEBUILD_MISSES", "").strip()
