"""A whole build."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.compile.rounds import Rounds
from tilebuild.builder.compile.tasks import Compiler
from tilebuild.builder.compile.toolchain import Compiled, CompileJob, compile_job
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.making import make
from tilebuild.builder.project import Project, open_project
from tilebuild.builder.reporter import Reporter
from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.storage.origin import digest
from tilebuild.bundle.storage.writer import FileSizes
from tilebuild.errors import CompileError, ConfigError, counted
from tilebuild.files import size_text
from tilebuild.spec.rungs import rung_named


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
            as_read = _digests(settings.files, directory.resolve())
            project = stack.enter_context(
                open_project(settings, directory, jobs, built, reporter, cache)
            )
            for note in project.notes:
                reporter.note(note)
            compile, threads = _runner(project, scheduler, stack, reporter)
            rounds = Rounds(project, Compiler(project, compile), threads, reporter)
            total = sum(len(found) for k in project.kernels for found in k.variants.values())
            reporter.note(
                f"building {counted(total, 'variant')} for {', '.join(project.archs)}, "
                f"{project.jobs} at a time"
            )
            home = directory.resolve()
            own = sorted(file for file in map(Path, project.stamps) if file.is_relative_to(home))
            # A wheel gets the copies in `built`, which the project's own build may have rewritten.
            shipped = built.joinpath(*settings.package.split(".")) if built else home
            sources = _digests((shipped / file.relative_to(home) for file in own), shipped)
            done, writer, *_ = make(project, rounds, sources, reporter)
            project.check_unchanged()
            project.children.check()
    except OSError as error:
        raise CompileError(f"cannot build {settings.package}: {error}") from None
    if cache.write_error:
        reporter.warn(
            f"the cache could not be written ({cache.write_error}); set TILEBUILD_CACHE_DIR"
        )
    counts = [(len(task.batch.signatures), outcome.cached) for task, outcome in done.outcomes]
    result = Built(
        files=writer.files,
        platform_tag=settings.platform_tag,
        inputs=(*settings.files, *own),
        settings=as_read,
        kernels=len({m.info.name for k in project.kernels for p in k.parts for m in p.members}),
        variants=sum(count for count, _ in counts),
        cached=sum(count * cached for count, cached in counts),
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
) -> tuple[Callable[[CompileJob, float], Compiled], int]:
    """What compiles a job, and how many jobs it takes at once."""
    scheduler = scheduler or os.environ.get("TILEBUILD_SCHEDULER", "").strip()
    if not scheduler:
        return partial(compile_job, project.toolchain, children=project.children), project.jobs
    from tilebuild.builder.compile.cluster import Cluster

    cluster = stack.enter_context(closing(Cluster(scheduler, project.toolchain, project.children)))
    reporter.note(f"the cluster at {scheduler} has {cluster.slots} threads")
    # More than the cluster runs, so that it never waits for the front end or the network.
    return cluster.compile, 2 * cluster.slots + project.jobs


def _optional_rungs(project: Project) -> list[str]:
    """The optional rungs that were built, which happens only where tile.toml lists no layouts."""
    if not project.settings.optional_rungs:
        return []
    unlisted = (kernel for kernel in project.kernels if kernel.listed.layouts is None)
    by_symbol = (variants for kernel in unlisted for variants in kernel.variants.values())
    built = {variant.layout for variants in by_symbol for variant in variants.values()}
    return sorted(name for name in built if rung_named(name).optional)


def _too_large(settings: Settings, limit: int, total: int, sizes: FileSizes) -> ConfigError:
    by_kernel = Counter[KernelId]()
    for (kernel, _), size in sizes.kernels.items():
        by_kernel[kernel] += size
    largest = [f"  {size_text(size):>9}  {name}" for name, size in by_kernel.most_common(10)]
    where = "at the top" if settings.budget is None else "in place of its `budget`"
    return ConfigError(
        f"{settings.path}: max-size: the bundle would take {size_text(total)}, and the limit is "
        f"{size_text(limit)}. Build fewer archs or values, or raise it. It may also be enough to "
        f"drop the variants that only buy speed, with this line {where}: "
        f"budget = {limit // len(settings.archs)}\n"
        "The largest kernels:\n" + "\n".join(largest)
    )
