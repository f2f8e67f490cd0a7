"""Divide a wheel into one for each arch, and a small one under the old name.

Installing the old name brings them all, and one arch's wheel can also be installed alone. The small
wheel replaces the old, unless -w is given.

Example:
  tilebuild split -w parts dist/my_pack-1.0-py3-none-manylinux_2_17_x86_64.whl
"""

import argparse
from pathlib import Path

from tilebuild.builder.wheels.splitting import split
from tilebuild.builder.wheels.wheel import Wheel
from tilebuild.cli import options
from tilebuild.cli.checks.contents import problems_of
from tilebuild.cli.target import open_target
from tilebuild.errors import BundleError
from tilebuild.files import size_text, write_whole


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    text = "write the new wheels here, and leave the old"
    parser.add_argument("-w", "--wheel-dir", type=Path, metavar="DIR", help=text)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    targets = {path: open_target(str(Wheel(path).path)) for path in args.wheels}
    # A pattern such as dist/*.whl may also match the parts of an earlier build.
    whole = {path: x for path, x in targets.items() if not x.bundle.manifest.parts} or targets
    wheels: dict[Path, bytes] = {}
    for path, target in whole.items():
        manifest = target.bundle.manifest
        # A new RECORD would hide the damage.
        if target.contents and (problem := next(problems_of(target.contents, manifest), None)):
            raise BundleError(f"{path}: {problem}")
        folder = args.wheel_dir or path.parent
        wheels |= {folder / name: data for name, data in split(Wheel(path), manifest).items()}
    for path, data in wheels.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    if args.json:
        options.print_json({"wheels": [*map(str, wheels)]})
    else:
        options.print_table((path, size_text(len(data))) for path, data in wheels.items())
    return 0
