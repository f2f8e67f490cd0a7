"""Copies of a launch's arrays. Views that share memory share it in the copy too."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from tilebuild.bundle.constants import field_names
from tilebuild.bundle.dtypes import DLPACK
from tilebuild.bundle.facts import ArrayFacts
from tilebuild.bundle.model import Group
from tilebuild.runtime import _native, driver
from tilebuild.runtime.reading import decode
from tilebuild.runtime.views import View

_ALIGNMENT = 256  # a copy starts as far from a multiple of this as its original


class Original(NamedTuple):
    name: str
    address: int
    facts: ArrayFacts

    @property
    def item_size(self) -> int:
        _, bits, lanes = DLPACK[self.facts.dtype]
        return bits * lanes // 8

    @property
    def size(self) -> int:
        """In bytes, from its first element to the end of its last."""
        pairs = zip(self.facts.actual_shape, self.facts.actual_strides, strict=True)
        return 0 if self.facts.empty else self.item_size * (1 + sum((n - 1) * s for n, s in pairs))


class Arguments:
    def __init__(self, names: tuple[str, ...], facts: Any, args: Any, stream: int) -> None:
        self._given, self._stream = [*zip(names, facts, args, strict=True)], stream
        self.arrays: list[Original] = []
        self._rebuilt(lambda name, array: self.arrays.append(_read(name, array, stream)))
        self.regions: list[tuple[int, int]] = []  # the start and the end of each
        for start, end in sorted((a.address, a.address + a.size) for a in self.arrays if a.size):
            if self.regions and start < self.regions[-1][1]:
                start, end = self.regions[-1][0], max(self.regions.pop()[1], end)
            self.regions.append((start, end))

    def copy(self, stack: ExitStack, device: int) -> "Copy":
        starts = []
        for start, end in self.regions:
            memory = int(driver.call("cuMemAlloc", end - start + _ALIGNMENT))
            stack.callback(driver.call, "cuMemFree", memory)
            starts.append(memory + start % _ALIGNMENT)

        def moved(address: int) -> int:
            pairs = zip(self.regions, starts, strict=True)
            return next((new + address - a for (a, b), new in pairs if a <= address < b), address)

        def view(*_: object) -> View:
            address, facts = next(originals)[1:]
            return View(
                moved(address), facts.dtype, facts.actual_shape, facts.actual_strides, device
            )

        def refresh() -> None:
            for (start, end), new in zip(self.regions, starts, strict=True):
                driver.call("cuMemcpyAsync", new, start, end - start, self._stream)

        originals = iter(self.arrays)
        return Copy(self._rebuilt(view), moved, refresh)

    def _rebuilt(self, change: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        def rebuilt(name: str, facts: Any, value: Any) -> Any:
            if isinstance(facts, ArrayFacts) and facts.is_list:
                return [change(f"{name}[{index}]", item) for index, item in enumerate(value)]
            if isinstance(facts, ArrayFacts):
                return change(name, value)
            if not isinstance(facts, Group):
                return value
            items = [rebuilt(*triple) for triple in _parts(name, facts, value)]
            if not facts.cls:
                return tuple(items)
            return dataclasses.replace(value, **dict(zip(facts.fields, items, strict=True)))

        return tuple(rebuilt(*triple) for triple in self._given)


class Copy(NamedTuple):
    args: tuple[Any, ...]
    address_of: Callable[[int], int]  # of what the original has at an address
    refresh: Callable[[], None]  # queues a copy of what the originals hold


def _parts(name: str, facts: Group[Any], value: Any) -> Iterator[tuple[str, Any, Any]]:
    fields = field_names(type(value)) if facts.cls else ()
    for index, item in enumerate(facts.items):
        if fields:
            yield f"{name}.{fields[index]}", item, getattr(value, fields[index])
        else:
            yield f"{name}[{index}]", item, value[index]


def _read(name: str, array: Any, stream: int) -> Original:
    reading = _native.read(_native.Table(name, (name,), (b"",)), stream, (array,))[0]
    [facts] = decode(reading, name, (name,)).args
    assert isinstance(facts, ArrayFacts)
    return Original(name, memoryview(reading[1]).cast("q")[facts.slot], facts)
