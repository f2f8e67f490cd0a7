"""Show what a build would make, and how much of it is cached.

It runs cuda-tile's front end, not the compiler. Exits with 1 if the front end refuses a variant.

Example:
  tilebuild plan --archs sm_90
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tilebuild.builder.cache import Cache
from tilebuild.builder.plan.outcome import Outcome
from tilebuild.builder.preview import preview
from tilebuild.bundle.model import Kind
from tilebuild.cli import options
from tilebuild.console import Console, say
from tilebuild.files import size_text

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


def _outcome(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Of one kernel, or of all that a factory makes."""
    lifted: dict[str, set[str]] = {}
    for name, ranges in (pair for outcome in outcomes for pair in outcome.lifted.items()):
        lifted.setdefault(name, set()).update(ranges)
    kept = {name: why for outcome in outcomes for name, why in outcome.kept.items()}
    return {"lifted": {name: sorted(ranges) for name, ranges in lifted.items()}, "kept": kept}
