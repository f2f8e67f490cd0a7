"""Run a command under the JIT, and add what it launched to tile.recorded.toml.

Its Python child processes are recorded too, and so is a command that fails. Of each autotuning
search the winner is kept. With --pretend it needs no GPU and no compiler.
 Exits with the command's status.
"""

import argparse
from pathlib import Path

from tilebuild.bundle.codec import OFF_VARIABLE
from tilebuild.cli import options
from tilebuild.console import say
from tilebuild.record import saving
from tilebuild.record.advice import advice
from tilebuild.record.child import Orders
from tilebuild.record.events import Launched, NotRecorded, RanOn, Requires, Searched
from tilebuild.record.file import ALL_ARCHS, Recorded
from tilebuild.record.watch import pretend_notes, watch
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o", "--output", type=Path, default=Path("tile.recorded.toml"), help="default: %(default)s"
    )
    text = "archs to build this run's rows for besides the GPU's own: comma-separated, or `all`"
    add("--archs", help=text)
    add("--all-candidates", action="store_true", help="keep each search's losers too")
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    path, others = args.output, args.archs or ()
    if others:
        others = [ALL_ARCHS] if others == ALL_ARCHS else names.archs(others, Place("--archs"))
    earlier, launches, left_out, status = saving.open_file(path), Recorded(), set(), 0
    requires: set[Requires] = set()
    for card in options.cards_of(args):
        known = earlier.tried_on(card.arch) if card else None
        orders = Orders(all_candidates=args.all_candidates, pretend=card, known=known)
        ended, events = watch(args.command, orders, {OFF_VARIABLE: "1"})
        for event in saving.screened(events):
            if isinstance(event, Launched):
                launches.add(event.kernel, event.call, [event.arch, *others])
            elif isinstance(event, Searched):
                launches.add_search(event.kernel, event.search)
            elif isinstance(event, RanOn):
                launches.cards.add(event.card)
            elif isinstance(event, Requires):
                requires.add(event)
            elif isinstance(event, NotRecorded):
                left_out.add(event)
        if card and any(isinstance(event, Launched) for event in events):
            launches.cards.add(card.key)
        for note in pretend_notes(events, ended):
            say(note)
        status = status or ended
        if ended > 128:  # stopped by a signal
            break
    for kernel, why in sorted(left_out):
        say(f"not recorded: {kernel}: {why}")
    if not launches.kernels:
        say("the command launched no kernel that can be recorded")
        return status
    recorded, new = saving.save(path, launches)
    say(f"{path}: {recorded.count()} calls of {len(recorded.kernels)} kernels, {new} new")
    for line in advice(recorded, path, requires):
        say(line)
    return status
