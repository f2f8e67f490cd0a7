"""Run a command on a bundle, and each new kind of launch under the JIT too, on copies.

It needs a GPU, the compiler and NumPy. For each kernel it reports whether the results were equal,
within rounding or different, and the ratio of kernel times. Exits with the command's status if that
fails, and otherwise with 1 after a difference or a miss, if a variant ran and was never
compared, or if nothing was compared.

Example:
  tilebuild compare -- python sweep.py
"""

import argparse
import importlib.util
import statistics
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tilebuild.builder.compile.toolchain import find_toolchain
from tilebuild.cli import options
from tilebuild.cli.coverage import miss_lines
from tilebuild.cli.target import to_check
from tilebuild.comparing.events import BOTH_REFUSE, Compared
from tilebuild.comparing.job import Comparing
from tilebuild.console import say
from tilebuild.errors import ConfigError, counted
from tilebuild.gate.report import coverage
from tilebuild.runtime import driver
from tilebuild.runtime.observer import Chosen
from tilebuild.watching.events import Event
from tilebuild.watching.orders import Orders
from tilebuild.watching.watch import pretend_notes, watch

_VERDICTS = "equal", "within rounding", "different", "not compared"
_MOST_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_package(parser)
    options.add_json(parser)
    options.add_command(parser)


def run(args: argparse.Namespace) -> int:
    bundle, job = to_check(args.package)
    driver.device(0), find_toolchain()
    if not importlib.util.find_spec("numpy"):
        raise ConfigError("`compare` needs NumPy; install it with `pip install numpy`")
    stdout = sys.__stderr__.fileno() if args.json and sys.__stderr__ else None
    status, events = watch(
        args.command, Orders(Comparing(job.package, job.location)), stdout=stdout
    )
    for note in pretend_notes(events, status):
        say(note)
    launches = [event for event in events if isinstance(event, Compared)]
    launches += _unseen(bundle.package, events)
    report = _report(coverage(bundle, events), launches)
    if args.json:
        options.print_json({**report, "command_status": status})
    else:
        _print(report, launches)
    totals = report["launches"]
    has_failed = totals["different"] or report["misses"] or report["never_compared"]
    has_failed = has_failed or any(sweep["failure"] for sweep in report["sweeps"])
    return status or int(bool(has_failed or not (totals["equal"] or totals["within rounding"])))


def _unseen(package: str, events: Sequence[Event]) -> list[Compared]:
    """The variants that were chosen for a launch which never came to be compared."""
    seen = {event.symbol for event in events if isinstance(event, Compared)}
    chosen = (e for e in events if isinstance(e, Chosen) and e.package == package)
    why = "it ran in a way that `compare` cannot repeat"
    return [
        Compared(kernel, symbol, _VERDICTS[3], "that the command made", why)
        for kernel, symbol in dict.fromkeys((e.kernel, e.symbol) for e in chosen)
        if symbol not in seen
    ]


def _report(covered: dict[str, Any], launches: list[Compared]) -> dict[str, Any]:
    kernels = {
        name: _summed([launch for launch in launches if launch.kernel == name])
        for name in sorted({launch.kernel for launch in launches})
    }
    skipped = Counter((x.kernel, x.detail) for x in launches if x.verdict == _VERDICTS[3])
    compared = {x.symbol for x in launches if x.verdict != _VERDICTS[3]}
    never = {
        x.symbol: {"kernel": x.kernel, "variant": x.symbol, "call": x.call, "why": x.detail}
        for x in launches
        if x.symbol not in compared and not x.detail.startswith(BOTH_REFUSE)
    }
    return {
        "package": covered["package"],
        "launches": _counts(launches),
        "kernels": kernels,
        "differences": [
            {"kernel": x.kernel, "variant": x.symbol, "call": x.call, "detail": x.detail}
            for x in launches
            if x.verdict == _VERDICTS[2]
        ],
        "not_compared": [{"kernel": k, "why": why, "count": n} for (k, why), n in skipped.items()],
        "never_compared": [*never.values()],
        "misses": covered["misses"],
        "sweeps": covered["sweeps"],
        "unreached": covered["unused"],
    }


def _counts(launches: list[Compared]) -> dict[str, int]:
    return {verdict: sum(x.verdict == verdict for x in launches) for verdict in _VERDICTS}


def _summed(launches: list[Compared]) -> dict[str, Any]:
    ratios, counts = [launch.ratio for launch in launches if launch.ratio], _counts(launches)
    slowest = max(launches, key=lambda launch: launch.ratio or 0)
    return {
        "verdict": next(v for v in (*_VERDICTS[2::-1], _VERDICTS[3]) if counts[v]),
        "launches": counts,
        "time_ratio": statistics.geometric_mean(ratios) if ratios else None,
        "time_ratios": ratios,
        "slowest": {"call": slowest.call, "variant": slowest.symbol, "ratio": slowest.ratio},
    }


def _print(report: dict[str, Any], launches: list[Compared]) -> None:
    """A factory's kernels share a line."""
    unreached = Counter(item["kernel"].definition for item in report["unreached"])

    def rows() -> Iterator[tuple[Any, ...]]:
        yield "kernel", "result", "launches", "time / the JIT's", "variants not reached"
        for name in sorted({launch.kernel.definition for launch in launches}):
            found = _summed([launch for launch in launches if launch.kernel.definition == name])
            ratio = f"{found['time_ratio']:.2f}" if found["time_ratio"] else ""
            yield name, found["verdict"], sum(found["launches"].values()), ratio, unreached[name]

    options.print_table(rows())
    for item in report["differences"][:_MOST_SHOWN]:
        print(f"different: {item['kernel']}, variant {item['variant']}: {item['detail']}")
        print(f"  in the call {item['call']}")
    for item in report["not_compared"]:
        print(f"not compared: {item['count']} of {item['kernel']}, since {item['why']}")
    for item in report["never_compared"][:_MOST_SHOWN]:
        print(f"error: {item['kernel']}, variant {item['variant']}, ran and was never compared")
        print(f"  in the call {item['call']}")
    if report["never_compared"]:
        print(
            "Let the command also launch those on smaller arrays, outside a graph capture, with "
            "fresh outputs and inputs that give finite results. If a kernel's results differ from "
            "run to run, test it apart and leave it out here."
        )
    for line in (
        *miss_lines(report),
        *(f"error: {s['failure']}" for s in report["sweeps"] if s["failure"]),
    ):
        print(line)
    misses = counted(len(report["misses"]), "miss", "misses")
    print(
        f"{report['package']}: {options.counts_text(report['launches'])}, {misses}; "
        f"no launch reached {counted(unreached.total(), 'variant')}"
    )
