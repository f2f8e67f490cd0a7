"""Decodes the key that the C extension wrote for a call; native/native.h gives its layout."""

import struct
from typing import Any

from tilebuild.bundle.constants import Constant, constant_of, field_names, name_of
from tilebuild.bundle.dtypes import per_16_bytes
from tilebuild.bundle.facts import ROUND, ArrayFacts, Call, Facts, ValueFacts
from tilebuild.bundle.model import Dim, Group
from tilebuild.runtime import _native as native
from tilebuild.runtime.arguments.kinds import DTYPE_CODES

Reading = tuple[bytes, bytes, bytes, tuple[Any, ...]]

_DTYPE_NAMES = {code: name for name, code in DTYPE_CODES.items()}


def decode(reading: Reading, label: str, names: tuple[str, ...], kernel: Any = None) -> Call:
    decoder = _Decoder(*(memoryview(words).cast("q").tolist() for words in reading[:3]))
    args = []
    for name, argument in zip(names, reading[3], strict=True):
        try:
            args.append(decoder.read(argument))
        except TypeError as error:
            raise TypeError(f"argument '{name}' of {label} {error}") from None
    device, classes = decoder.key[native.KEY_DEVICE], frozenset(decoder.classes)
    sizes, grid = (len(decoder.key), len(decoder.values)), decoder.key[native.KEY_GRID]
    return Call(device, tuple(args), classes, *sizes, {}, kernel, grid)


class _Decoder:
    def __init__(self, key: list[int], values: list[int], lists: list[int]) -> None:
        self.key, self.values, self.lists = key, values, lists
        self.index, self.slot = native.KEY_ARGUMENTS, 0
        self.classes: set[type] = set()

    def read(self, argument: Any) -> Facts:
        head = self._take(1)[0]
        tag = head & 0xFF
        if tag == native.TAG_TUPLE:
            return Group(tuple(map(self.read, argument)))
        if tag == native.TAG_CLASS:
            self.classes.add(cls := type(argument))
            fields = field_names(cls)
            return Group(
                tuple(self.read(getattr(argument, f)) for f in fields), name_of(cls), fields
            )
        if tag in (native.TAG_ARRAY, native.TAG_LIST):
            return self._array(head, tag == native.TAG_LIST)
        actual = constant_of(argument)
        assert actual is not None
        if tag == native.TAG_SYMBOL:
            if actual.kind == "enum":
                self.classes.add(type(argument))
            return ValueFacts(actual, (), -1, actual)
        slot = self.slot
        self.slot += 2 if tag == native.TAG_FLOAT else 1
        return ValueFacts(*self._number(head, tag), slot, actual)

    def _number(self, head: int, tag: int) -> tuple[Constant | None, tuple[str, ...]]:
        if tag == native.TAG_BOOL:
            return constant_of(bool(head >> 8)), ("bool_",)
        value: int | float | None = self._take(1)[0] if head & native.WATCHED else None
        scalars: tuple[str, ...]
        if tag == native.TAG_FLOAT:
            scalars = ("float32",)
            value = None if value is None else struct.unpack("<d", struct.pack("<q", value))[0]
        elif head & native.PAST_INT64:
            scalars, value = (), value and value % 2**64
        else:
            scalars = ("int64",) if head & native.PAST_INT32 else ("int32", "int64")
        return None if value is None else constant_of(value), scalars

    def _array(self, head: int, is_list: bool) -> ArrayFacts:
        rank, key_index, slot = head >> 8 & 0xFF, self.index - 1, self.slot
        dtype = _DTYPE_NAMES.get(head >> 32)
        if dtype is None:
            raise TypeError("has a dtype that cuTile cannot take")
        vector = per_16_bytes(dtype)

        def dim(word: int) -> Dim:
            divisor = ROUND if word & native.OF_16_ELEMENTS else 1
            divisor = max(divisor, vector if word & native.OF_16_BYTES else 1)
            return Dim(word >> 4 if word & native.KNOWN else None, divisor)

        words, start = (self.lists, self.values[slot] // 8) if is_list else (self.values, slot)
        self.slot += 2 if is_list else 1 + 2 * rank
        return ArrayFacts(
            dtype=dtype,
            is_list=is_list,
            base=16 if head & native.BASE_16 else 1,
            distinct=bool(head & native.DISTINCT),
            empty=not head & native.OCCUPIED,
            fits_int32=bool(head & native.FITS_INT32),
            span_fits_int32=bool(head & native.SPAN_INT32),
            shape=tuple(map(dim, self._take(rank))),
            strides=tuple(None if word == native.FREE else dim(word) for word in self._take(rank)),
            slot=slot,
            key_index=key_index,
            actual_shape=tuple(words[start + 1 : start + 1 + rank]),
            actual_strides=tuple(words[start + 1 + rank : start + 1 + 2 * rank]),
        )

    def _take(self, count: int) -> list[int]:
        self.index += count
        return self.key[self.index - count : self.index]
