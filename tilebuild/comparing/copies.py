"""Copies of a launch's arrays. Views that share memory share it in the copy too."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from tilebuild.bundle.constants import field_names
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.facts import ArrayFacts
from tilebuild.bundle.model import Group
from tilebuild.comparing.verdicts import Image, Placed
from tilebuild.runtime import _native, driver
from tilebuild.runtime.arguments.reading import decode
from tilebuild.runtime.arguments.views import View

_ALIGNMENT = 256  # a copy starts as far from a multiple of this as its original
# A margin of these bytes lies on both sides of a copy, so that a write past an array shows.
_FILLING, _LEAST_MARGIN, _MOST_MARGIN = 0x5A, 1 << 16, 1 << 24


class _Region(NamedTuple):
    start: int
    end: int
    margin: int

    @property
    def lead(self) -> int:
        """The bytes before the original's first, in a copy."""
        return self.margin + self.start % _ALIGNMENT

    @property
    def size(self) -> int:
        return self.lead + self.end - self.start + self.margin


class Arguments:
    def __init__(self, names: tuple[str, ...], facts: Any, args: Any, stream: int) -> None:
        self._given, self.stream = [*zip(names, facts, args, strict=True)], stream
        found: list[tuple[int, Placed]] = []
        self.rebuilt(lambda name, array: found.append(_read(name, array, stream)))
        self.regions: list[_Region] = []
        for address, array in sorted(pair for pair in found if all(pair[1].shape)):
            row = min(array.item_size * max(array.strides, default=0), _MOST_MARGIN)
            new = _Region(
                address, address + array.size, _LEAST_MARGIN + row // _ALIGNMENT * _ALIGNMENT
            )
            if self.regions and address < self.regions[-1].end:
                old = self.regions.pop()
                new = _Region(old.start, max(old.end, new.end), max(old.margin, new.margin))
            self.regions.append(new)
        self.originals = [(address, self._placed(address, array)) for address, array in found]
        self.arrays = [array for _, array in self.originals if all(array.shape)]

    def rebuilt(self, change: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        def rebuilt(name: str, facts: Any, value: Any) -> Any:
            if isinstance(facts, ArrayFacts) and facts.is_list:
                return [change(f"{name}[{index}]", item) for index, item in enumerate(value)]
            if isinstance(facts, ArrayFacts):
                return change(name, value)
            if not isinstance(facts, Group):
                return value
            items = [rebuilt(*triple) for triple in _parts(name, facts, value)]
            return _instance(type(value), items) if facts.cls else tuple(items)

        return tuple(rebuilt(*triple) for triple in self._given)

    def _placed(self, address: int, array: Placed) -> Placed:
        for index, region in enumerate(self.regions):
            if region.start <= address < region.end:
                return array._replace(region=index, offset=region.lead + address - region.start)
        return array


class Copy:
    """The arguments in memory of their own. Making one raises DriverError if there is no room."""

    def __init__(self, arguments: Arguments, stack: ExitStack, device: int) -> None:
        self._regions, self._stream, self._starts = arguments.regions, arguments.stream, list[int]()
        for region in self._regions:
            self._starts.append(int(driver.call("cuMemAlloc", region.size)))
            stack.callback(driver.call, "cuMemFree", self._starts[-1])
        originals = iter(arguments.originals)

        def view(*_: object) -> View:
            address, array = next(originals)
            if all(array.shape):
                address = self._starts[array.region] + array.offset
            return View(address, array.dtype, array.shape, array.strides, device)

        self.args = arguments.rebuilt(view)

    def refresh(self) -> None:
        """Queues a copy of what the originals hold."""
        for region, start in zip(self._regions, self._starts, strict=True):
            size = region.end - region.start
            for offset, count in (0, region.lead), (region.lead + size, region.margin):
                driver.call("cuMemsetD8Async", start + offset, _FILLING, count, self._stream)
            driver.call("cuMemcpyAsync", start + region.lead, region.start, size, self._stream)

    def upload(self, image: Image) -> None:
        for memory, start in zip(image, self._starts, strict=True):
            driver.call("cuMemcpyHtoDAsync", start, memory, memory.size, self._stream)
        driver.call("cuStreamSynchronize", self._stream)

    def download(self) -> Image:
        driver.call("cuStreamSynchronize", self._stream)
        image = [np.zeros(region.size, "u1") for region in self._regions]
        for memory, start in zip(image, self._starts, strict=True):
            driver.call("cuMemcpyDtoH", memory, start, memory.size)
        return image


def _instance(cls: type, items: list[Any]) -> Any:
    """Made without `__init__` and `__post_init__`, which are the program's own code."""
    made: Any = object.__new__(cls)
    for name, item in zip(field_names(cls), items, strict=True):
        object.__setattr__(made, name, item)
    return made


def _parts(name: str, facts: Group[Any], value: Any) -> Iterator[tuple[str, Any, Any]]:
    fields = field_names(type(value)) if facts.cls else ()
    for index, item in enumerate(facts.items):
        if fields:
            yield f"{name}.{fields[index]}", item, getattr(value, fields[index])
        else:
            yield f"{name}[{index}]", item, value[index]


def _read(name: str, array: Any, stream: int) -> tuple[int, Placed]:
    """Its address, and its layout."""
    reading = _native.read(_native.Table(name, (name,), (b"",)), stream, (array,))[0]
    [facts] = decode(reading, name, (name,)).args
    assert isinstance(facts, ArrayFacts)
    layout = facts.actual_shape, facts.actual_strides
    placed = Placed(name, facts.dtype, 16 // per_16_bytes(facts.dtype), 0, 0, *layout)
    return memoryview(reading[1]).cast("q")[facts.slot], placed
