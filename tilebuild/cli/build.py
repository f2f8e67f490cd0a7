"""Compile the kernels into PACKAGE/_tilebuild/, in place.

A wheel build does the same by itself; this is for working in a checkout.

Example:
  tilebuild build --archs sm_90 --jobs 4
"""

import argparse

from tilebuild.builder.cache import Cache
from tilebuild.builder.entry import build
from tilebuild.bundle.storage.codec import DIRECTORY
from tilebuild.bundle.storage.writer import write_in_place
from tilebuild.cli import options
from tilebuild.console import Console, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project(parser)
    text = "compile on the Dask cluster at this address ($TILEBUILD_SCHEDULER)"
    parser.add_argument("--scheduler", metavar="ADDRESS", help=text)


def run(args: argparse.Namespace) -> int:
    settings, directory = options.project_of(args)
    location, cache = directory / DIRECTORY, Cache(args.cache_dir)
    built = build(
        settings, directory, Console(), jobs=args.jobs, cache=cache, scheduler=args.scheduler
    )
    write_in_place(location, built.files, built.settings)
    say(built.summary(location))
    if args.json:
        options.print_json(
            {
                "bundle": str(location),
                "kernels": built.kernels,
                "variants": built.variants,
                "cached": built.cached,
                "archs": built.archs,
                "host": settings.host,
                "bytes": built.size,
                "seconds": built.seconds,
                "compiler": built.compiler,
            }
        )
    return 0
