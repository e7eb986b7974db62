"""Throughput against latency, for each plan."""

import math
import textwrap
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from npusim.analysis.figures import NotebookFigure
from npusim.analysis.plots.style import GREY, SERIES_COLOURS
from npusim.base.units import format_count
from npusim.planning.serving.load import Targets
from npusim.planning.serving.plans import Point

_LABELS = {
    "ttft_ms": "time to first token (ms)",
    "tpot_ms": "time per output token, after the first (ms)",
}


def plot_throughput(
    title: str, curves: list[tuple[dict[str, Any], list[Point]]], targets: Targets, percentile: str
) -> Figure:
    """Each curve comes after its plan's entry. `percentile` goes before the axes' labels."""
    figure = NotebookFigure(figsize=(10, 4.6), layout="constrained")
    figure.suptitle(textwrap.fill(title, 110), fontsize=11, parse_math=False)
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (key, label) in zip(axes, _LABELS.items(), strict=True):
        for (entry, points), colour in zip(curves, cycle(SERIES_COLOURS)):
            cards = entry["cards"]
            name = f"{entry['product']}: {format_count(cards, 'card')}, tp {entry['tp']}"
            times_ms = [getattr(point.latency, key) for point in points]
            rates = [point.tokens_per_s / cards for point in points]
            ax.plot(times_ms, rates, ".-", color=colour, label=name.replace("$", r"\$"))
            ax.plot(entry[key], entry["tokens_per_s"] / cards, "*", color=colour, markersize=14)
        ax.plot([], [], "*", color=GREY, markersize=11, label="the plan")
        if math.isfinite(target_ms := getattr(targets, key)):
            ax.axvline(target_ms, color=GREY, linestyle="--", label="target")
        if 0 < 20 * ax.dataLim.x0 < ax.dataLim.x1:
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        ax.set_xlabel(percentile + label)
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("output tokens a second, per card")
    axes[0].set_ylim(bottom=0)
    legend = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    return figure
