"""Adds the variants that won in `tune`."""

from collections.abc import Iterator, Sequence

from tilebuild.builder.improving import changes
from tilebuild.builder.improving.changes import Attempt, Where
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.project import Project
from tilebuild.bundle.model import Change
from tilebuild.errors import ConfigError, counted
from tilebuild.spec.tuned import Band, Kept, TunedVariant, constants_in


def tuned(
    project: Project, kernels: Sequence[KernelPlan], attempt: Attempt
) -> tuple[list[KernelPlan], list[TunedVariant]]:
    """The plan with them, and the results that are of no variant in it, or of other code."""
    results = {
        (result.arch, result.symbol): result
        for result in project.tuned
        if isinstance(result, TunedVariant) and result.winners
        if result.arch in project.settings.archs_for(result.kernel)
    }
    reports, added = changes.reports_on(kernels if results else [], attempt), dict[Where, Planned]()
    for where, variant in changes.variants_in(kernels):
        result, report = results.get(where[1:]), reports.get(where)
        now = report and (report.bytecode, project.toolchain.version)
        if result and (result.bytecode, result.compiler) == now:
            del results[where[1:]]
            for hints, kept, grids, ratio in result.winners:
                _check_kept(project, variant, kept)
                why = f"`tune` measured {ratio:.2f} of its time{_how(kept)}"
                added.update([changes.beside(where, variant, Change(hints, why, grids), kept)])
    return changes.including(kernels, added), [*results.values()]


def _how(kept: Kept) -> str:
    parts = [f"a length capped at {x.high:,}" for _, x in kept if isinstance(x, Band)]
    if constants := constants_in(kept):
        parts.insert(0, f"{counted(len(constants), 'constant')} kept")
    return f" with {' and '.join(parts)}" if parts else ""


def _check_kept(project: Project, variant: Planned, kept: Kept) -> None:
    symbol, _, _, lifting = variant.signature
    kinds = {position: value.kind for position, value in lifting.example} if lifting else {}
    if any(kinds.get(i) != ("int" if isinstance(x, Band) else x.kind) for i, x in kept):
        raise ConfigError(
            f"{project.settings.tuned_file}: the line for the variant {symbol} is damaged, since "
            "its `kept` has a constant that is not lifted. Remove that line."
        )


def stale_notes(project: Project, stale: Sequence[TunedVariant]) -> Iterator[str]:
    for kernel in dict.fromkeys(result.kernel for result in stale):
        own = [result for result in stale if result.kernel == kernel]
        is_older = any(result.compiler != project.toolchain.version for result in own)
        yield (
            f"warning: {project.settings.tuned_file.name} has results for "
            f"{counted(len(own), 'variant')} of {kernel} that are not used, since "
            f"{'the compiler' if is_older else 'the kernel or its rows'} changed. Run "
            "`tilebuild tune` again after this build."
        )
