"""Usage: plots.py RESULTS.json DOCS. Draws SVG files in DOCS/img, and prints the Markdown that shows them."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import results
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from results import Entry, Results
from tables import BYTES, CPU, PLAYERS, TITLES

COLOURS = {"throng": "#0b6fb8", "floor": "#c9ced4"}
PEER_COLOUR = "#7d8791"
WIDTH_INCHES = 10


def name(entry: Entry) -> str:
    exact = ", exact" * entry.load.is_exact
    return f"{entry.label}{exact}" if entry.is_search else f"{entry.label}{exact}, {entry.players:,} players"


def bars(axes: Axes, entries: list[Entry], key: str, title: str) -> None:
    figures = [entry.median(key) or 0 for entry in entries]
    colours = [COLOURS.get(entry.contender, PEER_COLOUR) for entry in entries]
    drawn = axes.barh(range(len(entries)), figures, color=colours, tick_label=list(map(name, entries)))
    axes.bar_label(drawn, [f"{figure:,.0f}" if figure else "not held" for figure in figures], padding=3)
    axes.set(xticks=[], xlim=(0, max(*figures, 1) * 1.18), ylim=(len(entries) - 0.5, -0.5))
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines["bottom"].set_visible(False)


def cost(saved: Results) -> Figure | None:
    exact = [entry for entry in saved.get("exact", []) if entry.contender == "throng" or "crowd" not in saved]
    crowd = sorted([*saved.get("crowd", []), *exact], key=lambda entry: entry.contender != "throng")
    if not (groups := [group for group in [crowd, saved.get("battle")] if group]):
        return None
    sizes = list(map(len, groups))
    size = (WIDTH_INCHES, 0.32 * sum(sizes) + 0.5 * len(sizes))
    figure, panels = plt.subplots(len(groups), 2, figsize=size, height_ratios=sizes, sharey="row", squeeze=False)
    for entries, pair in zip(groups, panels):
        for axes, key in zip(pair, [CPU, BYTES]):
            bars(axes, entries, key, f"{entries[0].load.workload}: {TITLES[key]}")
    return figure


def capacity(saved: Results) -> Figure | None:
    if not (entries := saved.get("held-crowd")):
        return None
    figure, axes = plt.subplots(figsize=(WIDTH_INCHES, 0.32 * len(entries) + 0.5))
    bars(axes, entries, PLAYERS, f"crowd: {TITLES[PLAYERS]}")
    return figure


def scaling(saved: Results) -> Figure | None:
    rows = [[entry for entry in saved.get(row, []) if entry.median(CPU)] for row in ["scaling", "scaling-lossy"]]
    if not any(rows):
        return None
    figure, axes = plt.subplots(figsize=(WIDTH_INCHES * 0.7, 3))
    for entries, colour in zip(rows, [COLOURS["throng"], "#d9730d"]):
        if entries:
            counts, runs = [entry.players for entry in entries], [entry.figures(CPU) for entry in entries]
            axes.plot(counts, [entry.median(CPU) for entry in entries], "o-", color=colour, label=str(entries[0].load))
            axes.fill_between(counts, list(map(min, runs)), list(map(max, runs)), color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="Players", xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.1))
    axes.set_title(f"Throng: {TITLES[CPU]}, with the range of the runs", loc="left", fontsize=11)
    axes.legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    saved, docs = results.read(Path(sys.argv[1])), Path(sys.argv[2])
    # Text stays text, and the same results give the same files.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "figure.constrained_layout.use": True})
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    (docs / "img").mkdir(exist_ok=True)
    captions = {cost: "CPU and bytes for each player", capacity: TITLES[PLAYERS], scaling: "CPU as the crowd grows"}
    for plot, caption in captions.items():
        if figure := plot(saved):
            path = f"img/peers-{plot.__name__}.svg"
            figure.savefig(docs / path, metadata={"Date": None, "Creator": None})
            print(f"\n![{caption}]({path})")


if __name__ == "__main__":
    main()
