"""Show what a build would make, and how much of it is cached.

It runs cuda-tile's front end, not the compiler. Exits with 1 if the front end refuses a variant.
"""

import argparse
from collections import Counter

from tilebuild.builder.cache import Cache
from tilebuild.builder.compiling import Task, job_of, run_tasks, tasks_of
from tilebuild.builder.progress import say
from tilebuild.builder.project import open_project
from tilebuild.builder.toolchain import Rejected
from tilebuild.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project(parser)


def run(args: argparse.Namespace) -> int:
    cache = Cache(args.cache_dir)
    cached: Counter[tuple[str, str]] = Counter()
    errors: set[str] = set()
    with open_project(*options.project_of(args), args.jobs) as project:

        def is_cached(task: Task) -> bool:
            try:
                return cache.get(job_of(project, task).key(project.toolchain)) is not None
            except Rejected as error:
                errors.add(f"{task.kernel.name}: {error}")
                return False

        for task, hit in run_tasks(project.children, tasks_of(project), is_cached, project.jobs):
            cached[task.kernel.name, task.arch] += hit * len(task.module.signatures)

    kernels = {
        kernel.name: {
            arch: {"variants": len(variants), "cached": cached[kernel.name, arch]}
            for arch, variants in kernel.variants.items()
        }
        for kernel in project.kernels
    }
    rows = [
        (name, arch, *n.values()) for name, archs in kernels.items() for arch, n in archs.items()
    ]
    total = {
        "variants": sum(len(v) for k in project.kernels for v in k.variants.values()),
        "cached": cached.total(),
    }
    if args.json:
        options.print_json(
            {"kernels": kernels, **total, "notes": project.notes, "errors": sorted(errors)}
        )
    else:
        options.print_table([("kernel", "arch", *total), *rows, ("total", "", *total.values())])
        for message in (*project.notes, *(f"would fail: {error}" for error in sorted(errors))):
            say(message)
    return 1 if errors else 0
