"""Draws the ratios beside a peer, and the README's chart."""

import importlib.util
import json
from pathlib import Path
from typing import Any

_NOT_PEERS = ("the limit", "torch")
_OURS, _THEIRS = "#2a7f62", "#a0a0a0"
_TITLES = {
    "liger": "Liger: five operators,\na new model",
    "rows": "Liger: softmax, sparsemax\nand group norm",
    "gemm": "FlashInfer: a GEMM\nwith its search",
    "gemma": "TileGym: Gemma 3\nthrough generate()",
}


def plot(out: Path) -> None:
    if not importlib.util.find_spec("matplotlib"):
        print("matplotlib is not installed, so there is no plot")
        return
    reports = {file.stem: json.loads(file.read_text()) for file in sorted(out.glob("*.json"))}
    _ratios(reports, out)
    if "library" in reports:
        _first_steps(reports["library"], out)


def _first_steps(report: dict[str, Any], out: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in report["results"] if "first step" in row["what"]]
    figure = Figure((8, 0.55 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    for key, name, color, shift in ("peer", "JIT", _THEIRS, -0.2), ("ours", "pack", _OURS, 0.2):
        seconds = [row[key] for row in rows]
        places = [place + shift for place in range(len(rows))]
        labels = [f"{name}: {s:.1f} s" if s > 1 else f"{name}: {1000 * s:.0f} ms" for s in seconds]
        axes.bar_label(axes.barh(places, seconds, 0.38, color=color), labels, padding=3, size=9)
    axes.set_yticks(range(len(rows)), [_TITLES[row["what"].split(":")[0]] for row in rows], size=9)
    axes.set(xticks=[], xmargin=0.15, ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    card = report["machine"].split(",")[0]
    axes.set_title(f"The first step at a new size, median, on an {card}", size=10, loc="left")
    figure.savefig(out / "first-step.png", dpi=100)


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
