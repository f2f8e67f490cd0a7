"""Writes steps down as a Python script."""

import itertools
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tilebuild.widening.steps import Step

_WIDTH = 88
_MENTION = re.compile(r"\0([\w.]+):(\w*)\0")
_HELPERS = {
    re.findall(r"(?m)^(?:def|class) (\w+)", text)[0]: text.strip()
    for text in Path(__file__).with_name("helpers.in").read_text().split("\n\n\n")
}
_IMPORTS = {
    **dict.fromkeys(("Iterator", "Mapping", "Sequence"), "collections.abc"),
    **{"contextmanager": "contextlib", "Any": "typing", "NamedTuple": "typing"},
}
_MODULES = "torch", "cupy", "functools", "sys", "traceback"
_TOP = '''"""Sweeps for `tilebuild record`, which `tilebuild widen` wrote from the calls it saw.

The ranges are guesses, so edit them. A wider range serves more users, and may make a
larger wheel. The other lists hold the combinations that were seen.
"""'''


class Parts(NamedTuple):
    name: str
    ranges: list[str]
    tables: list[str]
    function: str
    call: str


def script_of(steps: Sequence[Step], environment: Mapping[str, str]) -> str:
    parts = [*map(_parts, steps, names_of(steps))]
    calls = "\n".join(f"    {part.call}" for part in parts)
    main = f'if __name__ == "__main__":\n{calls}'
    ranges = "\n\n".join("\n".join(part.ranges) for part in parts if part.ranges)
    steps_text = ("\n\n\n".join([*part.tables, part.function]) for part in parts)
    return _whole(ranges, "\n\n\n".join([*steps_text, main]), environment)


def function_of(step: Step) -> str:
    """Source that defines `_step`, which takes each variable and each field, and raises freely."""
    body = "".join(f"\n    {line}" for line in step.lines)
    text = f"def _step({', '.join([*step.variables, *step.fields])}):{body}"
    values = ("[" + ", ".join(field) + "]" for field in step.fields.values())
    return _whole("", f"{text}\n\n\nFIELDS = [{', '.join(values)}]", {})


def names_of(steps: Sequence[Step]) -> list[str]:
    names: list[str] = []
    for step in steps:
        words = re.sub(
            r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\.", "_", step.operator.name
        )
        name = re.sub(r"(_function)?_(apply|_call__)$", "", words.lower()).strip("_")
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        names.append(next(n for n in itertools.chain([name], numbered) if n not in names))
    return names


def domain_text(step: Step, index: int) -> str:
    """A range comes with the values that were seen and that it lacks."""
    domain = step.domains[index]
    if not isinstance(domain, range):
        return str([*domain])
    text = f"range({domain[0]}, {domain[-1] + 1}{f', {domain.step}' * (domain.step > 1)})"
    others = [str(value) for value in step.sizes.variables[index].seen if value not in domain]
    return f"sorted([*{text}, {', '.join(others)}])" if others else text


def _parts(step: Step, name: str) -> Parts:
    pairs = sorted(enumerate(step.variables), key=lambda pair: _order(step, pair[0]))
    axes = {own: f"{name}_{own}".upper() for _, own in pairs}
    ranges = []
    for index, own in pairs:
        seen = step.sizes.variables[index].seen
        line = f"{axes[own]} = {domain_text(step, index)}"
        note = f"# saw {seen[0]}" + f" to {seen[-1]}" * (len(seen) > 1)
        both = f"{line}  {note}"
        ranges.append(both if len(both) <= _WIDTH else f"{note}\n{_wrapped(line)}")
    parameters = [f"{own}: int" for own in axes]
    free, fields, rows = _factored([*step.fields], step.cases)
    lines, tables = [*_guard(step)], []
    for own, values in free.items():
        axes[own] = f"{name}_{own}".upper()
        tables.append(f"{axes[own]} = [{', '.join(values)}]")
    if fields:
        axes["case"] = f"{name}_cases".upper()
        listed = "".join(f"\n    ({', '.join(row)})," for row in rows)
        heading = _filled(", ".join(fields), "    # ")
        tables.append(f"{axes['case']} = [\n{heading}{listed}\n]")
        target = ", ".join(fields)
        lines.append(f"({target}) = case" if len(target) > _WIDTH - 11 else f"{target} = case")
    parameters += [f"{own}: Any" for own in [*axes][len(parameters) :]]
    head = f"def run_{name}({', '.join(parameters)}) -> None:"
    body = "".join(f"\n    {line}" for line in (*lines, *step.lines))
    given = "".join(f", {key}={value}" for key, value in axes.items())
    function = f"@unless_refused()\n{head}{body}"
    joined = ["\n".join(tables)] * bool(tables)
    return Parts(name, ranges, joined, function, f"tilebuild.sweep(run_{name}{given})")


def _order(step: Step, index: int) -> tuple[int, int]:
    leaf, axis = step.sizes.variables[index].place
    return leaf, axis or 0


def _guard(step: Step) -> Iterator[str]:
    by_limit: dict[int, list[str]] = {}
    for variables, limit in sorted(step.limits.items()):
        own = sorted(variables, key=lambda index: _order(step, index))
        by_limit.setdefault(limit, []).append(" * ".join(step.variables[i] for i in own))
    for limit, products in by_limit.items():
        largest = products[0] if len(products) == 1 else f"max({', '.join(products)})"
        yield f"if {largest} >= 2**{limit.bit_length() - 1}:"
        yield "    return"


def _factored(
    fields: list[str], rows: list[tuple[str, ...]]
) -> tuple[dict[str, list[str]], list[str], list[tuple[str, ...]]]:
    """A field that came with every combination of the others gets an axis of its own."""
    free = {}
    for name in [*fields]:
        index = fields.index(name)
        values = [*dict.fromkeys(row[index] for row in rows)]
        rest = [*dict.fromkeys(row[:index] + row[index + 1 :] for row in rows)]
        if len(values) * len(rest) == len(rows):
            free[name], rows, fields = values, rest, fields[:index] + fields[index + 1 :]
    return free, fields, rows


def _whole(ranges: str, steps: str, environment: Mapping[str, str]) -> str:
    helpers: dict[str, str] = {}
    for name in reversed(_HELPERS):  # each comes before those that use it
        if re.search(rf"(?<![\w.]){name}[( ]", "".join([steps, *helpers.values()])):
            helpers = {name: _HELPERS[name], **helpers}
    own = "\n\n\n".join(helpers.values())
    imports = {
        (module, name): name
        for name, module in _IMPORTS.items()
        if re.search(rf"\b{name}\b", own + steps)
    }
    imports |= {(module, ""): module for module in _MODULES if f"{module}." in own}
    imports |= {("os", ""): "os"} if environment else {}
    imports |= {("tilebuild", ""): "tilebuild"} if "tilebuild." in own + steps else {}
    for module, name in sorted({*_MENTION.findall(steps)} - imports.keys()):
        wishes = name or module, f"{module.rpartition('.')[2]}_{name}", f"{module}.{name}"
        taken = {*imports.values(), *_HELPERS}
        imports[module, name] = next(x for x in wishes if x not in taken).replace(".", "_")
    steps = _MENTION.sub(lambda found: imports[found[1], found[2]], steps)
    standard = {
        key: x for key, x in imports.items() if key[0].split(".")[0] in sys.stdlib_module_names
    }
    settings = (f'os.environ.setdefault("{key}", "{x}")' for key, x in sorted(environment.items()))
    others = {key: name for key, name in imports.items() if key not in standard}
    top = _TOP, _import_lines(standard), "\n".join(settings), _import_lines(others), ranges
    steps = "\n".join(map(_wrapped, steps.split("\n")))
    return "\n\n\n".join(filter(None, ["\n\n".join(filter(None, top)), own, steps])) + "\n"


def _import_lines(imports: Mapping[tuple[str, str], str]) -> str:
    lines = [f"import {module}" for module, name in sorted(imports) if not name]
    for module in sorted({module for module, name in imports if name}):
        own = sorted((name, alias) for (m, name), alias in imports.items() if m == module and name)
        listed = ", ".join(name if name == alias else f"{name} as {alias}" for name, alias in own)
        line = f"from {module} import {listed}"
        lines.append(line if len(line) <= _WIDTH else _wrapped(f"from {module} import ({listed})"))
    return "\n".join(lines)


def _filled(text: str, start: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=start, subsequent_indent=start)


def _wrapped(line: str) -> str:
    """A long line, with each item of its widest brackets on a line of its own."""
    if len(line) <= _WIDTH:
        return line
    opened, widest = list[list[int]](), [0, 0]
    for found in re.finditer(r""""[^"]*"|'(?:\\.|[^'\\])*'|[][(){},]""", line):
        if found[0] in "([{":
            opened.append([found.start()])
        elif found[0] in ",)]}" and opened:
            opened[-1].append(found.start())
            if found[0] != ",":
                widest = max(widest, opened.pop(), key=lambda marks: marks[-1] - marks[0])
    if len(widest) == 2 and " import (" not in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()))
    items = filter(None, (line[a + 1 : b].strip() for a, b in itertools.pairwise(widest)))
    inner = "".join("\n" + _wrapped(f"{indent}    {item},") for item in items)
    return f"{line[: widest[0] + 1]}{inner}\n{indent}{line[widest[-1] :]}"
