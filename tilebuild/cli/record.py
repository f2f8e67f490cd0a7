"""Run a command under the JIT, and add what it launched to tile.recorded.toml.

Its Python child processes are recorded too, and so is a command that fails. Of each autotuning
search the winner is kept. Exits with the command's status.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tilebuild.builder import names
from tilebuild.builder.config import FILE_NAME, tables_of
from tilebuild.builder.document import Place, read_document
from tilebuild.builder.files import locked, write_whole
from tilebuild.builder.progress import say
from tilebuild.bundle.codec import OFF_VARIABLE
from tilebuild.bundle.model import short_name
from tilebuild.bundle.spelling import toml_key, toml_value
from tilebuild.cli import options
from tilebuild.errors import ConfigError
from tilebuild.trace.command import watch
from tilebuild.trace.recorded import ALL_ARCHS, Recorded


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

    for kernel, problem in sorted({(e["kernel"], e["problem"]) for e in events if "problem" in e}):
        say(f"not recorded: {kernel}: {problem}")
    for kernel in sorted({event["kernel"] for event in events if "symbol" in event}):
        say(f"not recorded: {kernel}: it comes from tilebuild.load, so it is listed already")
    launches = [event for event in events if "row" in event]
    if not launches:
        say("the command launched no kernel that can be recorded")
        return status
    with locked(path.parent):  # other recordings may be ending now
        recorded = Recorded()
        recorded.read(path)
        before = recorded.count()
        for event in launches:
            recorded.add_lines(event["kernel"], event["row"], [event["arch"], *others])
        write_whole(path, recorded.text().encode())
    calls = recorded.count()
    say(f"{path}: {calls} calls of {len(recorded.kernels)} kernels, {calls - before} new")
    for line in _advice(recorded, path):
        say(line)
    return status


def _advice(recorded: Recorded, path: Path) -> Iterator[str]:
    config, already, included = path.with_name(FILE_NAME), {}, []
    with suppress(ConfigError):
        document = read_document(config)
        included = document.get("include", [])
        already = {table.key: table.base.runtime for table in tables_of(document, Place(""))}
    if path.name not in str(included):
        yield f"to build them, {FILE_NAME} needs the line: include = {toml_value([path.name])}"
    for kernel, varied in recorded.varied():
        done = {**already.get(kernel, {}), **already.get(short_name(kernel), {})}
        if new := {name: found for name, found in varied.items() if name not in done}:
            counts = " and ".join(f"{name} took {count} values" for name, (_, count) in new.items())
            runtime = {name: axis.values[0] for name, axis in done.items()}
            runtime |= {name: dtype for name, (dtype, _) in new.items()}
            yield (
                f"in {kernel}, {counts}. One variant can serve every value of a constant that "
                f"sizes no tile; for that, put this in {FILE_NAME}:\n"
                f"[kernel.{toml_key(kernel)}]\nruntime = {toml_value(runtime)}"
            )
