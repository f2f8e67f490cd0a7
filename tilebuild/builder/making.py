"""From a project's plan to its bundle: compiles it, improves it, and holds it to the budget."""

from collections import Counter
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tilebuild.builder.compile.rounds import Done, Rounds
from tilebuild.builder.improving import budget, spills, winners
from tilebuild.builder.improving.budget import Steps, Tier
from tilebuild.builder.improving.changes import variants_in
from tilebuild.builder.packing import pack
from tilebuild.builder.plan.entry import KernelPlan
from tilebuild.builder.plan.priority import Planned
from tilebuild.builder.project import Project
from tilebuild.builder.reporter import Reporter
from tilebuild.builder.rows import SlowRow
from tilebuild.bundle.storage import blocks
from tilebuild.bundle.storage.writer import BundleWriter, FileSizes
from tilebuild.errors import counted
from tilebuild.files import size_text

_MOST_ROWS = 3  # of one kernel, in a message


class Made(NamedTuple):
    done: Done
    writer: BundleWriter
    slow: list[SlowRow]
    notes: list[str]


def make(project: Project, rounds: Rounds, sources: dict[str, str], reporter: Reporter) -> Made:
    settings, compress = project.settings, cache(blocks.compress)

    def made(kernels: list[KernelPlan], steps: Steps) -> Made:
        kernels = spills.optimized(settings, rounds.compile(kernels).kernels, rounds.outcomes)
        tuned, stale = winners.tuned(project, kernels, rounds.outcomes)
        if steps:  # a result whose variant the budget has dropped is not stale
            stale = [x for x in stale if steps.get((x.kernel, x.arch), max(Tier)) == max(Tier)]
            tuned = [_if_afforded(*pair, steps) for pair in zip(kernels, tuned, strict=True)]
        done = rounds.compile(tuned)
        return Made(
            done, *pack(project, done, sources, compress), [*winners.stale_notes(project, stale)]
        )

    ranks: dict[object, list[Planned]] = {}

    def plan_at(steps: Steps) -> list[KernelPlan]:
        def own(kernel: KernelPlan, arch: str) -> dict[str, Planned]:
            if (key := (kernel.name, arch, *kernel.variants[arch])) not in ranks:
                ranks[key] = budget.ranked(kernel, arch)
            return budget.at_step(kernel, arch, ranks[key], steps[kernel.name.definition, arch])

        kernels = rounds.thinned(project.kernels)
        return [replace(k, variants={arch: own(k, arch) for arch in k.variants}) for k in kernels]

    def made_at(steps: Steps) -> Made:
        # If a fallback does not compile, other variants are the weakest.
        before = None
        while (kernels := plan_at(steps)) != before:
            rounds.compile(before := kernels)
        return made(kernels, steps)

    def sizes_at(steps: Steps) -> FileSizes:
        return made_at(steps).writer.sizes

    if settings.budget is None:
        result = made(project.kernels, {})
    else:
        result = made_at(steps := budget.within_budget(settings, project.kernels, sizes_at))
        # Building in steps makes more batches, which costs many bytes in an uncompressed bundle.
        # Such a bundle is small, so the ordinary build is tried too, and kept if it fits.
        whole = None if result.writer.is_compressed else made(project.kernels, {})
        if whole and max(map(whole.writer.sizes.of_arch, settings.archs)) <= settings.budget:
            result = whole
        elif min(steps.values()) < max(Tier):
            _tell_the_cost(project, result, reporter)
    rounds.tell_what_is_left_out()
    for note in result.notes:
        reporter.note(note)
    return result


def _if_afforded(plain: KernelPlan, tuned: KernelPlan, steps: Steps) -> KernelPlan:
    own = {
        a: tuned if steps[plain.name.definition, a] >= Tier.TUNED else plain for a in plain.variants
    }
    return replace(plain, variants={arch: kernel.variants[arch] for arch, kernel in own.items()})


def _tell_the_cost(project: Project, made: Made, reporter: Reporter) -> None:
    built = {where for where, _ in variants_in(made.done.kernels)}
    dropped = Counter(where.arch for where, _ in variants_in(project.kernels) if where not in built)
    counts = ", ".join(f"{counted(count, 'variant')} for {arch}" for arch, count in dropped.items())
    lines = [
        f"to meet the budget of {size_text(project.settings.budget or 0)}, the build dropped "
        f"{counts or 'only what `tune` found'}. Every row is still served, and "
        f"{counted(len(made.slow), 'recorded call')} became slow."
    ]
    for kernel, count in Counter(row.kernel for row in made.slow).most_common():
        own = [row.text for row in made.slow if row.kernel == kernel]
        lines += [f"{kernel}: {count:,}" + ", such as" * (count > _MOST_ROWS), *own[:_MOST_ROWS]]
    reporter.warn("\n".join(lines))
