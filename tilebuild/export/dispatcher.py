"""The C source of one kernel: switches on its constants, then its variants in order of priority."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from textwrap import indent, shorten
from typing import NamedTuple

from tilebuild.bundle.checks import Path
from tilebuild.bundle.constants import Constant
from tilebuild.bundle.model import KernelEntry, Variant, arch_number
from tilebuild.export import names
from tilebuild.export.conditions import Choice, Test, Wording
from tilebuild.export.signatures import ARRAY, Enums, Parameter

_LONGEST_MESSAGE = 300


class Numbered(NamedTuple):
    number: int  # among all the variants of the export
    arch: str
    variant: Variant


class _Branch(NamedTuple):
    built: Numbered
    choices: dict[str, Choice]  # by subject
    tests: list[Test]


class CFunction:
    def __init__(
        self,
        name: str,
        entry: KernelEntry,
        variants: Sequence[Numbered],
        parameters: Mapping[Path, Parameter],
        enums: Enums,
        shared: dict[str, str],
    ) -> None:
        """`shared` has the name of each type and helper of the export so far, by its text."""
        self.name, self._entry, self.variants = name, entry, variants
        self._parameters = [*parameters.values()]
        self._constants = [parameter for parameter in self._parameters if parameter.is_constant]
        self._wording = Wording([*entry.parameters], parameters, enums)
        self._own = f"tb{variants[0].number}_{names.identifier(entry.name.name)}"
        self._fields = [p._replace(name=p.field) for p in self._parameters]
        self._shared, self._new, self._call = shared, list[str](), ""
        self.most_words, self.parameters = 1, self._parameters
        sized = {size[0] for built in variants for size in _sizes_of(built.variant)}
        self._sized = {path[0]: p for path, p in parameters.items() if path[0] in sized}

    def declarations(self) -> Iterator[str]:
        yield names.comment(self._entry.name)
        yield self._prototype(self._parameters) + ";"
        for word, fields in self._listings().items():
            yield f"typedef struct {{ {' '.join(fields)} }} {self.name}_{word};"
            yield self._listing_prototype(word) + ";"

    def _listings(self) -> dict[str, list[str]]:
        """The fields of two structs. The first cannot grow, since C++ programs unpack it. The
        second has other names for its fields, since a constant's name may be a program's macro."""
        again = (p._replace(name=f"{p.name.rstrip('_')}_value") for p in self._constants)
        stems = (parameter.name.rstrip("_") for parameter in self._sized.values())
        sized = [f"{p.declaration};" for p in again] + [
            f"int64_t {x}_least, {x}_most;" for x in stems
        ]
        plain = [f"{parameter.declaration};" for parameter in self._constants]
        return {"config": plain, "sized_config": sized} if plain else {}

    def definitions(self) -> Iterator[str]:
        members = (
            f"tb_facts {p.name};" if p.type == ARRAY else f"{p.declaration};" for p in self._fields
        )
        self._call = self._named(
            "call", _block("typedef struct", ["tb_launch launch;", *members], " @;")
        )
        own, by_arch = self._own, []
        for arch, variants in self._by_arch().items():
            ordered = sorted(variants, key=lambda built: built.variant.priority)
            chain = self._chosen([*map(self._candidate, ordered)])
            by_arch += [f"case {arch}:", *(indent(line, "    ") for line in chain)]
        yield names.comment(f"---- {self._entry.name} ----")
        yield from self._new
        yield _block(
            f"static tb_status {own}_choose({self._call} *c)",
            ["switch (c->launch.context->gpu.arch) {", *by_arch, "}", _miss(None)],
        )
        yield _block(self._prototype(self._fields), self._entry_lines())
        for word in self._listings():
            yield _block(self._listing_prototype(word), self._listing_lines(word))

    def _prototype(self, parameters: Sequence[Parameter]) -> str:
        listed = ", ".join(["void *stream", "tb_grid grid", *(p.declaration for p in parameters)])
        return f"tb_status {self.name}({listed})"

    def _entry_lines(self) -> Iterator[str]:
        arrays = [parameter for parameter in self._parameters if parameter.type == ARRAY]
        kernel, first = names.string(self._entry.name.name), arrays[0].field if arrays else "NULL"
        yield f"{self._call} c;"
        yield f"tb_status status = tb_begin(&c.launch, {kernel}, stream, grid, {first});"
        yield "if (!grid.x || !grid.y || !grid.z) return tb_leave(&c.launch, status);"
        for p in self._parameters:
            if p.type != ARRAY:
                yield f"c.{p.field} = {p.field};"
                continue
            optional = str(any(isinstance(value, Constant) for value in p.values)).lower()
            flags = f"{optional}, {str(self._entry.reads_strides).lower()}"
            arguments = f"&c.launch, {names.string(p.label)}, {p.field}, {flags}, &c.{p.field}"
            yield f"if (!status) status = tb_read({arguments});"
        yield f"return tb_leave(&c.launch, status ? status : {self._own}_choose(&c));"

    def _by_arch(self) -> dict[int, list[Numbered]]:
        found: dict[int, list[Numbered]] = {}
        for built in self.variants:
            found.setdefault(arch_number(built.arch), []).append(built)
        return found

    def _candidate(self, built: Numbered) -> _Branch:
        tests = [*dict.fromkeys(self._wording.tests(built.variant))]
        ordered = sorted(tests, key=lambda test: test.is_about_array)
        return _Branch(built, {t.choice.subject: t.choice for t in ordered if t.choice}, tests)

    def _chosen(self, candidates: list[_Branch], done: frozenset[str] = frozenset()) -> list[str]:
        """A subject that every candidate fixes splits them into groups, of which a call can match
        only one. So the order of priority matters only within a group."""
        fixed = [s for s in candidates[0].choices if all(s in c.choices for c in candidates)]
        # What all agree on comes first, so that no case repeats it.
        fixed.sort(key=lambda s: any(c.choices[s] != candidates[0].choices[s] for c in candidates))
        for subject in (subject for subject in fixed if subject not in done):
            first = candidates[0].choices[subject]
            groups: dict[Choice, list[_Branch]] = {}
            for candidate in candidates:
                groups.setdefault(candidate.choices[subject], []).append(candidate)
            miss = _miss(f"{first.label} is not {' or '.join(choice.shown for choice in groups)}")
            rest = {c.value: self._chosen(group, done | {subject}) for c, group in groups.items()}
            if len(groups) == 1:
                return [f"if ({subject} != {first.value}) {miss}", *rest[first.value]]
            cases = (
                line
                for value, lines in rest.items()
                for line in (f"case {value}:", *(indent(line, "    ") for line in lines))
            )
            return [f"switch ({subject}) {{", *cases, "}", miss]
        # Variants that differ only in their hints have the same tests, so the first always wins.
        reached: dict[tuple[Test, ...], _Branch] = {}
        for candidate in candidates:
            reached.setdefault(tuple(candidate.tests), candidate)
        return [*(self._attempt(candidate, done) for candidate in reached.values()), _miss(None)]

    def _attempt(self, candidate: _Branch, done: frozenset[str]) -> str:
        number, _, variant = candidate.built
        left = [t for t in candidate.tests if not (t.choice and t.choice.subject in done)]
        calls = []
        for what, is_about_array in ("numbers", False), ("arrays", True):
            own = [test for test in left if test.is_about_array == is_about_array]
            if needs := [f"TB_NEED({test.text}, {_message(test.why)});" for test in own]:
                lines = [
                    "int passed = c->launch.passed;",
                    *needs,
                    "return c->launch.passed = passed, true;",
                ]
                calls.append(f"{self._helper('bool', what, '', lines)}(c)")
        words = [*self._wording.words(variant)]
        self.most_words = max(self.most_words, len(words))
        lines = [
            *_block("int64_t words[] =", [f"{word}," for word in words or "0"], ";").splitlines(),
            f"return tb_queue(&c->launch, variant, words, {len(words)});",
        ]
        launch = (
            f"return {self._helper('tb_status', 'launch', ', int variant', lines)}(c, {number});"
        )
        note = names.comment(f"{variant.kind}, {variant.layout}")
        return f"if ({' && '.join(calls) or 'true'}) {launch} {note}"

    def _helper(self, result: str, what: str, more: str, lines: Sequence[str]) -> str:
        return self._named(what, _block(f"TB_SHARED {result} @({self._call} *c{more})", lines))

    def _named(self, what: str, text: str) -> str:
        """Variants and kernels that need the same text share it. `@` stands for its name."""
        if text not in self._shared:
            self._shared[text] = name = f"{self._own}_{what}_{len(self._new)}"
            self._new.append(text.replace("@", name, 1))
        return self._shared[text]

    def _listing_prototype(self, word: str) -> str:
        return f"size_t {self.name}_{word}s(int device, const {self.name}_{word} **configs)"

    def _listing_lines(self, word: str) -> Iterator[str]:
        first, counts = self.variants[0].number, {}
        sized = () if word == "config" else self._sized
        for arch, variants in self._by_arch().items():
            configs: dict[str, dict[int, list[int]]] = {}
            for built in sorted(variants, key=lambda built: built.variant.order):
                values = (parameter.values[built.number - first] for parameter in self._constants)
                texts = (self._wording.literal(v) for v in values if isinstance(v, Constant))
                sizes = configs.setdefault(", ".join(texts), {i: [] for i in sized})
                for position, *ends in (x for x in _sizes_of(built.variant) if x[0] in sizes):
                    sizes[position] += ends
                for position, own in sizes.items():  # a variant may keep what others lift
                    kept = built.variant.params[position]
                    if isinstance(kept, Constant) and kept.kind == "int":
                        own.append(kept.value())
            rows = []
            for text, sizes in configs.items():
                spans = (f"{min(own, default=0)}, {max(own, default=0)}" for own in sizes.values())
                rows.append(f"{{{', '.join([text, *spans])}}},")
            counts[arch] = len(rows)
            yield _block(f"static const {self.name}_{word} sm_{arch}[] =", rows, ";")
        yield "int arch;"
        yield "tb_arch_of(device, &arch);"
        yield from (f"if (arch == {a}) return *configs = sm_{a}, {n};" for a, n in counts.items())
        yield "return *configs = NULL, 0;"


def _sizes_of(variant: Variant) -> Sequence[tuple[int, int, int]]:
    """A variant that no row needed, or that an older release built, has only its example."""
    example = variant.lifting.example if variant.lifting else ()
    return variant.sizes or [(i, int(c.text), int(c.text)) for i, c in example if c.kind == "int"]


def _block(head: str, lines: Iterable[str], end: str = "") -> str:
    return "\n".join([f"{head} {{", *(indent(line, "    ") for line in lines), f"}}{end}"])


@cache
def _message(text: str) -> str:
    return names.string(shorten(text, _LONGEST_MESSAGE))


def _miss(why: str | None) -> str:
    return f"return tb_no_variant(&c->launch, {_message(why) if why else 'NULL'});"
