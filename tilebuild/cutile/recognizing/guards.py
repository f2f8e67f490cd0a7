"""Checks, cheap enough for C to make at a launch, that what a fingerprint read has not changed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

# (owner, name, value) holds while owner[name], or owner.name, is that very object.
# (owner, ..., items) holds while the owner iterates over those very objects.
# (owner, name) holds while the dictionary `owner` lacks that key.
Guard = tuple[Any, ...]

_MOST_AT_A_LAUNCH = 64  # objects inside containers


class _Probe:
    def __init__(self, read: Callable[[], Any], describe: Callable[[Any], str]) -> None:
        self._read, self._describe = read, describe
        self._first = self._text()

    @property
    def is_same(self) -> bool:
        return self._text() == self._first

    def _text(self) -> str | None:
        try:
            return self._describe(self._read())
        except AttributeError:
            return None


class Guards:
    def __init__(self) -> None:
        self._named: dict[Any, Guard] = {}
        self._contained: dict[Any, Guard] = {}
        self._rare: list[Guard] = []
        self._depth = 0

    def same(self, owner: Any, name: Any, value: T) -> T:
        guards = self._contained if self._depth else self._named
        guards[id(owner), name] = owner, name, value
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        if getattr(owner, name) is value:  # not so for a bound method or a computed value
            self.same(owner, name, value)
        return value

    def computed(self, read: Callable[[], Any], describe: Callable[[Any], str]) -> None:
        """For a value that is made anew at each read, as by a module's `__getattr__`."""
        self.rare(_Probe(read, describe), "is_same", True)

    def rare(self, *guard: Any) -> None:
        """Against a change that programs hardly ever make, such as a new `__code__`."""
        self._rare.append(guard)

    @contextmanager
    def inside_container(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def later(self) -> Iterator[None]:
        """What is guarded in this block is not checked at each launch."""
        before, self._named, self._contained = (self._named, self._contained), {}, {}
        try:
            yield
        finally:
            self._rare += *self._named.values(), *self._contained.values()
            self._named, self._contained = before

    def split(self) -> tuple[list[Guard], list[Guard]]:
        """Returns the guards that every launch checks, and those that are checked more seldom.

        The second kind is checked when the JIT too would read the values again: for a new kernel
        object, or a new kind of call.
        """
        contained = [*self._contained.values()]
        size = sum(len(value) if name is ... else 1 for _, name, value in contained)
        if size > _MOST_AT_A_LAUNCH:
            return [*self._named.values()], [*contained, *self._rare]
        return [*self._named.values(), *contained], self._rare
