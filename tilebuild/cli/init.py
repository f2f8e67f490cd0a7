"""Find a package's kernels, and write a first tile.toml for them.

It never overwrites a tile.toml.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from tilebuild.builder.config import template
from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.new_pack import new_pack
from tilebuild.builder.config.settings import FILE_NAME
from tilebuild.builder.frontend import scan
from tilebuild.builder.frontend.messages import Gpu, Recipe, SourceTree
from tilebuild.builder.project import open_frontend
from tilebuild.bundle.codec import FIRST_READERS
from tilebuild.errors import ConfigError
from tilebuild.files import write_whole
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place

_NOT_PACKAGES = {
    "benchmarks",
    "build",
    "dist",
    "docs",
    "examples",
    "scripts",
    "src",
    "test",
    "tests",
}
_ADVICE = f"""
Check its dtypes, ranks and constants, which are guesses. pyproject.toml needs these lines:

[build-system]
requires = ["setuptools", "tilebuild[build]"]
build-backend = "setuptools.build_meta"

[project]
dependencies = ["tilebuild>={FIRST_READERS[1]}"]

Then `tilebuild build` builds in place, and this builds a wheel:

python -m pip wheel --no-deps --no-build-isolation -w dist ."""
_NEXT = """
Next, with scripts that call the library, and with the card that it will run on:

tilebuild record --pretend H100 -- python sweep.py
python -m pip wheel --no-deps --no-build-isolation .
tilebuild coverage --pretend H100 -- python traffic.py"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "project", nargs="?", type=Path, default=Path(), help="the project's directory (default: .)"
    )
    add("--package", help="the package that has the kernels (default: the only such one)")
    add("--new", metavar="NAME", help="write a whole pack project, for a library that you record")
    add("--archs", default="sm_80,sm_86,sm_89,sm_90,sm_100,sm_120", help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    root, path = args.project, args.project / FILE_NAME
    if path.exists():
        raise ConfigError(f"{path} exists already; edit it, or move it away first")
    archs = names.archs(args.archs, Place("--archs"))
    if args.new:
        return _new(root, names.module(args.new, Place("--new")), archs)
    package = names.module(args.package, Place("--package")) if args.package else _package(root)
    directory = package_directory(root, package)
    sources = SourceTree(
        package, directory.resolve(), tuple(scan.kernel_modules(directory, package))
    )
    gpu = Gpu(archs[0])
    with open_frontend(sources) as (frontend, _):
        found = frontend.call(gpu, "survey").kernels
        kernels = [frontend.call(gpu, "describe", Recipe(name)) for name in found]
    if not kernels:
        raise ConfigError(f"{directory} has no @ct.kernel at the top level of a module")
    text = template.first_config(package, archs, kernels)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {path} for {', '.join(found)}.{_ADVICE}")
    return 0


def _new(root: Path, package: str, archs: Sequence[str]) -> int:
    if "." in package or not package.isascii() or not package.strip("_"):
        raise Place("--new").expected("a plain name such as my_pack", package)
    files = {root / name: text for name, text in new_pack(package, archs).items()}
    if taken := [str(path) for path in files if path.exists()]:
        raise ConfigError(f"{taken[0]} exists already; run this in a directory of its own")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text.encode())
    print(f"Wrote {', '.join(map(str, files))}.{_NEXT}")
    return 0


def _package(root: Path) -> str:
    folders = [path for path in (*root.glob("src/*"), *root.glob("*")) if path.is_dir()]
    found = [
        folder.name
        for folder in folders
        if folder.name.isidentifier() and folder.name not in _NOT_PACKAGES
        if not (folder / "pyvenv.cfg").exists() and scan.kernel_modules(folder, folder.name)
    ]
    if not found:
        raise ConfigError(
            f"no package in {root.resolve()} has a @ct.kernel. The bundle lives in a package, so "
            "put the kernels in one, such as my_pkg/kernels.py or src/my_pkg/kernels.py."
        )
    if len(found) > 1:
        raise ConfigError(f"{' and '.join(sorted(found))} have kernels; choose one with --package")
    return found[0]
