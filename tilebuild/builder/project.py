"""A project opened for work: its config, its toolchain, its front end and its plan."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tilebuild.builder import scan
from tilebuild.builder.capacity import default_jobs
from tilebuild.builder.config import Config
from tilebuild.builder.document import Place, count
from tilebuild.builder.files import stamps
from tilebuild.builder.frontend.messages import Sources
from tilebuild.builder.frontend.pool import Frontend
from tilebuild.builder.gather import gather
from tilebuild.builder.plan import KernelPlan, make_plan
from tilebuild.builder.processes import Children
from tilebuild.builder.stopping import stoppable_children
from tilebuild.builder.toolchain import Toolchain, find_toolchain
from tilebuild.bundle.model import short_name
from tilebuild.errors import CompileError, ConfigError


@dataclass(frozen=True)
class Project:
    config: Config
    toolchain: Toolchain
    frontend: Frontend
    children: Children
    jobs: int
    cuda_tile_version: str
    bytecode_version: str
    kernels: list[KernelPlan]
    notes: list[str]
    stamps: dict[str, int | None]  # of the imported files, from before they were read

    @property
    def archs(self) -> tuple[str, ...]:
        """Those that something is built for."""
        return tuple(a for a in self.config.archs if any(a in k.variants for k in self.kernels))

    def check_unchanged(self) -> None:
        """Else a fingerprint and its binary might come from different versions of a file."""
        for file, stamp in stamps(self.stamps).items():
            if stamp != self.stamps[file]:
                raise ConfigError(f"{file} changed during the build; build again")


@contextmanager
def open_frontend(sources: Sources, jobs: int = 1) -> Iterator[tuple[Frontend, Children]]:
    with stoppable_children() as children:
        frontend = Frontend(sources, children, jobs)
        try:
            yield frontend, children
        finally:
            children.cancel()
            frontend.close()


@contextmanager
def open_project(
    config: Config, directory: Path, jobs: int | None = None, built: Path | None = None
) -> Iterator[Project]:
    """`directory` has the package's source, and `built` any of its modules that a build made."""
    given = os.environ.get("TILEBUILD_JOBS", "").strip()
    jobs = jobs or (count(given, Place("TILEBUILD_JOBS")) if given else default_jobs())
    toolchain = find_toolchain()
    modules = {*(config.modules or scan.kernel_modules(directory, config.package))}
    modules |= {table.key.partition(":")[0] for table in config.tables if ":" in table.key}
    sources = Sources(
        config.package, directory.resolve(), tuple(sorted(modules)), built and built.resolve()
    )
    early = stamps(sources.directory.rglob("*.py"))
    with open_frontend(sources, jobs) as (frontend, children):
        survey = frontend.call("survey")
        versions = [v for v in survey["bytecode_versions"] if v in toolchain.bytecode_versions]
        if not versions:
            raise CompileError(
                f"{toolchain} reads no bytecode that cuda-tile {survey['version']} writes; "
                "install tilebuild[build], which brings a matching pair"
            )
        if not config.tables:
            first = short_name(next(iter(survey["kernels"]), ":NAME"))
            raise ConfigError(f"{config.path}: no kernel is listed; add a [kernel.{first}] table")
        plans = make_plan(config, gather(config, survey["kernels"], frontend), toolchain.archs)
        yield Project(
            config,
            toolchain,
            frontend,
            children,
            jobs,
            survey["version"],
            versions[-1],
            [plan for plan in plans if plan.variants],
            [*survey["notes"], *_notes(config, survey["kernels"], plans)],
            {file: early.get(file, stamp) for file, stamp in survey["stamps"].items()},
        )


def _notes(config: Config, found: list[str], plans: list[KernelPlan]) -> Iterator[str]:
    listed = {plan.listed.info.ref.name for plan in plans}
    if skipped := [name for name in found if name not in listed]:
        yield f"skipped, since {config.path.name} does not list them: {', '.join(skipped)}"
    for plan in plans:
        if absent := [arch for arch in config.archs if arch not in plan.variants]:
            yield f"{plan.name} has no row for {', '.join(absent)}"
        if why := plan.listed.info.why_no_fingerprint:
            yield f"{plan.name} will launch only from tilebuild.load, not as a live kernel: {why}"
