"""A project opened for work: its settings, its toolchain, its front end and its plan."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.processes import Children
from tilebuild.builder.children.stopping import stoppable_children
from tilebuild.builder.compile.capacity import default_jobs
from tilebuild.builder.compile.toolchain import Toolchain, find_toolchain
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend import scan
from tilebuild.builder.frontend.answers import Oracle
from tilebuild.builder.frontend.messages import Gpu, SourceTree, Survey
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.plan.cards import plan_for_each_card
from tilebuild.builder.plan.entry import KernelPlan, make_plan
from tilebuild.builder.plan.listing import listed_kernels
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.searches import with_searches
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import arch_number
from tilebuild.cutile.model import Target
from tilebuild.errors import CompileError, ConfigError
from tilebuild.files import stamps
from tilebuild.spec import tuned
from tilebuild.spec.parser.document import count
from tilebuild.spec.place import Place
from tilebuild.spec.toml import toml_value
from tilebuild.spec.tuned import Result, TunedSearches


@dataclass(frozen=True)
class Project:
    settings: Settings
    toolchain: Toolchain
    oracle: Oracle
    children: Children
    jobs: int
    cuda_tile_version: str
    bytecode_version: str
    kernels: list[KernelPlan]
    notes: list[str]
    stamps: dict[str, object]  # of the imported files, from before they were read
    tuned: list[Result]

    @property
    def archs(self) -> tuple[str, ...]:
        """Those that something is built for."""
        return tuple(a for a in self.settings.archs if any(a in k.variants for k in self.kernels))

    def check_unchanged(self) -> None:
        """A fingerprint and its binary must come from the same version of each file."""
        for file, stamp in stamps(self.stamps).items():
            if stamp != self.stamps[file]:
                raise ConfigError(f"{file} changed during the build; build again")


@contextmanager
def open_frontend(sources: SourceTree, jobs: int = 1) -> Iterator[tuple[Frontend, Children]]:
    with stoppable_children() as children:
        frontend = Frontend(sources, children, jobs)
        try:
            yield frontend, children
        finally:
            children.cancel()
            frontend.close()


@contextmanager
def open_project(
    settings: Settings,
    directory: Path,
    jobs: int | None = None,
    built: Path | None = None,
    reporter: Reporter | None = None,
    cache: Cache | None = None,
    explains: bool = False,
) -> Iterator[Project]:
    """`directory` has the package's source, and `built` any of its modules that a build made.
    With `explains`, the plan's reasons name the files where they are now."""
    cache = cache or Cache()
    given = os.environ.get("TILEBUILD_JOBS", "").strip()
    jobs = jobs or (count(given, Place("TILEBUILD_JOBS")) if given else default_jobs())
    toolchain = find_toolchain()
    sources, reporter = sources_of(settings, directory, built), reporter or Reporter()
    early = stamps(sources.directory.rglob("*.py"))
    with open_frontend(sources, jobs) as (frontend, children):
        plan = _Planning(toolchain, frontend, children, jobs, reporter, cache, explains)
        surveys, plans = plan_for_each_card(settings, frontend, plan)
        _check_not_empty(settings, plans)
        results = tuned.read(settings.tuned_file)
        notes = dict.fromkeys(note for survey in surveys for note in survey.notes)
        found = {name: f for survey in surveys for name, f in survey.functions.items()}
        yield Project(
            settings,
            toolchain,
            Oracle(frontend, cache, surveys[0].identity, settings.timeout),
            children,
            jobs,
            surveys[0].cuda_tile_version,
            bytecode_version(surveys[0], toolchain),
            [plan for plan in plans if plan.variants],
            [
                *dict.fromkeys(
                    [
                        *notes,
                        *_notes(settings, found, plans),
                        *_search_notes(settings, results, plans),
                    ]
                )
            ],
            {file: early.get(file, stamp) for s in surveys for file, stamp in s.stamps.items()},
            results,
        )


def count_variants(versions: Sequence[Settings], directory: Path, reporter: Reporter) -> list[int]:
    """For each version of a project's settings, how many it would build. It needs no compiler."""
    jobs = default_jobs()
    with open_frontend(sources_of(versions[-1], directory), jobs) as (frontend, children):
        plan = _Planning(None, frontend, children, jobs, reporter, Cache())
        plans = (plan_for_each_card(s, frontend, plan)[1] if s.tables else [] for s in versions)
        return [
            sum(len(v) for kernel in found for v in kernel.variants.values()) for found in plans
        ]


def sources_of(settings: Settings, directory: Path, built: Path | None = None) -> SourceTree:
    modules = {*(settings.modules or scan.kernel_modules(directory, settings.package))}
    named = (table.key for table in settings.tables if isinstance(table.key, KernelId))
    modules |= {name.module for name in named if settings.archs_for(name)}
    return SourceTree(
        settings.package, directory.resolve(), tuple(sorted(modules)), built and built.resolve()
    )


@dataclass(frozen=True)
class _Planning:
    toolchain: Toolchain | None
    frontend: Frontend
    children: Children
    jobs: int
    reporter: Reporter
    cache: Cache
    explains: bool = False

    def __call__(self, settings: Settings, gpu: Gpu) -> tuple[Survey, list[KernelPlan]]:
        survey: Survey = self.frontend.call(gpu, "survey")
        tools = self.toolchain
        version = bytecode_version(survey, tools) if tools else survey.bytecode_versions[-1]
        if not settings.tables:
            first = survey.kernels[0].name if survey.kernels else "NAME"
            cure = f"add a [kernel.{first}] table, or run `tilebuild record`"
            if not settings.includes and settings.path.with_name("tile.recorded.toml").exists():
                cure = 'put this line at its top: include = ["tile.recorded.toml"]'
            raise ConfigError(f"{settings.path}: no kernel is listed; {cure}")
        kernels = listed_kernels(settings, survey.kernels, partial(self.frontend.call, gpu))
        compiler = tools.version if tools else None
        kernels = with_searches(kernels, tuned.read(settings.tuned_file), compiler)
        oracle = Oracle(self.frontend, self.cache, survey.identity, settings.timeout)
        target = Target(None, version, self.explains)
        prober = Prober(oracle, self.children, self.jobs, target, self.reporter)
        return survey, make_plan(settings, kernels, tools.archs if tools else None, prober)


def bytecode_version(survey: Survey, toolchain: Toolchain) -> str:
    versions = [v for v in survey.bytecode_versions if v in toolchain.bytecode_versions]
    if not versions:
        raise CompileError(
            f"{toolchain} reads no bytecode that cuda-tile {survey.cuda_tile_version} writes; "
            "install tilebuild[build], which brings a matching pair"
        )
    return versions[-1]


def _check_not_empty(settings: Settings, plans: list[KernelPlan]) -> None:
    if not any(plan.variants for plan in plans):
        rows = (row for table in settings.tables for row in table.rows())
        if not plans:
            raise ConfigError(f"{settings.path}: `exclude` leaves no kernel to build")
        wanted = sorted({arch for row in rows for arch in row.archs or ()}, key=arch_number)
        raise settings.archs_place.error(
            f"{', '.join(settings.archs)} leaves nothing to build, since every row is for other "
            f"archs; choose from: {', '.join(wanted)}"
        )


def _search_notes(
    settings: Settings, results: list[Result], plans: list[KernelPlan]
) -> Iterator[str]:
    used = {result for plan in plans for result in plan.listed.tuned}
    if thinned := sorted({result.kernel for result in used if result.lost}):
        yield (
            f"the candidates that never won in `tune` are left out for {', '.join(thinned)}. A "
            "search may have other candidates at other sizes, so run `coverage` again. If it "
            f'misses, remove that kernel\'s line with "searches" from {settings.tuned_file.name}, '
            "build, and let `tune` see those sizes too."
        )
    for result in (x for x in results if isinstance(x, TunedSearches) and x not in used):
        if result.arch in settings.archs_for(result.kernel):
            yield (
                f"warning: the searches of {result.kernel} in {settings.tuned_file.name} are not "
                "used, since the kernel or the compiler changed. Run `tilebuild tune` again after "
                "this build."
            )


def _notes(
    settings: Settings, found: dict[KernelId, KernelId], plans: list[KernelPlan]
) -> Iterator[str]:
    listed = {plan.name.definition for plan in plans}
    # The kernels that one factory makes have one function too, but another fingerprint.
    same = {plan.listed.info.function for plan in plans if "<" not in plan.listed.info.function}
    unlisted = (name for name in found if name not in listed and found[name] not in same)
    if skipped := [name for name in unlisted if settings.archs_for(name)]:
        yield f"skipped, since {settings.path.name} does not list them: {', '.join(skipped)}"
    named = (table.key for table in settings.tables if isinstance(table.key, KernelId))
    known = {*found, *named, *listed}
    for exclusion in settings.exclude:
        is_imported = exclusion.kernel.partition(":")[0] in {name.module for name in known}
        has_table = exclusion.kernel.partition(":")[2] in {table.key for table in settings.tables}
        if is_imported and not (has_table or any(map(exclusion.names, known))):
            yield f"warning: `exclude` names {exclusion.kernel}, and no such kernel was found"
    built = [arch for arch in settings.archs if any(arch in plan.variants for plan in plans)]
    if unused := [arch for arch in settings.archs if arch not in built]:
        yield f"no kernel has a row for {', '.join(unused)}"
    archs_of: dict[KernelId, set[str]] = {}
    for plan in plans:
        archs_of.setdefault(plan.name.definition, set()).update(plan.variants)
    for plan in plans:
        name = plan.name.definition
        untimed = {
            arch
            for arch, found in plan.variants.items()
            if any(v.candidate for v in found.values())
        }
        if untimed := untimed - {search.arch for search in plan.listed.searches}:
            yield (
                f"the search of {name} has no timings for {', '.join(sorted(untimed))}. "
                "So every process times the candidates again, and ranks may choose differently. To "
                "ship timings, run `tilebuild tune` on such a GPU after this build."
            )
        variants = (v for found in plan.variants.values() for v in found.values())
        if cards := [*dict.fromkeys(toml_value(dict(v.card)) for v in variants if v.card)]:
            yield (
                f"the code of {name} may depend on the card, so `load` runs it only with "
                f"{' or '.join(cards)}. List other cards under `cards`."
            )
        if absent := [
            a for a in built if a in settings.archs_for(name) and a not in archs_of[name]
        ]:
            yield f"{name} has no row for {', '.join(absent)}"
        for constant, values in plan.generalized.crowded.items() if plan.generalized else ():
            yield (
                f"warning: {constant} of {name} took {values} values and stays a constant, so "
                "other values are likely to come and to miss. `tilebuild plan` says why it stays."
            )
