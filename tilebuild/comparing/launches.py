"""Reads a launch as the runtime will, before it is made."""

from typing import Any

from tilebuild.bundle.facts import Call
from tilebuild.errors import Error
from tilebuild.runtime import _native, entry
from tilebuild.runtime.arguments.reading import Reading
from tilebuild.runtime.dispatch import Dispatcher


def read(
    stream: Any, grid: Any, kernel: Any, args: Any
) -> tuple[Dispatcher, Reading, Call, int] | None:
    """With the stream's handle. None for a malformed launch, which will say why by itself."""
    try:
        table, dispatcher, *_ = entry.binding_of(kernel)
        reading, handle = _native.read(table, stream, args, grid)
        return dispatcher, reading, dispatcher.decode(reading, kernel), handle
    except (TypeError, ValueError, OverflowError, Error):
        return None
