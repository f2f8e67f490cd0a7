"""The C parameters of a kernel. A tuple or a dataclass becomes one parameter for each item."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilebuild.bundle.checks import Path
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import Array, Group, Param, ParamLeaf, Variant
from tilebuild.export import names

ARRAY = "const tb_array *"
_TYPES = {"int": "int64_t", "float": "double", "bool": "bool", "dtype": "tb_dtype", "none": ARRAY}


class NotExportable(Exception):
    """Says why a kernel has no C function."""


class Parameter(NamedTuple):
    label: str  # as Python would name it: `window.values` or `pair[0]`
    name: str
    type: str
    values: tuple[ParamLeaf, ...]  # one for each variant

    @property
    def declaration(self) -> str:
        return f"{self.type}{' ' * (self.type[-1] != '*')}{self.name}"

    @property
    def field(self) -> str:
        """Its name inside the source, where any macro of the system's headers may be defined."""
        return f"{self.name.rstrip('_')}_arg"

    @property
    def is_constant(self) -> bool:
        return self.type != ARRAY and all(isinstance(value, Constant) for value in self.values)


class Enums:
    """The C names of enums, and of those members that some variant was built for."""

    def __init__(self, prefix: str, taken: set[str]) -> None:
        self._prefix, self._taken = prefix, taken
        self.types: dict[str, str] = {}
        self.members: dict[str, dict[str, str]] = {}

    def type_of(self, constant: Constant) -> str:
        cls, _, member = constant.text.rpartition(".")
        if cls not in self.types:
            self.types[cls] = self._named(self._prefix, cls.partition(":")[2])
        if member not in (members := self.members.setdefault(cls, {})):
            members[member] = self._named(self.types[cls], member)
        return self.types[cls]

    def member(self, constant: Constant) -> str:
        cls, _, member = constant.text.rpartition(".")
        return self.members[cls][member]

    def _named(self, start: str, text: str) -> str:
        return names.unreserved(f"{start}_{text}", self._taken)


def parameters_of(
    labels: Sequence[str], variants: Sequence[Variant], enums: Enums
) -> dict[Path, Parameter]:
    taken, found = {"stream", "grid", "c"}, {}
    for position, label in enumerate(labels):
        for path, text, values in _leaves(
            (position,), label, [v.params[position] for v in variants]
        ):
            types = sorted({_type_of(text, value, enums) for value in values})
            if len(types) > 1:
                raise NotExportable(
                    f"its parameter '{text}' is {types[0]} in one variant and {types[1]} in "
                    "another, and a C function has one signature"
                )
            name = names.unreserved(text, taken)
            taken.add(name.rstrip("_"))
            found[path] = Parameter(text, name, types[0], values)
    return found


def _leaves(
    path: Path, label: str, values: Sequence[Param]
) -> Iterator[tuple[Path, str, tuple[ParamLeaf, ...]]]:
    groups = [value for value in values if isinstance(value, Group)]
    if not groups:
        yield path, label, tuple(value for value in values if not isinstance(value, Group))
        return
    if len(groups) < len(values) or len({(g.cls, len(g.items)) for g in groups}) > 1:
        raise NotExportable(
            f"its parameter '{label}' has different items in different variants, and a C function "
            "has one signature"
        )
    for index in range(len(groups[0].items)):
        item = f"{label}.{groups[0].fields[index]}" if groups[0].fields else f"{label}[{index}]"
        yield from _leaves((*path, index), item, [group.items[index] for group in groups])


def _type_of(label: str, value: ParamLeaf, enums: Enums) -> str:
    if isinstance(value, Array):
        if value.is_list:
            raise NotExportable(f"its parameter '{label}' is a list of arrays; a tuple would work")
        return ARRAY
    if not isinstance(value, Constant):
        return _TYPES[value.dtype.rstrip("_0123456789")]
    if value.kind == "int" and int(value.text) >= 2**63 or "\0" in value.text:
        raise NotExportable(f"its constant '{label}' is {value.text!r}, which C cannot pass")
    return enums.type_of(value) if value.kind == "enum" else _TYPES.get(value.kind, "const char *")
