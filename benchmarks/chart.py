"""The chart of docs/performance.md: for each figure, a bar a server at its median, with a line over its runs."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

_COLOURS = ("#9aa3ad", "#1f6feb")


def draw(runs: dict[str, dict[str, list[float]]], path: Path) -> None:
    chart = Figure(figsize=(7.5, 1.05 * len(runs)), layout="constrained")
    panels = chart.subplots(len(runs), squeeze=False)[:, 0]
    for panel, (figure, by_server) in zip(panels, runs.items(), strict=True):
        for (server, values), colour in zip(by_server.items(), _COLOURS, strict=True):
            median = statistics.median(values)
            panel.barh(server, median, color=colour)
            panel.plot([min(values), max(values)], [server, server], color="black", linewidth=1)
            label = f"{median:,.0f}" if median >= 100 else f"{median:#.3g}"
            panel.annotate(label, (max(values), server), (5, 0), textcoords="offset points", va="center")
        panel.set_title(figure, loc="left", fontsize=10, fontweight="bold")
        panel.set_xticks([])
        panel.invert_yaxis()
        panel.margins(x=0.1)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    chart.savefig(path, dpi=130)
