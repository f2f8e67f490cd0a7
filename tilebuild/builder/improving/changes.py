"""What `optimize` and the results of `tune` have in common: reports, and changed variants."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilebuild.builder.compile.tasks import Outcome, Task, tasks_of
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned, prioritized
from tilebuild.bundle.expressions import Argument, Condition, Lifting, positions_in
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Change
from tilebuild.cutile.model import Signature, Use
from tilebuild.spec.tuned import Band, Kept, constants_in

# It gives the outcome of each task. That may lack the code, or the bytecode too.
Attempt = Callable[[list[Task]], list[Outcome]]


class Where(NamedTuple):
    kernel: KernelId
    arch: str
    symbol: str


class Report(NamedTuple):
    bytecode: str
    use: Use
    spill: int | None  # in bytes; None if it was not compiled


def variants_in(kernels: Iterable[KernelPlan]) -> Iterator[tuple[Where, Planned]]:
    for kernel in kernels:
        for arch, found in kernel.variants.items():
            yield from ((Where(kernel.name, arch, symbol), v) for symbol, v in found.items())


def reports_on(kernels: Sequence[KernelPlan], attempt: Attempt) -> dict[Where, Report]:
    tasks, reports = tasks_of(kernels), {}
    for task, outcome in zip(tasks, attempt(tasks), strict=True):
        for symbol, *_ in task.batch.signatures:
            if lowered := outcome.lowered:
                spill = outcome.compiled.resources[symbol].stack if outcome.compiled else None
                report = Report(lowered.digests[symbol], lowered.uses[symbol], spill)
                reports[Where(task.kernel.name, task.arch, symbol)] = report
    return reports


def only(kernels: Sequence[KernelPlan], variants: Mapping[Where, Planned]) -> list[KernelPlan]:
    bare = [replace(kernel, variants=dict.fromkeys(kernel.variants, {})) for kernel in kernels]
    return including(bare, variants)


def including(kernels: Sequence[KernelPlan], variants: Mapping[Where, Planned]) -> list[KernelPlan]:
    """With these added, or in place of those that have their symbols."""
    new: dict[tuple[KernelId, str], dict[str, Planned]] = {}
    for where, variant in variants.items():
        new.setdefault(where[:2], {})[where.symbol] = variant

    def own(kernel: KernelPlan, arch: str) -> Mapping[str, Planned]:
        added = new.get((kernel.name, arch))
        return prioritized({**kernel.variants[arch], **added}) if added else kernel.variants[arch]

    return [replace(k, variants={arch: own(k, arch) for arch in k.variants}) for k in kernels]


def narrowed(signature: Signature, kept: Kept) -> Signature:
    """For these values of its lifted constants alone. Lowering finds its conditions anew."""
    if not (kept and (lifting := signature.lifting)):
        return signature
    values = constants_in(kept)
    bands = (Condition(Argument(i, "int"), *x) for i, x in kept if isinstance(x, Band))
    params = tuple(values.get(i, param) for i, param in enumerate(signature.params))
    example = tuple(pair for pair in lifting.example if pair[0] not in values)
    loops = tuple(x for x in lifting.loops if values.keys().isdisjoint(positions_in(x.expression)))
    rest = Lifting(example, (), (), (*loops, *bands)) if example else None
    return signature._replace(params=params, lifting=rest)


def beside(where: Where, variant: Planned, change: Change, kept: Kept) -> tuple[Where, Planned]:
    """One more variant, which comes before this one for the calls that it takes."""
    name = f"{where.symbol}_{zlib.crc32(repr((change.hints, change.grids, [*kept])).encode()):08x}"
    signature = narrowed(variant.signature, kept)._replace(symbol=name)
    spare = replace(variant, is_optional=True, candidate=False, instead=None)
    return where._replace(symbol=name), replace(spare, signature=signature, change=change)
