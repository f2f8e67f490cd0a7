"""Sets the variants that were built against the rows that they are for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilebuild.builder.compile.failures import row_text, with_cure
from tilebuild.builder.compile.rounds import Done
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.points import Point
from tilebuild.builder.plan.serving import served
from tilebuild.bundle import checks
from tilebuild.bundle.facts import Call
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Variant

_MOST_SHOWN = 8

Built = dict[tuple[KernelId, str], list[Variant]]  # by kernel and arch, the best first


class ServedRow(NamedTuple):
    plan: KernelPlan
    arch: str
    point: Point
    call: Call
    best: Variant | None

    @property
    def text(self) -> str:
        return row_text(self.plan, self.point, [self.arch])


class SlowRow(NamedTuple):
    kernel: KernelId
    text: str


def serving_rows(done: Done, built: Built) -> Iterator[ServedRow]:
    for plan in done.kernels:
        for part, arch in ((part, arch) for part in plan.parts for arch in plan.variants):
            calls = [call for call, archs in part.calls.items() if arch in archs]
            if (plan.name, arch) in done.thinned:  # a search does without a candidate that failed
                calls = [call for call in calls if not call.candidate]
            variants = [v for v in built.get((plan.name, arch), ()) if v.card == part.card]
            for wanted, call, valid in served(plan.listed.info, calls, variants, arch):
                yield ServedRow(plan, arch, wanted.point, call, next(valid, None))


def checked(settings: Settings, done: Done, rows: Sequence[ServedRow]) -> list[SlowRow]:
    """The rows that a budget has made slow. Raises if any other is slow, or is not served."""
    faults, slow = list[tuple[ServedRow, str]](), []
    for row in rows:
        if row.best is None:
            refusals = (r for r in done.refusals.get(row.plan.name, ()) if r.arch == row.arch)
            if not any(checks.is_valid(refusal, row.call) for refusal in refusals):
                faults.append((row, "no variant would serve this row"))
        elif row.point.recorded and any(checks.shortfalls(row.best, row.call)):
            if settings.budget is not None:
                slow.append(SlowRow(row.plan.name.definition, row.text))
            else:
                why = f"this row would be a slow launch, on the layout {row.best.layout!r}"
                faults.append((row, why))
    if not faults:
        return slow
    lines = [f"{row.plan.name.definition}: {why}\n{row.text}" for row, why in faults[:_MOST_SHOWN]]
    lines += [f"and {len(faults) - _MOST_SHOWN} more rows"] * (len(faults) > _MOST_SHOWN)
    lines.append("With `generalize = false` in its table, each row of a kernel is built as it is.")
    raise with_cure("\n".join(lines), settings, ((row.plan, row.arch) for row, _ in faults))


def with_sizes(built: Built, rows: Sequence[ServedRow]) -> Built:
    """Each variant with the least and the greatest lifted integers of the rows that take it."""
    calls: dict[tuple[str, str], list[Call]] = {}
    for row in rows:
        if row.best:
            calls.setdefault((row.arch, row.best.symbol), []).append(row.call)
    return {
        (name, arch): [_sized(v, calls.get((arch, v.symbol), [])) for v in own]
        for (name, arch), own in built.items()
    }


def _sized(variant: Variant, calls: list[Call]) -> Variant:
    columns = enumerate(zip(*(call.numbers() for call in calls), strict=True))
    lifted = ((i, own) for i, own in columns if getattr(variant.params[i], "lifted", None))
    integers = ((i, [n for n in own if isinstance(n, int)]) for i, own in lifted)
    return variant._replace(sizes=tuple((i, min(own), max(own)) for i, own in integers if own))
