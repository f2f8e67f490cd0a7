"""Replaces a function of cuda-tile's front end for a while. Callers hold its compiler lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` gets the original function or method, and then its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **keywords: wrapper(original, *args, **keywords))
    try:
        yield
    finally:
        setattr(owner, name, original)
