"""Show what a build would make, about what it would cost, and how much of it is cached.

It runs cuda-tile's front end, and compiles only a sample for the estimates. Exits with 1 if
the front end refuses a variant.

Example:
  tilebuild plan --archs sm_90
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from tilebuild.builder.cache import Cache
from tilebuild.builder.plan.outcome import Generalized
from tilebuild.builder.preview import Preview, preview
from tilebuild.bundle.model import Kind, arch_number
from tilebuild.cli import options
from tilebuild.console import Console, say
from tilebuild.files import size_text
from tilebuild.spec.writer import change_text

_MOST_KERNELS = 5
_BUYS: dict[str, str] = {
    Kind.LISTED: "a row of tile.toml",
    Kind.EXACT: "the JIT's very code for one recorded call",
    Kind.GENERAL: "full speed for one alignment, at every value of the lifted constants",
    Kind.ANY_LAYOUT: "a slow hit for arrays unlike the recorded ones; the slowest to compile",
    Kind.FIXED_LOOP: "no loop where the JIT has none",
    Kind.SINGLE_PASS: "no persistent loop where each block has one tile",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project(parser)


def run(args: argparse.Namespace) -> int:
    plan = preview(*options.project_of(args), args.jobs, Cache(args.cache_dir), Console())
    kinds = sum((counts.kinds for counts in plan.lines.values()), Counter[str]())
    total = {"variants": kinds.total(), "cached": sum(x.cached for x in plan.lines.values())}
    general = {name: _outcome([outcome]) for name, outcome in plan.generalized.items()}
    changes = [(kernel, arch, change_text(change)) for kernel, arch, change in plan.changes]
    if args.json:
        kernels: dict[str, dict[str, dict[str, int]]] = {}
        for (name, arch), own in plan.kernels.items():
            kernels.setdefault(name, {})[arch] = {
                "variants": own.kinds.total(),
                "cached": own.cached,
            }
        options.print_json(
            {
                "kernels": kernels,
                **total,
                "kinds": kinds,
                "cached_bytes": plan.sizes,
                "notes": plan.notes,
                "errors": plan.errors,
                "left_out": plan.left_out.kernels,
                "estimates": _estimates(plan),
                "changes": [{"kernel": k, "arch": a, "change": text} for k, a, text in changes],
            }
            | ({"generalized": general} if general else {})
        )
    else:
        lines = [
            (*key, own.kinds.total(), own.cached, options.counts_text(own.kinds))
            for key, own in plan.lines.items()
        ]
        last = "total", "", *total.values(), options.counts_text(kinds)
        options.print_table([("kernel", "arch", *total, "kinds"), *lines, last])
        print()
        costs = (
            (kind, count, f"{count / kinds.total():.0%}", size_text(plan.sizes[kind]), _BUYS[kind])
            for kind, count in kinds.most_common()
        )
        options.print_table([("kind", "variants", "share", "built so far", "what it buys"), *costs])
        _print_estimates(plan)
        print(*options.change_lines(changes), sep="", end="")
        for kernel in dict.fromkeys(name.definition for name in general):
            outcome = _outcome(
                [x for name, x in plan.generalized.items() if name.definition == kernel]
            )
            lifted, kept = outcome["lifted"], outcome["kept"]
            print(f"\n{kernel}" + ("" if lifted or kept else ": nothing to lift"))
            for param, ranges in lifted.items():
                print(f"  lifted {param}, {'; or '.join(ranges)}")
            for param, why in kept.items():
                print(f"  kept {param}{' in some variants' * (param in lifted)}: {why}")
        failures = (f"would fail: {error}" for error in plan.errors)
        for message in filter(None, (*plan.notes, plan.left_out.text(), *failures)):
            say(message)
    return 1 if plan.errors else 0


def _estimates(plan: Preview) -> dict[str, Any]:
    archs: dict[str, Any] = {}
    for (kernel, arch), (size, seconds) in sorted(plan.costs.items(), key=lambda x: -x[1].size):
        own = archs.setdefault(arch, {"bytes": 0, "cpu_seconds": 0.0, "kernels": {}})
        own["bytes"] += size
        own["cpu_seconds"] += seconds
        multipliers = plan.multipliers[kernel]
        own["kernels"][kernel] = {"bytes": size, "cpu_seconds": seconds, "multipliers": multipliers}
    return {arch: archs[arch] for arch in sorted(archs, key=arch_number)}


def _print_estimates(plan: Preview) -> None:
    def cost(own: dict[str, Any]) -> str:
        seconds = own["cpu_seconds"]
        time = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        return f"{size_text(own['bytes'])} and {time}"

    estimates = _estimates(plan)
    print(*(f"\n{arch}: about {cost(x)} of CPU time" for arch, x in estimates.items()), sep="")
    for arch, own in islice(estimates.items(), 1):
        print(f"The kernels that cost most on {arch}:")
        for kernel, found in islice(own["kernels"].items(), _MOST_KERNELS):
            factors = ", ".join(
                f"{n} {what}" for what, n in islice(found["multipliers"].items(), 4)
            )
            print(f"  {kernel}: {cost(found)}" + f", for {factors}" * bool(factors))


def _outcome(outcomes: Sequence[Generalized]) -> dict[str, Any]:
    """Of one kernel, or of all that a factory makes."""
    lifted: dict[str, set[str]] = {}
    for name, ranges in (pair for outcome in outcomes for pair in outcome.lifted.items()):
        lifted.setdefault(name, set()).update(ranges)
    kept = {name: why for outcome in outcomes for name, why in outcome.kept.items()}
    return {"lifted": {name: sorted(ranges) for name, ranges in lifted.items()}, "kept": kept}
