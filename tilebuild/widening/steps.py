"""Drafts the step that makes the calls of one operator again, at other sizes. It is pure."""

import builtins
import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

from tilebuild.widening.seen import NOTHING, Integers, Invocation, Leaf, Plain, SeenArray, mention
from tilebuild.widening.sizes import Place, Size, Sizes

Field = tuple[str, ...]  # source, in each call

_AXES = "batch", "depth", "rows", "columns"
_TAKEN = {*keyword.kwlist, *dir(builtins), "l", "case", "self", "torch", "cupy", "numpy", "os"}
_TAKEN |= {"tensor", "array", "offsets", "backward", "autocast", "tilebuild", "math"}
_MANY_FLOATS = 4


def forms_of(calls: Iterable[Invocation]) -> list[list[Invocation]]:
    """The calls that one step can make. They agree in ranks, though an array may be absent."""
    forms: dict[object, list[tuple[list[Any], list[Invocation]]]] = {}
    for call in sorted(calls, key=lambda call: call.leaves.count(NOTHING)):
        kinds = [*map(_kind, call.leaves)]
        alike = forms.setdefault((call.operator, *(a[:3] for a in call.args)), [])
        fits = (
            (known, members)
            for known, members in alike
            if all(a == b or None in (a, b) for a, b in zip(known, kinds, strict=True))
        )
        if found := next(fits, None):
            found[0][:] = [a or b for a, b in zip(found[0], kinds, strict=True)]
            found[1].append(call)
        else:
            alike.append((kinds, [call]))
    return [members for alike in forms.values() for _, members in alike]


def _kind(leaf: Leaf) -> object:
    if isinstance(leaf, Plain):
        return None if leaf == NOTHING else "plain"
    return leaf.maker, leaf.is_on_host, len(leaf.shape), leaf.integers is None


class Step:
    def __init__(
        self, calls: Mapping[Invocation, Set[int]], tied: Set[frozenset[Place]] = frozenset()
    ) -> None:
        """Each call comes with the extents in its launches."""
        self.calls, self.tied, first = calls, tied, next(iter(calls))
        self.operator, self._args = first.operator, first.args
        self._names = [name for argument in first.args for name, _ in argument.leaves]
        self._leaves = [*zip(*(call.leaves for call in calls), strict=True)]
        self._usual = [all(c.args[i].is_default for c in calls) for i in range(len(first.args))]
        owners = [index for index, argument in enumerate(first.args) for _ in argument.leaves]
        fixed = {leaf for leaf, owner in enumerate(owners) if self._usual[owner]}
        self.sizes = Sizes([call.leaves for call in calls], [*calls.values()], fixed, tied)
        self._taken = {*_TAKEN, self.operator.name.partition(".")[0]}
        self.variables = self._variable_names()
        self.fields: dict[str, Field] = {}  # what is no size, and differs among the calls
        self._longest: dict[tuple[int | None, ...], str] = {}
        self.lines = self._body()
        self.cases = self._cases()
        # What `ranges` decides: each variable's values, and the most for some products of them.
        self.domains: list[Sequence[int]] = [variable.seen for variable in self.sizes.variables]
        self.limits: dict[tuple[int, ...], int] = {}
        self.notes: list[str] = []

    def _variable_names(self) -> list[str]:
        def name(place: Place, is_ratio: bool) -> str:
            index, axis = place
            if axis is None:
                return self._fresh(self._names[index])
            rank = len(self._arrays(index)[0].shape)
            word = "length" if rank == 1 else "batch" if axis == 0 and rank > 2 else None
            word = "group" if is_ratio else word or _AXES[max(axis - rank, -3)]
            return self._fresh(word, f"{self._names[index]}_{word}")

        order = sorted(enumerate(self.sizes.variables), key=lambda pair: pair[1].place[0])
        names = {index: name(variable.place, variable.is_ratio) for index, variable in order}
        return [names[index] for index in range(len(names))]

    def _fresh(self, *wishes: str) -> str:
        names = [re.sub(r"\W|_+(?=_)", "", wish).strip("_").lower() or "x" for wish in wishes]
        names += [f"{names[0]}_", *(f"{names[-1]}_{n}" for n in range(2, len(self._taken)))]
        self._taken.add(found := next(name for name in names if name not in self._taken))
        return found

    def _arrays(self, index: int) -> list[SeenArray]:
        return [leaf for leaf in self._leaves[index] if isinstance(leaf, SeenArray)]

    def _field(self, values: Iterable[str | None], *wishes: str) -> str:
        """Source for what has these values in the calls. Where one is None, any will do."""
        given = [*values]
        usual = Counter(filter(None, given)).most_common(1)[0][0]
        if {*given} <= {usual, None}:
            return usual
        for name, field in self.fields.items():
            if all(own in (None, value) for own, value in zip(given, field, strict=True)):
                return name
        self.fields[name := self._fresh(*wishes)] = tuple(value or usual for value in given)
        return name

    def text_of(self, size: Size) -> str:
        factors = [str(size.factor)] * (size.factor != 1 or not size.variables)
        text = " * ".join([*factors, *(self.variables[index] for index in size.variables)])
        return f"{text} + {size.plus}" if size.plus else text

    def _size(self, place: Place) -> str:
        size = self.sizes.at.get(place, Size(factor=0))
        if not size.may_be_one:
            return self.text_of(size)
        pairs = zip(self.sizes.columns[place], self.sizes.values(size), strict=True)
        flags = (None if not own or whole == 1 else str(own == 1) for own, whole in pairs)
        flag = self._field(flags, "broadcast", f"{self._names[place[0]]}_broadcast")
        return "1" if flag == "True" else f"1 if {flag} else {self.text_of(size)}"

    def _body(self) -> list[str]:
        lines, sources = list[str](), dict[int, str]()
        for index in filter(self._arrays, range(len(self._leaves))):
            made = self._array(index)
            sources[index] = self._fresh(self._names[index])
            lines.append(f"{sources[index]} = {made}")
        args, position, callee = list[str](), 0, mention(self.operator.module, self.operator.name)
        last = max((i for i, usual in enumerate(self._usual) if not usual), default=-1)
        by_name = False
        for index, (argument, is_usual) in enumerate(zip(self._args, self._usual, strict=True)):
            own = range(position, position := position + len(argument.leaves))
            if is_usual and (argument.way != "position" or index > last):
                by_name = True
                continue
            text = argument.template.format(*(sources.get(i) or self._plain(i) for i in own))
            if argument.way == "receiver":
                method = self.operator.name.rpartition(".")[2]
                callee = text if method in ("__call__", "forward") else f"{text}.{method}"
                continue
            is_plain = not any(i in sources for i in own)
            by_name |= argument.way == "keyword" or argument.way == "either" and is_plain
            args.append(f"{argument.name}=" * by_name + text)
        return [*lines, *self._in_context(f"{callee}({', '.join(args)})")]

    def _in_context(self, call: str) -> Iterator[str]:
        calls, torch = self.calls, mention("torch", "")
        dtype = self._field((repr(c.autocast).replace("'", '"') for c in calls), "autocast_to")
        learns = [any(getattr(x, "requires_grad", False) for x in c.leaves) for c in calls]
        learns = [own or self._args[0].way == "receiver" for own in learns] if self._args else []
        pairs = zip(calls, learns, strict=False)
        grad = "False"
        if any(learns):
            grad = self._field((str(c.has_grad) if own else None for c, own in pairs), "training")
        contexts = [f"autocast({dtype})"] * (dtype != "None")
        contexts += [f"{torch}.set_grad_enabled({grad})"] * (any(learns) and grad != "True")
        if contexts:
            yield f"with {', '.join(contexts)}:"
        yield "    " * bool(contexts) + "outputs = " * (grad != "False") + call
        yield from ["backward(outputs)"] * (grad != "False")

    def _plain(self, index: int) -> str:
        plains = [leaf for leaf in self._leaves[index] if isinstance(leaf, Plain)]
        if longest := self._longest.get(self.sizes.columns.get((index, None), ())):
            return longest
        if (index, None) in self.sizes.at and self.sizes.at[index, None].variables:
            return self._size((index, None))
        return self._field((plain.source for plain in plains), self._names[index])

    def _array(self, index: int) -> str:
        name, first = self._names[index], self._arrays(index)[0]
        arrays = [leaf if isinstance(leaf, SeenArray) else None for leaf in self._leaves[index]]
        extents = [self._size((index, axis)) for axis in range(len(first.shape))]
        is_whole = all(arrays) and not first.integers
        wishes = ["dtype"] * is_whole + [f"{name}_dtype"]
        dtype = self._field((f'"{x.dtype}"' if x else "None" for x in arrays), *wishes)
        options = {
            "layout": self._field((x and x.layout for x in arrays), f"{name}_layout"),
            "grad": self._field((x and str(x.requires_grad) for x in arrays), f"{name}_grad"),
            "on_host": str(first.is_on_host),
            **(self._integers(index, [x and x.integers for x in arrays]) if first.integers else {}),
        }
        given = (f", {key}={x}" for key, x in options.items() if x not in ("None", "False"))
        shape = f"({', '.join(extents)}{',' * (len(extents) == 1)})"
        return f"{first.maker}({shape}, {dtype}{''.join(given)})"

    def _integers(self, index: int, found: Sequence[Integers | None]) -> dict[str, str]:
        """Offsets and counts that add up to a size go on doing so, and indices stay in range."""
        present = [*filter(None, found)]
        sizes = {s: self.sizes.values(s) for s in self.sizes.at.values() if s.variables}
        own = self.sizes.at.get((index, 0), Size())

        def fitting(test: Any) -> list[str]:
            pairs = ((s, zip(found, values, strict=True)) for s, values in sizes.items())
            return [self.text_of(s) for s, both in pairs if all(test(x, n) for x, n in both if x)]

        if len(self._arrays(index)[0].shape) == 1 and own.variables:
            count = self.text_of(own._replace(plus=0))
            for total in fitting(lambda x, n: x.is_sorted and (x.low, x.high) == (0, n)):
                self._longest[tuple(x and x.longest for x in found)] = f"-(-{total} // {count})"
                return {"values": f"offsets({self.text_of(own)}, {total})"}
            for total in {*fitting(lambda x, n: x.total == n and x.low >= 0)} - {count}:
                self._longest[tuple(x and x.high for x in found)] = f"-(-{total} // {count})"
                return {"values": f"counts({self.text_of(own)}, {total})"}
        low, high = min(x.low for x in present), max(x.high for x in present)
        is_mask = self._arrays(index)[0].dtype.startswith("bool")
        below = fitting(lambda x, n: x.high < n) if low >= 0 and not is_mask else []
        lengths = [f"{n} + 1" for n in fitting(lambda x, n: x.high <= n) if n not in below]
        bounds = below + lengths * (low > 0 and not is_mask) or [str(high + 1)]
        bounds = [*dict.fromkeys(bounds)]
        stop = bounds[0] if len(bounds) == 1 else f"min({', '.join(bounds)})"
        start = low if bounds == [str(high + 1)] else 1 if lengths and low > 0 else 0
        ignored = (x and str(x.ignored) for x in found)
        return {
            "among": f"range({start}, {stop})" if start else f"range({stop})",
            "ordered": str(all(x.is_sorted and x.low < x.high for x in present)),
            "ignored": self._field(ignored, "ignored", f"{self._names[index]}_ignored"),
        }

    def _cases(self) -> list[tuple[str, ...]]:
        """The combinations of the fields that were seen. Floats that take many values, as a scale
        does, count as alike unless they are 0 or 1."""

        def key(value: str, field: Field) -> str:
            is_many = len({x for x in field if re.fullmatch(r"-?\d+[.e].*", x)}) > _MANY_FLOATS
            is_float = is_many and re.fullmatch(r"-?\d+[.e].*", value)
            return (
                str(math.copysign(2, float(value)))
                if is_float and float(value) not in (0, 1)
                else value
            )

        keys = [{value: key(value, field) for value in {*field}} for field in self.fields.values()]
        rows = sorted(zip(*self.fields.values(), strict=True), reverse=True) or [()]
        return sorted({tuple(map(dict.__getitem__, keys, row)): row for row in rows}.values())
