"""Run a command, and add what it launched to tile.recorded.toml.

Its Python child processes are recorded too, and so is a command that fails. With --pretend it
needs no GPU and no compiler. On a real GPU it uses the last build wherever that hits, and keeps
the timings of each search.
Exits with the command's status, or with 1 if nothing that it launched can be recorded.

Examples:
  tilebuild record --pretend all -- python sweep.py
  tilebuild record --from misses
"""

import argparse
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.settings import FILE_NAME, Settings, load_settings
from tilebuild.builder.frontend.inventory import left_out
from tilebuild.builder.project import count_variants
from tilebuild.bundle.exclusion import excluded_everywhere
from tilebuild.cli import options
from tilebuild.cli.target import newest_build, open_target
from tilebuild.console import Console, say
from tilebuild.errors import ConfigError, Error, counted
from tilebuild.pretend.cards import usual_card
from tilebuild.record import offers, saving
from tilebuild.record.advice import advice, gaps
from tilebuild.record.file import ALL_ARCHS, Recorded
from tilebuild.record.job import Recording
from tilebuild.record.run import Run
from tilebuild.record.terms import Terms
from tilebuild.spec.parser import names
from tilebuild.spec.place import Place
from tilebuild.watching.orders import Orders
from tilebuild.watching.watch import holding_signals, pretend_notes, watch, watch_each


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o", "--output", type=Path, default=Path("tile.recorded.toml"), help="default: %(default)s"
    )
    text = "archs to build this run's rows for besides the GPU's own: comma-separated, or `all`"
    add("--archs", help=text)
    add("--all-candidates", action="store_true", help="keep each search's losers too")
    add("--fresh", action="store_true", help="replace the file, and do not add to it")
    text = "add the calls in the files that TILEBUILD_MISSES wrote there, and run no command"
    add("--from", dest="misses", type=Path, metavar="DIR", help=text)
    options.add_sweeping(parser)
    options.add_command(parser, is_optional=True)


def run(args: argparse.Namespace) -> int:
    if bool(args.misses) == bool(args.command) or args.misses and (args.pretend or args.fresh):
        args.usage_error(
            "give a command after --, or else --from DIR without --pretend and --fresh"
        )
    path, others = args.output, args.archs or ()
    if others:
        others = (ALL_ARCHS,) if others == ALL_ARCHS else names.archs(others, Place("--archs"))
    earlier = saving.open_file(path, args.fresh)
    before = _settings_beside(path, is_empty=not earlier.kernels)
    bare = before and replace(
        before, tables=tuple(t for t in before.tables if t.generalize is not None)
    )
    terms, result = (
        Terms(earlier, bare, others, args.all_candidates),
        Run(others, before.package if before else None),
    )
    # A request to stop waits until the run has been saved.
    with holding_signals() as stops:
        status = (
            _from_misses(args.misses, terms, result, before)
            if args.misses
            else _from_command(args, terms, result)
        )
        for line in result.notes():
            say(line)
        if not (result.calls.kernels or result.is_served or result.unfit):
            source = "those files have" if args.misses else "the command launched"
            say(f"{source} no kernel that can be recorded")
            options.hint_at_pretending(args)
            if args.misses and not status:
                say(
                    "if they are from another pack, install that pack and its library here, or "
                    f"name the library under `modules` in {FILE_NAME}"
                )
                return 1
            return status or int(
                result.has_failed or any(x.why != saving.LISTED for x in result.left_out)
            )
        is_whole = not (status or result.has_failed)
        if args.fresh and not is_whole and path.exists():
            say("the run did not end well, so it is added to the file and does not replace it")
        recorded, new = saving.save(path, result.calls, result.unfit, args.fresh and is_whole)
    kernels = counted(len(recorded.kernels), "kernel")
    say(f"{path}: {counted(recorded.count(), 'call')} of {kernels}, {new} new")
    after = _settings_beside(path)
    for line in *gaps(result.launches, recorded), *advice(recorded, path, after, result.requires):
        say(line)
    if lacking := _left_out(recorded, after, path):
        say(lacking)
    # A run that only timed searches skips the count of new variants, which would double its time.
    only_timed = result.calls.searches and all(launch.is_known for launch in result.launches)
    if before and after and earlier.kernels and not (status or stops or result.unfit or only_timed):
        _say_growth(before, after, earlier, recorded)
    return status or (128 + stops[0] if stops else int(result.has_failed))


def _from_command(args: argparse.Namespace, terms: Terms, result: Run) -> int:
    cards = options.cards_of(args, terms.settings.archs if terms.settings else None)
    if not (args.pretend or args.fresh):
        terms = terms._replace(last_build=_last_build(terms.settings))
    runs = [Orders(Recording(terms), card, args.points) for card in cards]
    watched = watch_each(args.command, runs, options.jobs_of(args))
    for card, (ended, events) in zip(cards, watched, strict=False):
        result.add(events, card)
        for note in pretend_notes(events, ended):
            say(note)
    return next((ended for ended, _ in watched if ended), 0)


def _from_misses(folder: Path, terms: Terms, result: Run, settings: Settings | None) -> int:
    if not folder.exists():
        raise ConfigError(f"there is no {folder}; give the directory that TILEBUILD_MISSES named")
    known = Recorded()
    known.update(terms.earlier)
    for key in (table.key for table in settings.tables) if settings else ():
        known.kernels.setdefault(
            key if ":" in key else f"{settings and settings.package}:{key}", {}
        )
    for module in settings.modules or () if settings else ():
        known.kernels.setdefault(f"{module}:", {})
    offered, is_whole = offers.read(folder, known, say)
    status = int(not is_whole)
    for arch in sorted(
        {a for calls in offered.kernels.values() for x in calls.values() for a in x}
    ):
        own = Recorded()
        own.kernels = {
            k: {c: {arch} for c in calls if arch in calls[c]}
            for k, calls in offered.kernels.items()
        }
        card = next((c for c in settings.cards if c.arch == arch), None) if settings else None
        orders = Orders(Recording(terms._replace(offered=own)), card or usual_card(arch))
        ended, events = watch([sys.executable, *offers.COMMAND], orders)
        result.add(events, None)
        status = status or ended
    return status


def _left_out(recorded: Recorded, settings: Settings | None, path: Path) -> str:
    tables = (table.key for table in settings.tables) if settings else ()
    own = [settings.package] if settings else []
    excluded = excluded_everywhere(settings.exclude, settings.archs) if settings else ()
    return left_out([*recorded.kernels, *tables], excluded, path.parent, own).text()


def _last_build(settings: Settings | None) -> str | None:
    with suppress(Error):
        return (
            str(Path(open_target(newest_build(settings)).bundle.location).absolute())
            if settings
            else None
        )
    return None


def _settings_beside(path: Path, is_empty: bool = False) -> Settings | None:
    """Those of the project that the recorded file at `path` belongs to, if any."""
    file = path.with_name(FILE_NAME)
    try:
        return load_settings(file, unread=path if is_empty else None) if file.exists() else None
    except ConfigError as error:
        say(f"warning: {FILE_NAME} plays no part in this recording, and will not build: {error}")
        return None


def _say_growth(before: Settings, after: Settings, earlier: Recorded, now: Recorded) -> None:
    """It plans only the kernels whose rows have changed."""
    changed = {name for name, calls in now.kernels.items() if calls != earlier.kernels.get(name)}
    changed |= now.kernels.keys() if now.cards != earlier.cards else now.swept - earlier.swept
    keys = {*changed, *(name.partition(":")[2] for name in changed)}
    versions = [
        replace(s, tables=tuple(t for t in s.tables if t.key in keys)) for s in (before, after)
    ]
    try:
        directory = package_directory(after.path.parent, after.package)
        old, new = count_variants(versions, directory, Console()) if changed else (0, 0)
    except Error as error:
        say(f"the variants that this adds cannot be counted here: {error}")
    else:
        say(f"this {'removes' if new < old else 'adds'} {counted(abs(new - old), 'variant')}")
