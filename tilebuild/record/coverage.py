"""Sets what a command launched against what a bundle holds."""

from collections.abc import Sequence
from typing import Any

from tilebuild.bundle.reader import Bundle
from tilebuild.record.events import Event
from tilebuild.runtime.outcomes import Chosen, Missed
from tilebuild.spec.writer import variant_text


def coverage(bundle: Bundle, events: Sequence[Event]) -> dict[str, Any]:
    """Unused variants are counted for the archs that ran, since no command uses the others."""
    hits = [e for e in events if isinstance(e, Chosen) and e.package == bundle.package]
    used = {(hit.arch, hit.symbol) for hit in hits}
    slow = {(hit.arch, hit.symbol): hit.slow for hit in hits if hit.slow}
    ran = {event.arch for event in events if isinstance(event, Chosen | Missed)}
    archs = [arch for arch in bundle.archs if arch in ran]
    report: dict[str, Any] = {"package": bundle.package, "archs": archs}
    report |= {"hits": [], "slow": [], "unused": []}
    for entry in map(bundle.entry, bundle.kernels):
        for arch in archs or bundle.archs:
            variants = sorted(bundle.variants(entry, arch), key=lambda v: (v.order, v.priority))
            rows_used = {v.order for v in variants if (arch, v.symbol) in used}
            for variant in variants:
                key = arch, variant.symbol
                text = variant_text(entry.parameters, variant)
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
                    report["unused"].append({**item, "row_used": variant.order in rows_used})
    misses = {(event.kernel, event.why) for event in events if isinstance(event, Missed)}
    report["misses"] = [{"kernel": kernel, "why": why} for kernel, why in sorted(misses)]
    reached = {event.kernel for event in events if isinstance(event, Chosen | Missed)}
    report["unreached"] = [
        name
        for name in bundle.kernels
        if name not in reached and bundle.entry(name).shards.keys() & (archs or bundle.archs)
    ]
    return report
