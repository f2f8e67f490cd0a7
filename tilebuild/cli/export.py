"""Write a bundle as C: a header, a source file with the fatbins inside, and a CMakeLists.txt.

Building the result needs a C99 compiler, and no Python or CUDA toolkit. A kernel that cannot be
exported is named with the reason. Exits with 1 if none can be.

Example:
  tilebuild export my_pkg --prefix demo -o kernels
"""

import argparse
from pathlib import Path

from tilebuild.cli.target import newest_build, open_target, promised_archs, require_an_arch
from tilebuild.console import say
from tilebuild.errors import ConfigError, counted
from tilebuild.export.entry import MARK, export
from tilebuild.files import write_whole


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "a package or a wheel (default: the last build of ./tile.toml)"
    add("target", nargs="?", metavar="WHEEL|PACKAGE", help=text)
    add("--prefix", required=True, help="starts each C name, and names the files")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="where the files go")


def run(args: argparse.Namespace) -> int:
    bundle = open_target(args.target or newest_build()).bundle
    require_an_arch(bundle)
    for arch in filter(bundle.missing.__contains__, promised_archs(bundle)):
        say(f"warning: {arch} is not exported. {bundle.missing[arch]}")
    files, functions, left_out = export(bundle, args.prefix)
    for kernel, why in sorted(left_out.items()):
        say(f"warning: {kernel} is not exported: {why}")
    if not files:
        raise ConfigError(f"no kernel of {bundle.package} can be exported")
    for path in (args.output / name for name in files):
        old = path.read_bytes() if path.exists() else None
        own = f"project({args.prefix} " if path.name == "CMakeLists.txt" else args.prefix
        if old is not None and not (MARK.encode() in old[:80] and own.encode() in old):
            raise ConfigError(
                f"{path} is not from an export with this prefix, so nothing was written. Give -o "
                "a directory of its own."
            )
    args.output.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = args.output / name
        if not path.exists() or path.read_bytes() != text.encode():  # or make would compile again
            write_whole(path, text.encode())
    say(f"{args.output / args.prefix}.h: {counted(len(functions), 'kernel')} of {bundle.package}")
    return 0
