"""Run a command against a bundle, and report hits, slow layouts, misses and unused variants.

Exits with the command's status if it fails, and otherwise with 1 after a miss, or if nothing
of the bundle was launched on some card. The command does not see the compiler.
"""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.settings import FILE_NAME, load_settings
from tilebuild.bundle.codec import DIRECTORY, MANIFEST
from tilebuild.bundle.origin import why_outdated
from tilebuild.cli import options
from tilebuild.cli.target import open_target
from tilebuild.console import say
from tilebuild.errors import BundleError
from tilebuild.record.child import Orders
from tilebuild.record.coverage import coverage
from tilebuild.record.events import Event
from tilebuild.record.watch import pretend_notes, watch
from tilebuild.runtime.outcomes import Chosen, Missed
from tilebuild.spec.rungs import rung_named


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--package", help=f"a package or a wheel (default: the last build of ./{FILE_NAME})")
    text = "also fail after a slow layout, or if a row is unused in all its layouts"
    add("--fail-on", action="append", default=[], choices=("slow", "unused"), help=text)
    options.add_json(parser)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    bundle = open_target(args.package or _newest_build()).bundle
    # An installed package is left for the command to find, which may have its own environment.
    is_named = args.package == bundle.package and not os.path.isdir(bundle.package)
    location = None if is_named else os.path.abspath(bundle.location)
    stdout = sys.__stderr__.fileno() if args.json and sys.__stderr__ else None
    status = 0
    events: list[Event] = []
    silent: list[str] = []
    for card in options.cards_of(args):
        ended, seen = watch(
            args.command, Orders(bundle.package, location, pretend=card), stdout=stdout
        )
        for note in pretend_notes(seen, ended):
            say(note)
        if card and not any(isinstance(event, Chosen | Missed) for event in seen):
            silent.append(card.key)
        status, events = status or ended, events + seen
        if ended > 128:  # stopped by a signal
            break
    report = coverage(bundle, events)
    report["silent_cards"] = silent
    idle = [item for item in report["unused"] if not item["row_used"]]
    failed = report["misses"] or silent or not (report["hits"] or report["slow"])
    failed = failed or any({"slow": report["slow"], "unused": idle}[key] for key in args.fail_on)
    if args.json:
        options.print_json({**report, "command_status": status})
    else:
        _print(report, idle, status)
    return status or int(bool(failed))


def _newest_build() -> str:
    """The project's bundle in place, or its wheel in . or dist/, whichever was built last."""
    if not Path(FILE_NAME).is_file():
        return "."
    settings = load_settings(Path(FILE_NAME))
    package = settings.package
    manifest = package_directory(Path(), package) / DIRECTORY / MANIFEST
    built = [manifest] if manifest.exists() else []
    for wheel in *Path().glob("*.whl"), *Path("dist").glob("*.whl"):
        with suppress(BundleError):
            bundle = open_target(str(wheel)).bundle
            built += [wheel] * ((bundle.package, bundle.host) == (package, os.uname().machine))
    newest = max(built, key=os.path.getmtime, default=manifest)
    if newest == manifest:
        return "."
    if why := why_outdated(newest, [Path(FILE_NAME), *settings.includes]):
        say(f"warning: {why}")
    return str(newest)


def _print(report: dict[str, Any], idle: list[dict[str, Any]], status: int) -> None:
    # An optional rung has other axes than its row, so it would look like one more row.
    rows = [item for item in idle if not rung_named(item["layout"]).optional] or idle
    lines = (f"unused: {item['kernel']}  {item['variant']}  ({item['kind']})" for item in rows)
    for line in dict.fromkeys(() if status else lines):
        print(line)
    for item in report["slow"]:
        print(f"slow: {item['why']}")
    for item in report["misses"]:
        print(f"miss: {indent(item['why'], '    ').lstrip()}")
    for card in () if status else report["silent_cards"]:
        print(f"nothing was launched on {card}, so the command does not use the pack there")
    if status:
        print(f"the command failed with status {status}, so it may not have made all its calls")
    elif report["unreached"]:
        print(
            f"never reached: {', '.join(report['unreached'])}\n"
            "    If the command should use these, a likely cause is that the library looks for "
            "tileiras, which this gate hides, and takes another path without it. See "
            "docs/deploying.md for the cure."
        )
    hits, slow, misses, unused = (len(report[key]) for key in ("hits", "slow", "misses", "unused"))
    where = f" on {', '.join(report['archs'])}" if report["archs"] else ""
    print(
        f"{report['package']}{where}: {hits} variants hit, "
        f"{slow} hit on a slow layout, {misses} misses, {unused} never used "
        f"({unused - len(idle)} of those are other layouts of rows that were used)"
    )
