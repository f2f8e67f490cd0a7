"""Small caches. One starts afresh when it is full, so that nothing can make it grow for ever."""

from typing import Any, TypeVar

T = TypeVar("T")
_MOST = 4096


def remember(cache: dict[Any, T], key: Any, value: T) -> T:
    if len(cache) >= _MOST:
        cache.clear()
    cache[key] = value
    return value
