"""Find a package's kernels, and write a first tile.toml for them.

It never overwrites a tile.toml.

Examples:
  tilebuild init
  tilebuild init --new my_pack
"""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from tilebuild.builder.config import backend
from tilebuild.builder.config.location import HOLDERS, package_directory
from tilebuild.builder.config.new_pack import new_pack
from tilebuild.builder.config.settings import FILE_NAME
from tilebuild.builder.frontend import scan
from tilebuild.builder.guess.entry import look_through
from tilebuild.builder.guess.template import first_config
from tilebuild.console import say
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
_NEXT = """
Next, with the library's tests or any job that calls it:

tilebuild widen --pretend H100 -- python -m pytest tests
tilebuild record --pretend all -- python sweep.py
python -m pip wheel --no-deps --no-build-isolation -w dist .
tilebuild coverage --pretend all -- python sweep.py"""
_ARCHS = "sm_80,sm_86,sm_89,sm_90,sm_100,sm_103,sm_120,sm_121"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "project", nargs="?", type=Path, default=Path(), help="the project's directory (default: .)"
    )
    add("--package", help="the package that has the kernels (default: the only such one)")
    text = "only these modules, and those below them"
    add("--modules", nargs="+", default=[], metavar="MODULE", help=text)
    add("--new", metavar="NAME", help="write a whole pack project, for a library that you record")
    add("--archs", default=_ARCHS, help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    root, path = args.project, args.project / FILE_NAME
    if path.exists():
        raise ConfigError(f"{path} exists already; edit it, or move it away first")
    archs = names.archs(args.archs, Place("--archs"))
    if args.new:
        return _new(root, names.module(args.new, Place("--new")), archs)
    package = names.module(args.package, Place("--package")) if args.package else _package(root)
    directory = package_directory(root, package)
    given = (name for text in args.modules for name in text.split(","))
    modules = [names.module(name, Place("--modules")) for name in given]
    found = look_through(directory, package, archs, modules)
    for reason in found.left_out:
        say(f"left out: {reason}")
    if not found.guesses:
        raise ConfigError(f"found no @ct.kernel at the top level of a module in {directory}")
    text = first_config(package, archs, found.modules, found.guesses)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    if stuck := [name for name, guess in found.guesses.items() if guess.problem]:
        say(f"commented out, since no guess got through the front end: {', '.join(stuck)}")
    print(
        f"Wrote {path} for {len(found.guesses) - len(stuck)} of {len(found.guesses)} kernels. Its "
        "dtypes, ranks and constants are guesses.\n`tilebuild record --pretend H100 -- COMMAND` "
        f"finds the real ones.\n\n{backend.advice(root, directory, found.requires)}"
    )
    return 0


def _new(root: Path, package: str, archs: Sequence[str]) -> int:
    if "." in package or not package.isascii() or not package.strip("_"):
        raise Place("--new").expected("a plain name such as my_pack", package)
    files = {root / name: text for name, text in new_pack(package, archs).items()}
    if taken := [str(path) for path in files if path.exists()]:
        raise ConfigError(f"{taken[0]} exists already; run this in a directory of its own")
    if (other := importlib.util.find_spec(package)) and other.origin:
        say(f"warning: the pack will hide {other.origin}. A pack needs a name of its own.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text.encode())
    print(f"Wrote {', '.join(map(str, files))}.{_NEXT}")
    return 0


def _package(root: Path) -> str:
    holders = [root / name for name in HOLDERS if not any((root / name).glob("*.py"))]
    paths = (path for folder in {*holders, root / "src", root} for path in folder.glob("*"))
    folders = sorted(path for path in paths if path.is_dir() and path not in holders)
    found = [
        folder.name
        for folder in folders
        if folder.name.isidentifier() and folder.name not in _NOT_PACKAGES
        if not (folder / "pyvenv.cfg").exists() and scan.kernel_modules(folder, folder.name)
    ]
    scripts = " ".join(path.name for path in sorted(root.glob("*.py")) if scan.has_kernel(path))
    if scripts and not found:
        raise ConfigError(
            f"the kernels in {root.resolve()} are in scripts, and the bundle lives in a package. "
            f"Make one there, and run this again:\n\n"
            f"mkdir my_pkg && mv {scripts} my_pkg/ && touch my_pkg/__init__.py\n\n"
            'A build imports them, so put what they run under `if __name__ == "__main__":`.'
        )
    if not found:
        raise ConfigError(
            f"no package in {root.resolve()} has a @ct.kernel. The bundle lives in a package, so "
            "put the kernels in one, such as my_pkg/kernels.py or src/my_pkg/kernels.py."
        )
    if len(found) > 1:
        raise ConfigError(f"{' and '.join(sorted(found))} have kernels; choose one with --package")
    return found[0]
