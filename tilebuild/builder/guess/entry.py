"""Looks through a package for `init`, and accounts for every kernel in it."""

import sys
from collections.abc import Sequence
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import NamedTuple

from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.compile.capacity import default_jobs
from tilebuild.builder.compile.toolchain import TimedOut
from tilebuild.builder.frontend import scan
from tilebuild.builder.frontend.messages import Gpu, Guess, Recipe, SourceTree, Survey
from tilebuild.builder.project import open_frontend
from tilebuild.bundle.identity import KernelId
from tilebuild.cutile.model import Rejected
from tilebuild.pretend.cards import usual_card
from tilebuild.spec.writer import header

_NOT_REQUIRED = {"cuda", "cupy", "tilebuild", *sys.stdlib_module_names}


class Findings(NamedTuple):
    guesses: dict[KernelId, Guess]
    modules: list[str]  # to list in tile.toml; empty if a build can import all
    requires: list[str]  # distributions
    left_out: list[str]  # each with what to do about it


def look_through(
    directory: Path, package: str, archs: Sequence[str], chosen: Sequence[str]
) -> Findings:
    scanned, gpu, jobs = (
        scan.scan(directory := directory.resolve(), package),
        Gpu(usual_card(archs[-1])),
        default_jobs(),
    )

    def is_chosen(module: str) -> bool:
        return not chosen or f"{module}.".startswith(tuple(f"{name}." for name in chosen))

    modules = [*filter(is_chosen, scanned.modules)]
    modules += [c for c in chosen if not any(f"{m}.".startswith(f"{c}.") for m in modules)]
    sources = SourceTree(package, directory, tuple(modules), lenient=True)
    with open_frontend(sources, jobs) as (frontend, children):

        def guess(name: KernelId) -> Guess:
            try:
                found: Guess = frontend.call(gpu, "guess", Recipe(name), archs)
            except (Rejected, TimedOut) as error:
                return Guess({}, (), (), str(error))
            return found

        survey: Survey = frontend.call(gpu, "survey")
        guesses = dict(sorted(run_tasks(children, survey.kernels, guess, jobs)))

    left_out = [*survey.failed.values()]
    left_out += [
        f"{name} is a factory. Let `tilebuild record` note its calls, or add {header(name)} with "
        "`factory = { ARGUMENT = [VALUES] }`."
        for name in scanned.factories
        if name.partition(":")[0] in modules
    ]
    left_out += [
        f"{path} has kernels, and cannot be imported by name. Rename it, and its folders, to "
        "letters, digits and underscores that start with a letter."
        for path in scan.unnamed_files(directory)
    ]
    imported = {
        n for path, names in scanned.imports.items() if str(path) in survey.stamps for n in names
    }
    loaded = {part.removesuffix(".py") for file in survey.stamps for part in Path(file).parts}
    names = (imported & loaded) - _NOT_REQUIRED - {package.partition(".")[0]}
    known = packages_distributions()
    requires = sorted({known.get(name, [name])[0] for name in names})
    good = [module for module in modules if module not in survey.failed]
    return Findings(guesses, good if chosen or survey.failed else [], requires, left_out)
