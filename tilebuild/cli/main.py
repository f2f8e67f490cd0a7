"""Parses the command line, and turns an error into a message and an exit status."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from tilebuild.cli import (
    build,
    cache,
    compare,
    coverage,
    doctor,
    embed,
    export,
    init,
    inspect,
    plan,
    record,
    split,
    tune,
    verify,
    widen,
)
from tilebuild.errors import Error
from tilebuild.version import VERSION

_COMMANDS = (
    *(init, widen, record, plan, build, tune, embed, split, export),
    *(inspect, verify, coverage, compare, doctor, cache),
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="tilebuild",
        description="Prebuild cuTile kernels into wheels that run with no compiler.",
        epilog="Exit status: 0 success, 1 error or failed check, 2 bad usage, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"tilebuild {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        text = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=text.partition("\n")[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    # So that these clean up as Ctrl-C does; under nohup, SIGHUP stays ignored.
    stops = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, signal.default_int_handler)
    try:
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except (Error, OSError) as error:
        print(f"tilebuild: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tilebuild: interrupted", file=sys.stderr)
        return 130
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
