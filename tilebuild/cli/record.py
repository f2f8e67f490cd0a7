"""Run a command under the JIT, and add what it launched to tile.recorded.toml.

Its Python child processes are recorded too, and so is a command that fails. Of each autotuning
search the winner is kept. Exits with the command's status.
"""

import argparse
from pathlib import Path

from tilebuild.bundle.codec import OFF_VARIABLE
from tilebuild.cli import options
from tilebuild.console import say
from tilebuild.errors import ConfigError
from tilebuild.files import locked, write_whole
from tilebuild.record.advice import advice
from tilebuild.record.events import Launched, NotRecorded
from tilebuild.record.file import ALL_ARCHS, Recorded
from tilebuild.record.watch import watch
from tilebuild.runtime.dispatch import Chosen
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
    if not path.parent.is_dir():
        raise ConfigError(f"cannot write {path}: there is no directory {path.parent}")
    Recorded().read(path)  # a faulty file shows before the command runs
    status, events = watch(
        args.command, {"all_candidates": args.all_candidates}, {OFF_VARIABLE: "1"}
    )

    for kernel, problem in sorted(e for e in events if isinstance(e, NotRecorded)):
        say(f"not recorded: {kernel}: {problem}")
    for kernel in sorted({event.kernel for event in events if isinstance(event, Chosen)}):
        say(f"not recorded: {kernel}: it comes from tilebuild.load, so it is listed already")
    launches = [event for event in events if isinstance(event, Launched)]
    if not launches:
        say("the command launched no kernel that can be recorded")
        return status
    with locked(path.parent):  # other recordings may be ending now
        recorded = Recorded()
        recorded.read(path)
        before = recorded.count()
        for event in launches:
            recorded.add(event.kernel, event.call, [event.arch, *others])
        write_whole(path, recorded.text().encode())
    calls = recorded.count()
    say(f"{path}: {calls} calls of {len(recorded.kernels)} kernels, {calls - before} new")
    for line in advice(recorded, path):
        say(line)
    return status
