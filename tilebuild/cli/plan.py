"""Show what a build would make, and how much of it is cached.

It runs cuda-tile's front end, not the compiler. Exits with 1 if the front end refuses a variant.

Example:
  tilebuild plan --archs sm_90
"""

import argparse
from collections import Counter
from typing import Any

from tilebuild.builder.cache import Cache
from tilebuild.builder.preview import preview
from tilebuild.bundle.model import Kind
from tilebuild.cli import options
from tilebuild.console import Console, say
from tilebuild.files import size_text

_BUYS: dict[str, str] = {
    Kind.LISTED: "a row of tile.toml",
    Kind.EXACT: "the JIT's very code for one recorded call",
    Kind.GENERAL: "every value of the lifted constants",
    Kind.BETTER_ALIGNED: "wide loads, and the JIT's order of sums, for round sizes",
    Kind.ANY_LAYOUT: "a slow hit for arrays unlike the recorded ones; the slowest to compile",
    Kind.FIXED_LOOP: "no loop where the JIT has none",
    Kind.SINGLE_PASS: "no persistent loop where each block has one tile",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project(parser)


def run(args: argparse.Namespace) -> int:
    plan = preview(*options.project_of(args), args.jobs, Cache(args.cache_dir), Console())
    rows = [
        (*key, count, plan.cached[key], plan.kinds[key]) for key, count in plan.variants.items()
    ]
    total = {"variants": sum(plan.variants.values()), "cached": plan.cached.total()}
    kinds = sum(plan.kinds.values(), Counter[str]())
    general: dict[str, dict[str, Any]] = {
        kernel: {
            "lifted": {n: sorted(ranges) for n, ranges in outcome.lifted.items()},
            "kept": outcome.kept,
        }
        for kernel, outcome in plan.generalized.items()
    }
    if args.json:
        kernels: dict[str, dict[str, dict[str, int]]] = {}
        for name, arch, count, cached, _ in rows:
            kernels.setdefault(name, {})[arch] = {"variants": count, "cached": cached}
        options.print_json(
            {
                "kernels": kernels,
                **total,
                "kinds": kinds,
                "cached_bytes": plan.sizes,
                "notes": plan.notes,
                "errors": plan.errors,
            }
            | ({"generalized": general} if general else {})
        )
    else:
        lines = [(*row[:-1], options.counts_text(row[-1])) for row in rows]
        last = "total", "", *total.values(), options.counts_text(kinds)
        options.print_table([("kernel", "arch", *total, "kinds"), *lines, last])
        print()
        costs = (
            (kind, count, f"{count / kinds.total():.0%}", size_text(plan.sizes[kind]), _BUYS[kind])
            for kind, count in kinds.most_common()
        )
        options.print_table([("kind", "variants", "share", "built so far", "what it buys"), *costs])
        for kernel, outcome in general.items():
            lifted, kept = outcome["lifted"], outcome["kept"]
            print(f"\n{kernel}" + ("" if lifted or kept else ": nothing to lift"))
            for param, ranges in lifted.items():
                print(f"  lifted {param}, {'; or '.join(ranges)}")
            for param, why in kept.items():
                print(f"  kept {param}{' in some variants' * (param in lifted)}: {why}")
        for message in (*plan.notes, *(f"would fail: {error}" for error in plan.errors)):
            say(message)
    return 1 if plan.errors else 0
