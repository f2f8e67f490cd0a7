"""A whole build."""

import os
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from tilebuild.builder.cache import Cache
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile.failures import compile_error
from tilebuild.builder.compile.tasks import Compiler, Task, tasks_of
from tilebuild.builder.compile.toolchain import Compiled, Job, compile_job
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.packing import Packer
from tilebuild.builder.project import Project, open_project
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.origin import digest
from tilebuild.errors import CompileError, ConfigError, counted
from tilebuild.files import size_text
from tilebuild.spec.rungs import rung_named

T = TypeVar("T")


@dataclass(frozen=True)
class Built:
    files: Mapping[str, bytes]  # of the bundle, by name
    platform_tag: str
    inputs: tuple[Path, ...]  # tile.toml, what it includes, and the package's imported modules
    settings: Mapping[str, str]  # digests of the first two, by path from the package
    kernels: int
    variants: int
    cached: int
    archs: tuple[str, ...]
    seconds: float
    compiler: str

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    def summary(self, location: Path) -> str:
        return (
            f"{counted(self.variants, 'variant')} of {counted(self.kernels, 'kernel')}: "
            f"{self.cached:,} from the cache, {self.variants - self.cached:,} compiled by "
            f"{self.compiler}; {self.seconds:.1f} s, {size_text(self.size)} in {location}"
        )


def build(
    settings: Settings,
    directory: Path,
    reporter: Reporter,
    *,
    built: Path | None = None,
    jobs: int | None = None,
    cache: Cache | None = None,
    scheduler: str | None = None,
) -> Built:
    """Builds the package whose source is in `directory`. Only the cache is written.

    When a wheel is being built, `built` is the root of that wheel's files.
    """
    start, cache = time.monotonic(), cache or Cache()
    try:
        with ExitStack() as stack:
            as_read = _digests((settings.path, *settings.includes), directory.resolve())
            project = stack.enter_context(open_project(settings, directory, jobs, built, reporter))
            for note in project.notes:
                reporter.note(note)
            packer, runner = Packer(project), _runner(project, scheduler, stack, reporter)
            variants, cached = _compile_all(project, cache, packer, reporter, *runner)
            home = directory.resolve()
            own = sorted(file for file in map(Path, project.stamps) if file.is_relative_to(home))
            # A wheel gets the copies in `built`, which the project's own build may have rewritten.
            shipped = built.joinpath(*settings.package.split(".")) if built else home
            sources = _digests((shipped / file.relative_to(home) for file in own), shipped)
            project.check_unchanged()
            writer = packer.finish(sources)
            project.children.check()
    except OSError as error:
        raise CompileError(f"cannot build {settings.package}: {error}") from None
    if cache.write_error:
        reporter.warn(
            f"the cache could not be written ({cache.write_error}); set TILEBUILD_CACHE_DIR"
        )
    result = Built(
        files=writer.files,
        platform_tag=settings.platform_tag,
        inputs=(settings.path, *settings.includes, *own),
        settings=as_read,
        kernels=len(project.kernels),
        variants=variants,
        cached=cached,
        archs=project.archs,
        seconds=time.monotonic() - start,
        compiler=str(project.toolchain),
    )
    if settings.max_size is None or result.size <= settings.max_size:
        return result
    if not (optional := _optional_rungs(project)):
        raise _too_large(settings, settings.max_size, result.size, writer.sizes)
    reporter.warn(
        f"to meet max-size, building again without the optional layouts ({', '.join(optional)}). "
        "Calls that need them will be slow; raise max-size, or list `layouts`."
    )
    leaner = replace(settings, optional_rungs=False)
    options = partial(build, built=built, jobs=jobs, cache=cache, scheduler=scheduler)
    return options(leaner, directory, reporter)


def _digests(files: Iterable[Path], start: Path) -> dict[str, str]:
    texts = {os.path.relpath(file, start): file.read_bytes() for file in files if file.is_file()}
    return {name: digest(text) for name, text in texts.items() if text}


def _runner(
    project: Project, scheduler: str | None, stack: ExitStack, reporter: Reporter
) -> tuple[Callable[[Job, float], Compiled], int]:
    """What compiles a job, and how many jobs it takes at once."""
    scheduler = scheduler or os.environ.get("TILEBUILD_SCHEDULER", "").strip()
    if not scheduler:
        return partial(compile_job, project.toolchain, children=project.children), project.jobs
    from tilebuild.builder.compile.cluster import Cluster

    cluster = stack.enter_context(closing(Cluster(scheduler, project.toolchain, project.children)))
    reporter.note(f"the cluster at {scheduler} has {cluster.slots} threads")
    # More than the cluster runs, so that it never waits for the front end or the network.
    return cluster.compile, 2 * cluster.slots + project.jobs


def _compile_all(
    project: Project,
    cache: Cache,
    packer: Packer,
    reporter: Reporter,
    compile: Callable[[Job, float], Compiled],
    threads: int,
) -> tuple[int, int]:
    """The number of variants, and how many of them came from the cache."""
    tasks = tasks_of(project)
    total, cached, failures = sum(len(task.batch.signatures) for task in tasks), 0, []
    compiler = Compiler(project, cache, compile)

    def each(
        work: Callable[[Task], T], count: int
    ) -> closing[Generator[tuple[Task, T], None, None]]:
        def named(task: Task) -> T:
            with reporter.working_on(task.kernel.name):
                return work(task)

        return closing(run_tasks(project.children, tasks, named, count))

    archs = ", ".join(project.archs)
    reporter.note(f"building {counted(total, 'variant')} for {archs}, {project.jobs} at a time")
    with (
        reporter.progress(total, "variants lowered") as advance,
        each(compiler.refused, project.jobs) as verdicts,
    ):
        for task, refused in verdicts:
            failures += [(task, *failure) for failure in refused]
            advance(len(task.batch.signatures))
    if failures:
        raise compile_error(failures)
    with reporter.progress(total, "variants") as advance, each(compiler, threads) as outcomes:
        for task, outcome in outcomes:
            if outcome.compiled and outcome.lowered:
                packer.add(task, outcome.compiled, outcome.lowered)
            cached += outcome.cached * len(task.batch.signatures)
            failures += [(task, *failure) for failure in outcome.failures]
            advance(len(task.batch.signatures))
    # As in a search, a candidate may fail as long as some other call of its kernel is left.
    fatal = [f for f in failures if not (f[0].is_candidate and packer.has(f[0].kernel, f[0].arch))]
    if fatal:
        raise compile_error(fatal)
    if failures:
        reporter.note(f"left out, as a search would leave them: {compile_error(failures)}")
    return total - len(failures), cached


def _optional_rungs(project: Project) -> list[str]:
    """The optional rungs that were built, which happens only where tile.toml lists no layouts."""
    if not project.settings.optional_rungs:
        return []
    unlisted = (kernel for kernel in project.kernels if kernel.listed.layouts is None)
    by_symbol = (variants for kernel in unlisted for variants in kernel.variants.values())
    built = {variant.layout for variants in by_symbol for variant in variants.values()}
    return sorted(name for name in built if rung_named(name).optional)


def _too_large(settings: Settings, limit: int, total: int, sizes: Counter[KernelId]) -> ConfigError:
    largest = [f"  {size_text(size):>9}  {name}" for name, size in sizes.most_common(10)]
    return ConfigError(
        f"{settings.path}: max-size: the bundle would take {size_text(total)}, and the limit is "
        f"{size_text(limit)}. Build fewer archs, layouts or values, or raise it. "
        "The largest kernels:\n" + "\n".join(largest)
    )
