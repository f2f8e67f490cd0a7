"""Draws the ratios beside a peer."""

import json
from pathlib import Path

_NOT_PEERS = ("the limit", "torch")


def plot(out: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("matplotlib is not installed, so there is no plot")
        return
    reports = {file.stem: json.loads(file.read_text()) for file in sorted(out.glob("*.json"))}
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
            axes.barh(place, row["ratio"] - 1, left=1, color="#2a7f62", height=0.6)
            axes.plot(row["quartiles"], [place] * 2, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), [f"{r['what']} / {r['beside']}" for r in rows], size=7)
        axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        axes.axvline(1, color="grey", linewidth=0.6)
        axes.set_title(title, size=8, loc="left")
    panels[-1].set_xlabel("tilebuild / peer; lower is better. Black: quartiles.", size=8)
    figure.savefig(out / "benchmarks.png", dpi=110)
    print(f"\nresults and plot: {out}")
