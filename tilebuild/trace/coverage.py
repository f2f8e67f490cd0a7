"""Sets what a command launched against what a bundle holds."""

from collections.abc import Sequence
from typing import Any

from tilebuild.bundle import spelling
from tilebuild.bundle.reader import Bundle


def coverage(bundle: Bundle, events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Unused variants are counted for the archs that ran, since no command uses the others."""
    hits = [event for event in events if event.get("package") == bundle.package]
    used = {(hit["arch"], hit["symbol"]) for hit in hits}
    slow = {(hit["arch"], hit["symbol"]): hit["slow"] for hit in hits if hit["slow"]}
    archs = [arch for arch in bundle.archs if any(event["arch"] == arch for event in events)]
    report: dict[str, Any] = {"package": bundle.package, "archs": archs}
    report |= {"hits": [], "slow": [], "unused": []}
    for entry in map(bundle.entry, bundle.kernels):
        for arch in archs or bundle.archs:
            variants = sorted(bundle.variants(entry, arch), key=lambda v: (v.order, v.rank))
            rows_used = {v.order for v in variants if (arch, v.symbol) in used}
            for variant in variants:
                key = arch, variant.symbol
                text = spelling.variant_text(entry.parameters, variant)
                item = {
                    "kernel": entry.name,
                    "arch": arch,
                    "layout": variant.layout,
                    "variant": text,
                }
                if key in slow:
                    report["slow"].append({**item, "why": slow[key]})
                elif key in used:
                    report["hits"].append(item)
                else:
                    report["unused"].append({**item, "row_used": variant.order in rows_used})
    misses = {(event["kernel"], event["miss"]) for event in events if "miss" in event}
    report["misses"] = [{"kernel": kernel, "why": why} for kernel, why in sorted(misses)]
    return report
