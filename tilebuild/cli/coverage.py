"""Run a command against a bundle, and report hits, slow layouts, misses and unused variants.

Exits with the command's status if it fails, and otherwise with 1 after a miss, or if nothing
of the bundle was launched.
"""

import argparse
import sys
from textwrap import indent
from typing import Any

from tilebuild.builder.config.settings import FILE_NAME
from tilebuild.cli import options
from tilebuild.cli.target import open_target
from tilebuild.console import say
from tilebuild.record.child import Orders
from tilebuild.record.coverage import coverage
from tilebuild.record.events import Event
from tilebuild.record.watch import pretend_notes, watch
from tilebuild.spec.rungs import rung_named


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--package", help=f"the package with the bundle (default: the one in ./{FILE_NAME})")
    text = "also fail after a slow layout, or if a row is unused in all its layouts"
    add("--fail-on", action="append", default=[], choices=("slow", "unused"), help=text)
    options.add_json(parser)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    bundle = open_target(args.package or ".").bundle
    stdout = sys.__stderr__.fileno() if args.json and sys.__stderr__ else None
    status = 0
    events: list[Event] = []
    for card in options.cards_of(args):
        ended, seen = watch(args.command, Orders(bundle.package, pretend=card), stdout=stdout)
        for note in pretend_notes(seen, ended):
            say(note)
        status, events = status or ended, events + seen
        if ended > 128:  # stopped by a signal
            break
    report = coverage(bundle, events)
    idle = [item for item in report["unused"] if not item["row_used"]]
    failed = report["misses"] or not (report["hits"] or report["slow"])
    failed = failed or any({"slow": report["slow"], "unused": idle}[key] for key in args.fail_on)
    if args.json:
        options.print_json({**report, "command_status": status})
    else:
        _print(report, idle)
    return status or int(bool(failed))


def _print(report: dict[str, Any], idle: list[dict[str, Any]]) -> None:
    # An optional rung has other axes than its row, so it would look like one more row.
    rows = [item for item in idle if not rung_named(item["layout"]).optional] or idle
    for line in dict.fromkeys(f"unused: {item['kernel']}  {item['variant']}" for item in rows):
        print(line)
    for item in report["slow"]:
        print(f"slow: {item['why']}")
    for item in report["misses"]:
        print(f"miss: {indent(item['why'], '    ').lstrip()}")
    hits, slow, misses, unused = (len(report[key]) for key in ("hits", "slow", "misses", "unused"))
    print(
        f"{report['package']} on {', '.join(report['archs']) or 'no GPU'}: {hits} variants hit, "
        f"{slow} hit on a slow layout, {misses} misses, {unused} never used "
        f"({unused - len(idle)} of those are other layouts of rows that were used)"
    )
