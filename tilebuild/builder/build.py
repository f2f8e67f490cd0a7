"""A whole build."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.compiling import Compiler, run_tasks, tasks_of
from tilebuild.builder.config import Config
from tilebuild.builder.failures import compile_error
from tilebuild.builder.names import size_text
from tilebuild.builder.pack import Packer
from tilebuild.builder.progress import progress, say
from tilebuild.builder.project import Project, open_project
from tilebuild.builder.toolchain import Compiled, Job, compile_job
from tilebuild.bundle.layouts import LADDER, TRANSPOSED
from tilebuild.errors import CompileError, ConfigError


@dataclass(frozen=True)
class Summary:
    bundle: str
    kernels: int
    variants: int
    cached: int
    archs: tuple[str, ...]
    host: str
    bytes: int
    seconds: float
    compiler: str

    def __str__(self) -> str:
        return (
            f"{self.variants:,} variants of {self.kernels} kernel{'s' * (self.kernels != 1)}: "
            f"{self.cached:,} from the cache, {self.variants - self.cached:,} compiled by "
            f"{self.compiler}; {self.seconds:.1f} s, {size_text(self.bytes)} in {self.bundle}"
        )


def build(
    config: Config,
    directory: Path,
    output: Path,
    *,
    built: Path | None = None,
    jobs: int | None = None,
    cache: Cache | None = None,
    scheduler: str | None = None,
) -> Summary:
    """Build the package whose source is in `directory`, and write its bundle to `output`."""
    start, cache = time.monotonic(), cache or Cache()
    try:
        with ExitStack() as stack:
            project = stack.enter_context(open_project(config, directory, jobs, built))
            for note in project.notes:
                say(note)
            packer = Packer(project, stack.enter_context(tempfile.TemporaryFile()))
            variants, cached = _compile_all(
                project, cache, packer, *_runner(project, scheduler, stack)
            )
            project.check_unchanged()
            packer.finish()
            if leaner := _leaner(project, packer):
                stack.close()
                say("over max-size, so building again without the transposed layouts")
                again = partial(build, built=built, jobs=jobs, cache=cache, scheduler=scheduler)
                return again(leaner, directory, output)
            _check_size(config, packer)
            project.children.check()
            packer.write(output)
    except OSError as error:
        raise CompileError(f"cannot build {output}: {error}") from None
    if cache.write_error:
        say(f"the cache could not be written ({cache.write_error}); set TILEBUILD_CACHE_DIR")
    summary = Summary(
        bundle=str(output),
        kernels=len(project.kernels),
        variants=variants,
        cached=cached,
        archs=project.archs,
        host=config.host,
        bytes=packer.sizes.total(),
        seconds=time.monotonic() - start,
        compiler=str(project.toolchain),
    )
    say(str(summary))
    return summary


def _runner(
    project: Project, scheduler: str | None, stack: ExitStack
) -> tuple[Callable[[Job, float], Compiled], int]:
    """What compiles a job, and how many jobs it takes at once."""
    scheduler = scheduler or os.environ.get("TILEBUILD_SCHEDULER", "").strip()
    if not scheduler:
        return partial(compile_job, project.toolchain, children=project.children), project.jobs
    from tilebuild.builder.cluster import Cluster

    cluster = stack.enter_context(closing(Cluster(scheduler, project.toolchain, project.children)))
    say(f"the cluster at {scheduler} has {cluster.slots} threads")
    # More than the cluster runs, so that it never waits for the front end or the network.
    return cluster.compile, 2 * cluster.slots + project.jobs


def _compile_all(
    project: Project,
    cache: Cache,
    packer: Packer,
    compile: Callable[[Job, float], Compiled],
    threads: int,
) -> tuple[int, int]:
    """The number of variants, and how many of them came from the cache."""
    tasks = tasks_of(project)
    total, cached, failures = sum(len(task.module.signatures) for task in tasks), 0, []
    say(f"building {total:,} variants for {', '.join(project.archs)}, {project.jobs} at a time")
    outcomes = run_tasks(project.children, tasks, Compiler(project, cache, compile), threads)
    with progress(total) as advance, closing(outcomes):
        for task, outcome in outcomes:
            if outcome.compiled:
                packer.add(task, outcome.compiled)
            cached += outcome.cached * len(task.module.signatures)
            failures += [(task, *failure) for failure in outcome.failures]
            advance(len(task.module.signatures))
    if failures:
        raise compile_error(failures)
    return total, cached


def _leaner(project: Project, packer: Packer) -> Config | None:
    """A limit that the eight other rungs meet must keep passing, if the file names no layouts."""
    config, limit = project.config, project.config.max_size
    if limit is None or packer.sizes.total() <= limit or config.layouts is not LADDER:
        return None
    by_symbol = (variants for kernel in project.kernels for variants in kernel.variants.values())
    if not any(v.layout in TRANSPOSED for variants in by_symbol for v in variants.values()):
        return None
    return replace(config, layouts=tuple(rung for rung in LADDER if rung not in TRANSPOSED))


def _check_size(config: Config, packer: Packer) -> None:
    total = packer.sizes.total()
    if config.max_size is not None and total > config.max_size:
        largest = [
            f"  {size_text(size):>9}  {name}" for name, size in packer.sizes.most_common() if name
        ]
        raise ConfigError(
            f"{config.path}: max-size: the bundle would take {size_text(total)}, and the limit is "
            f"{size_text(config.max_size)}. Build fewer archs, layouts or values, or raise it. "
            "The largest kernels:\n" + "\n".join(largest[:10])
        )
