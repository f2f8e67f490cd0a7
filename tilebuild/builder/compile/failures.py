"""Words all the compile failures of a build as one message."""

import re
from collections.abc import Iterable

from tilebuild.builder.compile.tasks import Task
from tilebuild.builder.plan.points import Point
from tilebuild.bundle.model import arch_number
from tilebuild.cutile.model import Signature
from tilebuild.errors import CompileError
from tilebuild.spec.model import Row, single
from tilebuild.spec.rungs import DEFAULT_LADDER, SEEN
from tilebuild.spec.writer import row_lines

_MOST_VARIANTS = 8
_LOCATED = re.compile(r'^loc\(.*?"([^"]+)":(\d+):\d+.*?\): error: ', re.MULTILINE)


def compile_error(failures: Iterable[tuple[Task, Signature, str]]) -> CompileError:
    # One fault usually shows in every layout and arch, so those are listed under it.
    faults: dict[tuple[str, str], dict[Point, tuple[set[str], set[str]]]] = {}
    parameters: dict[str, Iterable[str]] = {}
    count = 0
    for task, signature, message in failures:
        variant = task.kernel.variants[task.arch][signature.symbol]
        parameters[task.kernel.name] = task.kernel.listed.info.parameters
        message = _explained(message.replace(signature.symbol, task.kernel.name.name), task)
        points = faults.setdefault((task.kernel.name, message), {})
        archs, layouts = points.setdefault(variant.point, (set(), set()))
        archs.add(task.arch)
        layouts.add(variant.layout)
        count += 1

    text = [f"{count} {'variant' if count == 1 else 'variants'} failed to compile"]
    for (name, message), points in sorted(faults.items()):
        text += ["", f"{name}: {message}"]
        rows = []
        for point, (archs, layouts) in points.items():
            examples = dict(point.lifting.example if point.lifting else ())
            specs = (examples.get(position, spec) for position, spec in enumerate(point.specs))
            row = Row(
                params=single(zip(parameters[name], specs, strict=True)),
                hints=single(point.hints),
                archs=tuple(sorted(archs, key=arch_number)),
                layouts=tuple(sorted(layouts, key=(SEEN, *DEFAULT_LADDER).index)),
            )
            rows.append("  - " + "\n    ".join(row_lines(row)))
        text += sorted(rows)[:_MOST_VARIANTS]
        if len(rows) > _MOST_VARIANTS:
            text.append(f"  and {len(rows) - _MOST_VARIANTS} more with this fault")
    return CompileError("\n".join(text))


def _explained(message: str, task: Task) -> str:
    message = message.removesuffix("error: failed to compile Tile IR program").strip() or message
    message = re.sub(r"error: (error at offset \d+: )?", "", _LOCATED.sub(r"\1:\2: ", message))
    message = message.removesuffix("\nUnknown location")
    if not re.match(r".+:\d+: ", message):
        message = f"{task.kernel.listed.info.location}: {message}"
    if "power of" in message:
        message += "\nEach extent of a tile must be a power of two; check the `constants` below."
    elif task.batch.runtime and re.search("constant|static|compile.time", message, re.IGNORECASE):
        names = ", ".join(sorted(task.batch.runtime))
        message += (
            f"\nThe compiler needs a true constant here, and `runtime` makes {names} a run-time "
            "value. Take the one that this line depends on out of `runtime`."
        )
    return message
