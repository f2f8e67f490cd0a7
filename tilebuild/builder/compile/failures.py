"""Words all the failures of a build as one message."""

import re
from collections.abc import Iterable, Sequence

from tilebuild.builder.compile.tasks import Failure
from tilebuild.builder.config.exclusions import exclude_line
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.points import Point
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import arch_number
from tilebuild.errors import CompileError, counted
from tilebuild.spec.model import Row, single
from tilebuild.spec.place import Place
from tilebuild.spec.rungs import DEFAULT_LADDER, SEEN
from tilebuild.spec.writer import row_lines

_MOST_VARIANTS = 8
_LOCATED = re.compile(r'^loc\(.*?"([^"]+)":(\d+):\d+.*?\): error: ', re.MULTILINE)


def failure_text(failures: Sequence[Failure]) -> str:
    # One fault usually shows in every layout and arch, so those are listed under it.
    faults: dict[tuple[str, str], dict[Point, list[Failure]]] = {}
    for failure in failures:
        key = failure.task.kernel.name.definition, _explained(failure)
        point = failure.task.planned(failure.signature).point
        faults.setdefault(key, {}).setdefault(point, []).append(failure)
    text = [f"{counted(len(failures), 'variant')} failed to compile"]
    for (name, message), points in sorted(faults.items()):
        rows = []
        for point, own in points.items():
            archs, layouts = zip(
                *((f.task.arch, f.task.planned(f.signature).layout) for f in own), strict=True
            )
            rows.append(row_text(own[0].task.kernel, point, archs, layouts))
        text += ["", f"{name}: {message}", *sorted(rows)[:_MOST_VARIANTS]]
        if len(rows) > _MOST_VARIANTS:
            text.append(f"  and {len(rows) - _MOST_VARIANTS} more with this fault")
    return "\n".join(text)


def row_text(
    kernel: KernelPlan, point: Point, archs: Iterable[str], layouts: Iterable[str] = ()
) -> str:
    info, examples = kernel.listed.info, dict(point.lifting.example if point.lifting else ())
    specs = (examples.get(position, spec) for position, spec in enumerate(point.specs))
    own = (pair for pair in zip(info.parameters, specs, strict=True) if pair[0] not in info.closure)
    row = Row(
        params=single(own),
        hints=single(point.hints),
        archs=tuple(sorted({*archs}, key=arch_number)),
        layouts=tuple(sorted({*layouts}, key=(SEEN, *DEFAULT_LADDER).index)) or None,
    )
    factory = [] if point.factory is None else [f"factory = {{ {point.factory} }}"]
    return "  - " + "\n    ".join([*factory, *row_lines(row)])


def with_cure(
    text: str, settings: Settings, broken: Iterable[tuple[KernelPlan, str]]
) -> CompileError:
    """`broken` has each kernel that failed, with the arch."""
    failed: dict[KernelId, set[str]] = {}
    built: dict[KernelId, set[str]] = {}
    for kernel, arch in broken:
        failed.setdefault(kernel.name.definition, set()).add(arch)
        built.setdefault(kernel.name.definition, set()).update(kernel.variants)
    # With `--archs`, nothing is known of the file's other archs.
    tried_all = settings.archs_place == Place(str(settings.path)) / "archs"
    archs = {k: None if tried_all and x >= built[k] else x for k, x in failed.items()}
    line = exclude_line(settings.exclude, archs)
    place = "in place of the old one in" if settings.has_exclude else "at the top of"
    those = "this kernel" if len(failed) == 1 else f"these {len(failed)} kernels"
    return CompileError(
        f"{text}\n\nTo build without {those}, put this line {place} {settings.path.name}:\n{line}"
    )


def _explained(failure: Failure) -> str:
    kernel, runtime = failure.task.kernel, failure.task.planned(failure.signature).point.runtime
    message = failure.message.replace(failure.signature.symbol, kernel.name.name)
    message = message.removesuffix("error: failed to compile Tile IR program").strip() or message
    message = re.sub(r"error: (error at offset \d+: )?", "", _LOCATED.sub(r"\1:\2: ", message))
    message = message.removesuffix("\nUnknown location")
    if not re.match(r".+:\d+: ", message):
        message = f"{kernel.listed.info.location}: {message}"
    if "power of" in message:
        message += "\nEach extent of a tile must be a power of two; check the `constants` below."
    elif runtime and re.search("constant|static|compile.time", message, re.IGNORECASE):
        names = ", ".join(sorted(runtime))
        message += (
            f"\nThe compiler needs a true constant here, and `runtime` makes {names} a run-time "
            "value. Take the one that this line depends on out of `runtime`."
        )
    return message
