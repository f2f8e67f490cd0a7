"""A project opened for work: its settings, its toolchain, its front end and its plan."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tilebuild.builder.children.processes import Children
from tilebuild.builder.children.stopping import stoppable_children
from tilebuild.builder.compile.capacity import default_jobs
from tilebuild.builder.compile.toolchain import Toolchain, find_toolchain
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.frontend import scan
from tilebuild.builder.frontend.messages import SourceTree, Survey
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.plan.listing import listed_kernels
from tilebuild.builder.plan.probing import Prober
from tilebuild.builder.plan.variants import KernelPlan, make_plan
from tilebuild.bundle.identity import KernelId
from tilebuild.errors import CompileError, ConfigError
from tilebuild.files import stamps
from tilebuild.spec.parser.document import count
from tilebuild.spec.place import Place


@dataclass(frozen=True)
class Project:
    settings: Settings
    toolchain: Toolchain
    frontend: Frontend
    children: Children
    jobs: int
    cuda_tile_version: str
    bytecode_version: str
    kernels: list[KernelPlan]
    notes: list[str]
    stamps: dict[str, object]  # of the imported files, from before they were read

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
    settings: Settings, directory: Path, jobs: int | None = None, built: Path | None = None
) -> Iterator[Project]:
    """`directory` has the package's source, and `built` any of its modules that a build made."""
    given = os.environ.get("TILEBUILD_JOBS", "").strip()
    jobs = jobs or (count(given, Place("TILEBUILD_JOBS")) if given else default_jobs())
    toolchain = find_toolchain()
    modules = {*(settings.modules or scan.kernel_modules(directory, settings.package))}
    modules |= {t.key.module for t in settings.tables if isinstance(t.key, KernelId)}
    sources = SourceTree(
        settings.package, directory.resolve(), tuple(sorted(modules)), built and built.resolve()
    )
    early = stamps(sources.directory.rglob("*.py"))
    with open_frontend(sources, jobs) as (frontend, children):
        survey: Survey = frontend.call("survey")
        versions = [v for v in survey.bytecode_versions if v in toolchain.bytecode_versions]
        if not versions:
            raise CompileError(
                f"{toolchain} reads no bytecode that cuda-tile {survey.cuda_tile_version} writes; "
                "install tilebuild[build], which brings a matching pair"
            )
        if not settings.tables:
            first = survey.kernels[0].name if survey.kernels else "NAME"
            raise ConfigError(f"{settings.path}: no kernel is listed; add a [kernel.{first}] table")
        prober = Prober(frontend, children, jobs, versions[-1], settings.timeout)
        plans = make_plan(
            settings, listed_kernels(settings, survey.kernels, frontend), toolchain.archs, prober
        )
        yield Project(
            settings,
            toolchain,
            frontend,
            children,
            jobs,
            survey.cuda_tile_version,
            versions[-1],
            [plan for plan in plans if plan.variants],
            [*survey.notes, *_notes(settings, survey.kernels, plans)],
            {file: early.get(file, stamp) for file, stamp in survey.stamps.items()},
        )


def _notes(settings: Settings, found: list[KernelId], plans: list[KernelPlan]) -> Iterator[str]:
    listed = {plan.name.definition for plan in plans}
    if skipped := [name for name in found if name not in listed]:
        yield f"skipped, since {settings.path.name} does not list them: {', '.join(skipped)}"
    for plan in plans:
        if absent := [arch for arch in settings.archs if arch not in plan.variants]:
            yield f"{plan.name} has no row for {', '.join(absent)}"
