"""Sets what a command launched against what a bundle holds."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tilebuild.bundle.identity import KernelId
from tilebuild.bundle.model import Kind
from tilebuild.bundle.reader import Bundle
from tilebuild.gate.events import Narrowed, Tally
from tilebuild.runtime.observer import Chosen, Missed
from tilebuild.spec.writer import variant_text
from tilebuild.watching.events import Counts, Event
from tilebuild.watching.sweeps import sweeps_in


def coverage(bundle: Bundle, events: Sequence[Event]) -> dict[str, Any]:
    """Unused variants are counted for the archs that ran, since no command uses the others."""
    hits = [e for e in events if isinstance(e, Chosen) and e.package == bundle.package]
    used = {(hit.arch, hit.symbol) for hit in hits}
    slow = {(hit.arch, hit.symbol): hit.slow for hit in hits if hit.slow}
    ran = {event.arch for event in events if isinstance(event, Chosen | Missed)}
    archs = [arch for arch in bundle.archs if arch in ran]
    report: dict[str, Any] = {"package": bundle.package, "archs": archs}
    report |= {"hits": [], "slow": [], "unused": []}
    shown = set[tuple[str, str]]()  # the kernels of a factory may share a variant
    for entry in map(bundle.entry, [*bundle.kernels, *bundle.factories]):
        for arch in archs or bundle.archs:
            variants = sorted(bundle.variants(entry, arch), key=lambda v: (v.order, v.priority))
            # A general variant stands for no row. It goes with those that keep the same constants.
            is_general = any(v.kind not in (Kind.LISTED, Kind.EXACT) for v in variants)
            rows = {
                v.symbol: (v.hints, *(v.params[i] for i in entry.selectors))
                if is_general
                else v.order
                for v in variants
            }
            rows_used = {row for symbol, row in rows.items() if (arch, symbol) in used}
            for variant in variants:
                if (key := (arch, variant.symbol)) in shown:
                    continue
                shown.add(key)
                text = variant_text([*entry.parameters, *entry.closure], variant)
                item = {
                    "kernel": entry.name,
                    "arch": arch,
                    "kind": variant.kind,
                    "layout": variant.layout,
                    "variant": text,
                }
                if key in slow:
                    report["slow"].append({**item, "why": slow[key]})
                elif key in used:
                    report["hits"].append(item)
                else:
                    report["unused"].append({**item, "row_used": rows[variant.symbol] in rows_used})
    report |= _counts(events)
    reached = {event.kernel for event in events if isinstance(event, Chosen | Missed)}
    if any(sweep.is_sample for sweep in sweeps_in(events)):
        definitions = {name.definition for name in map(KernelId, reached)}
        for item in report["unused"]:  # other points may need the row
            item["row_used"] |= item["kernel"].definition in definitions
    report["unreached"] = [
        name
        for name in bundle.kernels
        if name not in reached and bundle.entry(name).shards.keys() & (archs or bundle.archs)
    ]
    return report


def _counts(events: Sequence[Event]) -> dict[str, Any]:
    tallies = [event for event in events if isinstance(event, Tally)]
    counts = sum((Counter(dict(tally.misses)) for tally in tallies), Counter[object]())
    points = {event.miss: event.point for event in events if isinstance(event, Narrowed)}
    misses = {event.key: event for event in events[::-1] if isinstance(event, Missed)}
    seconds, kernel = max((tally.stall for tally in tallies), default=(0.0, ""))
    return {
        "launches": Counts(*map(sum, zip(*(t.launches for t in tallies), strict=True)))._asdict(),
        "longest_stall": {"seconds": seconds, "kernel": kernel} if kernel else None,
        "excluded": sum((Counter(dict(tally.excluded)) for tally in tallies), Counter[str]()),
        "sweeps": [
            {"summary": e.summary, "failure": e.failure, "points": (e.points or Counts())._asdict()}
            for e in sweeps_in(events)
        ],
        "misses": [
            {"kernel": m.kernel, "why": m.why, "count": counts[key] or 1, "point": points.get(key)}
            for key, m in sorted(misses.items(), key=lambda pair: (pair[1].kernel, pair[1].why))
        ],
    }
