"""Run a command on the last build, and keep what is measured to be faster.

It needs a GPU and the compiler. It times the library's own searches, and tries other compiler hints
on each variant that the command reaches. The results go to tile.tuned.jsonl, also after Ctrl-C, and
the next build uses them. Exits with the command's status, or with 1 if it reached no variant.

Example:
  tilebuild tune --minutes 5 -- python sweep.py
"""

import argparse
import importlib.util
import math
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilebuild.builder.compile.capacity import default_jobs
from tilebuild.builder.compile.toolchain import find_toolchain
from tilebuild.builder.config.location import package_directory
from tilebuild.builder.config.settings import FILE_NAME, load_settings
from tilebuild.bundle.reader import Bundle
from tilebuild.cli import options
from tilebuild.cli.target import newest_build, open_target
from tilebuild.console import Console, say
from tilebuild.errors import ConfigError, counted
from tilebuild.runtime import driver
from tilebuild.spec import tuned
from tilebuild.spec.tuned import Result, TunedSearches, TunedVariant
from tilebuild.watching.orders import Orders
from tilebuild.watching.sweeps import sweeps_in
from tilebuild.watching.watch import holding_signals, pretend_notes, watch

if TYPE_CHECKING:
    from tilebuild.tuning.entry import Harvest

# After these shares of the time, no sweep goes on, and no more variants are begun.
_SWEEPS_END, _CONTESTS_END = 0.5, 0.95


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--minutes", type=_minutes, default=10, metavar="M", help="default: %(default)s")
    add("--allow-rounding", action="store_true", help="admit code that sums in another order")
    options.add_json(parser)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    start, settings = time.monotonic(), load_settings(Path(FILE_NAME))
    _, toolchain, path = driver.device(0), find_toolchain(), settings.tuned_file
    if not importlib.util.find_spec("numpy"):
        raise ConfigError("`tune` needs NumPy; install it with `pip install numpy`")
    if not os.access(path.absolute().parent, os.W_OK):
        raise ConfigError(f"cannot write {path}; run `tune` in a copy of the project")
    from tilebuild.tuning import entry
    from tilebuild.tuning.agenda import agenda_of
    from tilebuild.tuning.sampling import Sampling

    bundle, earlier = open_target(newest_build(settings)).bundle, tuned.read(path)
    seconds, findings = 60 * args.minutes, entry.Harvest()
    stdout = sys.__stderr__.fileno() if args.json and sys.__stderr__ else None
    with tempfile.TemporaryDirectory(prefix="tilebuild-") as folder:
        location = os.path.abspath(bundle.location)
        job = Sampling(bundle.package, location, folder, start + seconds * _SWEEPS_END)
        status, events = watch(args.command, Orders(job), stdout=stdout)
        for note in *pretend_notes(events, status), *(sweep.summary for sweep in sweeps_in(events)):
            say(note)
        findings.results += entry.searches_in(events, toolchain.version)
        samples = entry.samples_in(events)
        try:
            if samples and status <= 128:
                directory, jobs = package_directory(Path(), settings.package), default_jobs()
                device = next(iter(samples.values()))[0].call.device
                with entry.open_workshop(settings, directory, bundle, device, jobs) as tools:
                    agenda = agenda_of(samples, tools[0], events, earlier)
                    deadline = start + seconds * _CONTESTS_END
                    tuner = entry.Tuner(*tools, Console(), args.allow_rounding, deadline)
                    tuner.tune(agenda, jobs, findings)
        except KeyboardInterrupt:
            status = 130
        finally:
            with holding_signals():
                if findings.results:
                    tuned.save(path, findings.results, _stale(earlier, bundle, toolchain.version))
    report = _report(findings)
    if args.json:
        options.print_json({**report, "command_status": status})
    else:
        _print(report, path)
    if not (samples or findings.results):
        say(f"the command launched no variant of {bundle.package}; record it, and build again")
    return status or int(not (samples or findings.results))


def _stale(earlier: list[Result], bundle: Bundle, compiler: str) -> list[Result]:
    """Of the archs that the build has: what another compiler made, and what is not in the build."""
    built = {
        (a, v.symbol, v.bytecode) for a in bundle.archs for _, v in bundle.distinct_variants(a)
    }
    known = {(name.definition, kernel.fingerprint) for name, kernel in bundle.kernels.items()}

    def is_built(result: Result) -> bool:
        if isinstance(result, TunedVariant):
            return (result.arch, result.symbol, result.bytecode) in built
        return (result.kernel, result.fingerprint) in known

    own = (result for result in earlier if result.arch == driver.device(0).arch)
    return [result for result in own if result.compiler != compiler or not is_built(result)]


def _report(findings: "Harvest") -> dict[str, Any]:
    kernels = {}
    for name, reached in sorted(findings.reached.items()):
        own = [x for x in findings.contests if x.samples[0].kernel.definition == name]
        pairs = [(x.before[key], x.after[key]) for x in own for key in x.before]
        before, after = [*map(statistics.geometric_mean, zip(*pairs, strict=True))] or (None, None)
        counts = {
            "reached": reached,
            "tuned": len(own),
            "faster": sum(bool(x.winners) for x in own),
        }
        kernels[name] = {**counts, "before_us": before, "after_us": after}
    return {
        "kernels": kernels,
        "searches": {
            x.kernel: {"timed": len(x.searches), "won": len(x.won), "never_won": len(x.lost)}
            for x in findings.results
            if isinstance(x, TunedSearches)
        },
        "dropped": Counter(why for contest in findings.contests for why in contest.dropped),
        "skipped": [
            {"kernel": kernel, "why": why, "variants": count}
            for (kernel, why), count in sorted(findings.skipped.items())
        ],
    }


def _print(report: dict[str, Any], path: Path) -> None:
    rows: list[tuple[Any, ...]] = [("kernel", "variants", "tuned", "faster", "before", "after", "")]
    for name, own in report["kernels"].items():
        *counts, before, after = own.values()
        times = (
            (f"{before:.1f} µs", f"{after:.1f} µs", f"{after / before:.2f}") if before else "---"
        )
        rows.append((name, *counts, *times))
    options.print_table(rows)
    for name, own in report["searches"].items():
        searches, lost = counted(own["timed"], "search", "searches"), own["never_won"]
        print(f"{name}: timed {searches}; {lost} of {lost + own['won']} candidates never won")
    for why, count in report["dropped"].items():
        print(f"dropped {counted(count, 'candidate')}: {why}")
    for item in report["skipped"]:
        print(
            f"not tuned: {counted(item['variants'], 'variant')} of {item['kernel']}: {item['why']}"
        )
    if path.exists():
        print(f"The results are in {path}. Commit it, and build again.")


def _minutes(text: str) -> float:
    try:
        if 0 < (minutes := float(text)) < math.inf:
            return minutes
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of minutes above zero, not {text!r}")
