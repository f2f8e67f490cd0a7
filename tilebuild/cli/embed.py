"""Add the kernels of ./tile.toml to a wheel that any backend made, and retag it.

They are built from the source in the wheel. The new wheel replaces the old, unless -w is given.

Example:
  tilebuild embed dist/my_pkg-1.0-py3-none-any.whl
"""

import argparse
import tempfile
from pathlib import Path

from tilebuild.builder.cache import Cache
from tilebuild.builder.config.settings import Settings
from tilebuild.builder.entry import build
from tilebuild.builder.wheels.wheel import Wheel
from tilebuild.cli import options
from tilebuild.console import Console, say
from tilebuild.errors import ConfigError
from tilebuild.files import write_whole


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    text = "write the new wheel here, and leave the old"
    parser.add_argument("-w", "--wheel-dir", type=Path, metavar="DIR", help=text)
    options.add_project(parser, "--project")


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    # An earlier run's output and a new `-any` wheel have the same target. The new one wins.
    sources = {
        _retagged(p, settings): p
        for p in sorted(args.wheels, key=lambda p: p.stem.endswith("-any"))
    }
    written = [str(_embed(path, settings, args)) for path in sources.values()]
    if args.json:
        options.print_json({"wheels": written})
    return 0


def _retagged(path: Path, settings: Settings) -> Path:
    return path.parent / path.name.replace("-any.whl", f"-{settings.platform_tag}.whl")


def _embed(path: Path, settings: Settings, args: argparse.Namespace) -> Path:
    retagged = _retagged(path, settings)
    wheel = Wheel(retagged if retagged.exists() and not path.exists() else path)  # a second run
    if wheel.platform != "any" and not (
        "linux" in wheel.platform and wheel.platform.endswith(settings.host)
    ):
        raise ConfigError(
            f"{path} is for {wheel.platform}, and its kernels would be for {settings.host} Linux "
            "hosts. Give the wheel's CPU with --host."
        )
    with tempfile.TemporaryDirectory(prefix="tilebuild-") as scratch:
        wheel.unpack(root := Path(scratch))
        directory = root.joinpath(*settings.package.split("."))
        if not directory.is_dir():
            raise ConfigError(
                f"{path} has no package {settings.package}, which {settings.path} names. Give "
                "that project's wheel, or correct `package`."
            )
        cache = Cache(args.cache_dir)
        built = build(settings, directory, Console(), built=root, jobs=args.jobs, cache=cache)
    target: Path = (args.wheel_dir or path.parent) / retagged.name
    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, wheel.with_bundle(settings, built.files))
    if not args.wheel_dir and target != wheel.path:
        wheel.path.unlink()  # an installer might take the one with no kernels
    say(built.summary(target))
    return target
