"""Parses a type such as `tuple[int32, list[T[::1, 128]]]`.

    type = name | name "[" axis,* "]" | "list[" type "]" | "tuple[" type,* "]"
    axis = ":" | extent | extent? "::" number
    extent = number | number "n"

A name stays as it is written: only the plan knows whether it is one of a row's `types`.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from tilebuild.bundle.model import Dim, Group, Scalar
from tilebuild.errors import ConfigError
from tilebuild.spec.model import ArraySpec, Spec
from tilebuild.spec.place import Place, shown

T = TypeVar("T")

MOST_NESTING = 8
MOST_AXES = 64
MARKS = (2, 4, 8, 16)

_TOKEN = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*|[0-9]{1,16}n?(?![0-9])|:\s*:|\S")
_NAME = re.compile(r"[A-Za-z_]")


def parse_type(text: str, place: Place) -> Spec:
    parser = _Parser(text, place)
    parsed = parser.type(0)
    if parser.peek():
        raise parser.error("the end")
    return parsed


def parse_dim(token: str) -> Dim | None:
    """`:`, `128` or `16n`."""
    if re.fullmatch(r"[0-9]{1,16}", token):
        return Dim(int(token))
    return {":": Dim(), **{f"{mark}n": Dim(None, mark) for mark in MARKS}}.get(token)


class _Parser:
    def __init__(self, text: str, place: Place) -> None:
        self.text, self.place = text, place
        self.tokens = ["".join(token.split()) for token in reversed(_TOKEN.findall(text))]

    def type(self, depth: int) -> Spec:
        if depth > MOST_NESTING:
            raise self.place.error(f"the type is nested more than {MOST_NESTING} deep")
        if not _NAME.match(self.peek()):
            raise self.error("a dtype, list[...] or tuple[...]")
        name = self.tokens.pop()
        if name.lower() in ("tuple", "list"):
            items = self.bracketed(lambda: self.type(depth + 1))
            if name.lower() == "tuple":
                return Group(tuple(items))
            if len(items) != 1 or not isinstance(items[0], ArraySpec) or items[0].is_list:
                raise self.place.expected("a list of one array type, as in list[T[:]]", self.text)
            return items[0]._replace(is_list=True)
        if self.peek() != "[":
            return Scalar(name)
        axes = self.bracketed(self.axis)
        if len(axes) > MOST_AXES:
            raise self.place.error(f"an array has at most {MOST_AXES} axes")
        # The last `::1` marks the contiguous axis, which `strided` does not hold to.
        contiguous = max((i for i, a in enumerate(axes) if a[1] == 1), default=len(axes) - 1)
        strides = (None if (i, a[1]) == (contiguous, 1) else a[1] for i, a in enumerate(axes))
        return ArraySpec(name, tuple(extent for extent, _ in axes), tuple(strides), contiguous)

    def axis(self) -> tuple[Dim, int | None]:
        extent = Dim() if self.peek() == "::" else parse_dim(self.peek())
        if extent is None:
            raise self.error("an axis such as :, ::1, 128 or 16n")
        if self.peek() != "::" and self.tokens.pop() == ":" or not self.take("::"):
            return extent, None
        stride = parse_dim(self.peek())
        if stride is None or stride.value is None:
            raise self.error("a stride after ::")
        self.tokens.pop()
        return extent, stride.value

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        if not self.take("["):
            raise self.error("[")
        items = []
        while not self.take("]"):
            items.append(item())
            if not self.take(",") and self.peek() != "]":
                raise self.error(", or ]")
        return items

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self, token: str) -> bool:
        return self.peek() == token and bool(self.tokens.pop())

    def error(self, wanted: str) -> ConfigError:
        found = repr(self.peek()) if self.tokens else "the end"
        return self.place.error(
            f"in the type {shown(self.text)}, expected {wanted} but found {found}"
        )
