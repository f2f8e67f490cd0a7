"""Run a command against a bundle, and report what was served, what was slow and what missed.

Exits with the command's status if it fails, and otherwise with 1 after a miss, or if nothing
of the bundle was launched on some card. The command does not see the compiler.

Example:
  tilebuild coverage --pretend all --fail-on left-out -- python sweep.py
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import Any

from tilebuild.builder.frontend.inventory import LeftOut, left_out
from tilebuild.bundle.exclusion import excluded_everywhere
from tilebuild.bundle.reader import Bundle
from tilebuild.cli import options
from tilebuild.cli.target import promised_archs, to_check
from tilebuild.console import say
from tilebuild.errors import counted
from tilebuild.gate.report import coverage
from tilebuild.runtime.observer import Chosen, Missed
from tilebuild.spec.rungs import rung_named
from tilebuild.watching.events import Event
from tilebuild.watching.orders import Orders
from tilebuild.watching.watch import pretend_notes, watch_each

_MOST_SHOWN, _MOST_WITH_ROWS = 20, 3


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package(parser)
    text = (
        "also fail after a slow layout, if a row is unused in all its layouts, or if the library "
    )
    text += "has a kernel that is neither in the pack nor excluded"
    kinds = "slow", "unused", "left-out"
    parser.add_argument("--fail-on", action="append", default=[], choices=kinds, help=text)
    options.add_json(parser)
    options.add_sweeping(parser)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    bundle, job = to_check(args.package)
    stdout = sys.__stderr__.fileno() if args.json and sys.__stderr__ else None
    status, events, silent = 0, list[Event](), list[str]()
    cards = options.cards_of(args, promised_archs(bundle))
    runs = [Orders(job, card, args.points) for card in cards]
    watched = watch_each(args.command, runs, options.jobs_of(args), stdout)
    for card, (ended, seen) in zip(cards, watched, strict=False):
        for note in pretend_notes(seen, ended):
            say(note)
        if card and not any(isinstance(event, Chosen | Missed) for event in seen):
            silent.append(card.key)
        status, events = status or ended, events + seen
    if not any(isinstance(event, Chosen | Missed) for event in events):
        options.hint_at_pretending(args)
    report = coverage(bundle, events)
    report["silent_cards"] = silent
    lacking = _left_out(bundle)
    report["left_out"] = lacking.kernels
    idle = [item for item in report["unused"] if not item["row_used"]]
    failed = report["misses"] or silent or not (report["hits"] or report["slow"])
    failed = failed or any(sweep["failure"] for sweep in report["sweeps"])
    found = {"slow": report["slow"], "unused": idle, "left-out": lacking.kernels or lacking.unread}
    failed = failed or any(found[key] for key in args.fail_on)
    if args.json:
        options.print_json({**report, "command_status": status})
    else:
        is_crowded = report["sweeps"] or report["misses"]
        is_shown = not status and ("unused" in args.fail_on or not is_crowded)
        print(
            *_summary(report, idle),
            *miss_lines(report),
            *_rest(report, idle * is_shown, status),
            *filter(None, [lacking.text()]),
            sep="\n",
        )
    return status or int(bool(failed))


def _left_out(bundle: Bundle) -> LeftOut:
    functions = filter(None, (kernel.function for kernel in bundle.kernels.values()))
    excluded = excluded_everywhere(bundle.manifest.excluded, bundle.archs)
    return left_out([*bundle.kernels], excluded, Path(), functions=functions)


def miss_lines(report: dict[str, Any]) -> Iterator[str]:
    """The first few have the rows that would cure them."""
    misses = sorted(report["misses"], key=lambda miss: -miss["count"])
    for index, miss in enumerate(misses[:_MOST_SHOWN]):
        text = re.sub(r"\n\nThe nearest variants:(\n  .*)+", "", miss["why"])
        if miss["point"] or index >= _MOST_WITH_ROWS:
            text = text.partition("\n")[0]
        yield f"miss: {indent(text, '    ').lstrip()}"
        where = f", as at {miss['point']}" if miss["point"] else ""
        yield f"    # {miss['count']:,} launch{'es' * (miss['count'] != 1)}{where}"
    if len(misses) > _MOST_SHOWN:
        yield f"and {len(misses) - _MOST_SHOWN:,} more misses, which --json lists"
    if any(miss["point"] for miss in misses):
        yield (
            "To serve these calls, run this command again with TILEBUILD_MISSES=misses, then "
            "`tilebuild record --from misses`, and build.\nTo serve others like them, record the "
            "sweep with these ranges and more --points. That adds nothing if the library "
            "remembers a choice from an earlier call, such as the first tile size of each bucket. "
            "Then clear that memory at the start of the step."
        )
    elif len(misses) > _MOST_WITH_ROWS:
        yield "To serve them all, run the command under `tilebuild record`, and build."


def _summary(report: dict[str, Any], idle: list[Any]) -> Iterator[str]:
    def tally(counts: dict[str, int], *noun: str) -> str:
        served = counted(counts["served"], *noun)
        return f"{served} served, {counts['slow']:,} slow, {counts['missed']:,} missed"

    yield from (f"{s['summary']}: {tally(s['points'], 'point')}" for s in report["sweeps"])
    yield tally(report["launches"], "launch", "launches")
    for kernel, count in sorted(report["excluded"].items()):
        launches = counted(count, "launch", "launches")
        yield f"{launches} of {kernel} went to the JIT, as `exclude` says"
    if stall := report["longest_stall"]:
        milliseconds = 1000 * stall["seconds"]
        yield f"the longest stall in tilebuild was {milliseconds:.1f} ms, for {stall['kernel']}"
    hits, slow, misses, unused = (len(report[key]) for key in ("hits", "slow", "misses", "unused"))
    where = f" on {', '.join(report['archs'])}" if report["archs"] else ""
    yield (
        f"{report['package']}{where}: {counted(hits, 'variant')} hit, "
        f"{slow} hit on a slow layout, {counted(misses, 'miss', 'misses')}, {unused} never used "
        f"({unused - len(idle)} of those are for other layouts or points)"
    )


def _rest(report: dict[str, Any], idle: list[dict[str, Any]], status: int) -> Iterator[str]:
    yield from [*dict.fromkeys(f"slow: {item['why']}" for item in report["slow"])][:_MOST_SHOWN]
    # An optional rung has other axes than its row, so it would look like one more row.
    rows = [item for item in idle if not rung_named(item["layout"]).optional] or idle
    lines = (f"unused: {item['kernel']}  {item['variant']}  ({item['kind']})" for item in rows)
    yield from [*dict.fromkeys(lines)][:_MOST_SHOWN]
    yield from (f"error: {sweep['failure']}" for sweep in report["sweeps"] if sweep["failure"])
    if status:
        yield f"the command failed with status {status}, so it may not have made all its calls"
        return
    for card in report["silent_cards"]:
        yield f"nothing was launched on {card}, so the command does not use the pack there"
    reached = {item["kernel"].definition for item in (*report["hits"], *report["slow"])}
    if unreached := sorted({name.definition for name in report["unreached"]} - reached):
        yield f"never reached: {', '.join(unreached)}"
        yield (
            "    If the command should use these, a likely cause is that the library looks for "
            "tileiras, which this gate hides, and takes another path without it. See "
            "docs/deploying.md for the cure."
        )
