"""Compile the kernels into PACKAGE/_tilebuild/, in place.

A wheel build does the same by itself; this is for working in a checkout.
"""

import argparse
from dataclasses import asdict

from tilebuild.builder.build import build
from tilebuild.builder.cache import Cache
from tilebuild.bundle.codec import DIRECTORY
from tilebuild.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project(parser)
    text = "compile on the Dask cluster at this address ($TILEBUILD_SCHEDULER)"
    parser.add_argument("--scheduler", metavar="ADDRESS", help=text)


def run(args: argparse.Namespace) -> int:
    config, directory = options.project_of(args)
    summary = build(
        config,
        directory,
        directory / DIRECTORY,
        jobs=args.jobs,
        cache=Cache(args.cache_dir),
        scheduler=args.scheduler,
    )
    if args.json:
        options.print_json(asdict(summary))
    return 0
