"""Draws the ratios beside a peer, and the README's chart."""

import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measure import NO_PEER

_NOT_PEERS = (NO_PEER, "torch")
_OURS, _THEIRS = "#2a7f62", "#a0a0a0"
_FIRST = {  # by the start of a result's name
    "liger: the first step": "Liger: a new model's\nfirst training step",
    "TileGym's first calls": "TileGym: the first calls\nof its operators",
    "import to first matmul result, torch": "From the import to\na matmul's result",
}
_FASTER = {
    "GEMM, 4096 cubed": "A GEMM that spills\n(optimize)",
    "attention, 2048 tokens": "Attention that spills\n(optimize)",
    "TileGym's fmha, 2048 tokens": "TileGym's attention\n(optimize)",
    "liger: kernel time over the JIT's, geometric mean": "Liger's kernels,\ngeometric mean (tune)",
}


def plot(out: Path) -> None:
    if not importlib.util.find_spec("matplotlib"):
        print("matplotlib is not installed, so there is no plot")
        return
    reports = {file.stem: json.loads(file.read_text()) for file in sorted(out.glob("*.json"))}
    _ratios(reports, out)
    if {"startup", "faster"} <= reports.keys():
        _headlines(reports, out)


def _headlines(reports: dict[str, Any], out: Path) -> None:
    from matplotlib.figure import Figure

    # Reversed, so that of two results with one name the first counts.
    rows = {row["what"]: row for own in reports.values() for row in reversed(own["results"])}
    figure = Figure((10, 2.7), layout="constrained")
    left, right = figure.subplots(1, 2)
    seconds = {
        title: (row["peer"] * (unit := 0.001 if row["unit"] == "ms" else 1), row["ours"] * unit)
        for start, title in _FIRST.items()
        for what, row in rows.items()
        if what.startswith(start)
    }
    _bars(left, seconds, lambda s: f"{s:.3g} s" if s > 0.5 else f"{1000 * s:.0f} ms")
    # A figure with no peer is a ratio already.
    ratios = {
        title: (1.0, rows[what]["ours" if rows[what]["beside"] == NO_PEER else "ratio"])
        for what, title in _FASTER.items()
        if what in rows
    }
    _bars(right, ratios, lambda ratio: f"{ratio:.2f}")
    card = reports["faster"]["machine"].split(",")[0]
    left.set_title("No wait: the time of a first call", size=10, loc="left")
    right.set_title("Faster kernels: GPU time", size=10, loc="left")
    figure.supxlabel(f"On an {card}. Shorter is better.", size=8)
    figure.savefig(out / "headlines.png", dpi=100)


def _bars(axes: Any, pairs: dict[str, tuple[float, float]], text: Callable[[float], str]) -> None:
    sides = ("JIT", _THEIRS, -0.2), ("pack", _OURS, 0.2)
    for values, (name, color, shift) in zip(zip(*pairs.values(), strict=True), sides, strict=True):
        shares = [value / jits for value, (jits, _) in zip(values, pairs.values(), strict=True)]
        bars = axes.barh([place + shift for place in range(len(pairs))], shares, 0.38, color=color)
        axes.bar_label(bars, [f"{name}: {text(value)}" for value in values], padding=3, size=9)
    axes.set_yticks(range(len(pairs)), [*pairs], size=9)
    axes.set(xticks=[], xmargin=0.3, ylim=(len(pairs) - 0.4, -0.6))
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _ratios(reports: dict[str, Any], out: Path) -> None:
    from matplotlib.figure import Figure

    groups = {
        f"{section}: {report['machine']}": rows
        for section, report in reports.items()
        if (
            rows := [
                r for r in report["results"] if r["beside"] not in _NOT_PEERS and r["ratio"] > 0
            ]
        )
    }
    if not groups:
        return
    heights = [len(rows) + 1.5 for rows in groups.values()]
    figure = Figure((10, 0.19 * sum(heights) + 1), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        for place, row in enumerate(rows):
            axes.barh(place, row["ratio"] - 1, left=1, color=_OURS, height=0.6)
            axes.plot(row["quartiles"], [place] * 2, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [f"{r['what']} / {r['beside']}" for r in rows], size=7)
        axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        axes.axvline(1, color="grey", linewidth=0.6)
        axes.set_title(title, size=8, loc="left")
    panels[-1].set_xlabel("tilebuild / peer; lower is better. Black: quartiles.", size=8)
    figure.savefig(out / "benchmarks.png", dpi=110)
    print(f"\nresults and plot: {out}")
