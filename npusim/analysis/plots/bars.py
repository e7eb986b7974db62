"""Time by op, in one trace and across products."""

import numpy as np
from matplotlib.axes import Axes

from npusim.analysis.plots import style
from npusim.analysis.plots.style import LIGHT_GREY, SERIES_COLOURS, SMALL
from npusim.analysis.tables import time_by_op
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.product import Product
from npusim.trace import Trace

_STACKED_OPS = 6


def plot_top_ops(trace: Trace, count: int = 10, ax: Axes | None = None) -> Axes:
    if count < 1:
        raise InputError(f"count={count} shows nothing. Give 1 or more.")
    every = time_by_op(trace)
    ops = every.head(count)
    ax = style.axes(ax, max(2.4, 1.3 + 0.3 * len(ops)))
    ax.set_xlabel("time (µs)")
    notes = []
    if len(every) > count:
        share = ops["share"].sum()
        notes.append(f"These {count} of {len(every)} ops take {share:.1%} of the time.")
    style.set_title(ax, f"Top ops on {style.short(trace.product.name)}", notes)
    if not trace.total_us:
        return style.say_empty(ax)
    ax.barh(np.arange(len(ops)), ops["time_us"], 0.7, color=SERIES_COLOURS[0])
    names = [f"{style.short(op)} ({calls:,})" for op, calls in ops["calls"].items()]
    ends = [f"{row.share:.1%}, bound: {row.bound}" for _, row in ops.iterrows()]
    _label_bars(ax, names, ops["time_us"].tolist(), ends)
    ax.set_ylabel("op (calls)")
    return ax


def plot_products(
    trace: Trace, *others: Trace | Product | PathLike, ax: Axes | None = None
) -> Axes:
    """One bar for each trace. A product stands for this trace's calls, run on it."""
    traces = [trace, *(o if isinstance(o, Trace) else trace.on(o) for o in others)]
    ax = style.axes(ax, max(2.8, 1.4 + 0.45 * len(traces)))
    ax.set(xlabel="time (µs)", ylabel="product")
    notes = []
    if any(call.basis == "carried" for one in traces for call in one.calls):
        notes.append("Carried calls, such as your own kernels, keep the time that they had.")
    style.set_title(ax, "Time by product", notes)
    totals_us = [one.total_us for one in traces]
    if not any(totals_us):
        return style.say_empty(ax)
    times_us = [time_by_op(one)["time_us"].to_dict() for one in traces]
    ops = list(dict.fromkeys(op for own in times_us for op in own))
    ops.sort(key=lambda op: -sum(own.get(op, 0.0) for own in times_us))
    series = [
        (style.short(op, 30), [op], colour)
        for op, colour in zip(ops[:_STACKED_OPS], SERIES_COLOURS, strict=False)
    ]
    if rest := ops[_STACKED_OPS:]:
        series.append((f"{len(rest)} more", rest, LIGHT_GREY))
    rows, left_us, legend = np.arange(len(traces)), np.zeros(len(traces)), []
    for label, group, colour in series:
        widths_us = np.array([sum(own.get(op, 0.0) for op in group) for own in times_us])
        bars = ax.barh(rows, widths_us, 0.6, left=left_us, color=colour, edgecolor="white", lw=0.5)
        legend.append((label, bars))
        left_us = left_us + widths_us
    names = [style.short(one.product.name) for one in traces]
    names = [f"{n} ({row + 1})" if names.count(n) > 1 else n for row, n in enumerate(names)]
    ends = [f"{total_us:,.1f} µs" for total_us in totals_us]
    for row in range(1, len(traces)) if totals_us[0] else ():
        ends[row] += f" ({totals_us[row] / totals_us[0]:.0%})"
    _label_bars(ax, names, totals_us, ends)
    style.set_legend(ax, legend)
    return ax


def _label_bars(ax: Axes, names: list[str], lengths: list[float], ends: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, fontsize=SMALL + 1, parse_math=False)
    for row, (length, text) in enumerate(zip(lengths, ends, strict=True)):
        end = length, row
        ax.annotate(text, end, (4, 0), textcoords="offset points", va="center", fontsize=SMALL)
    ax.set(xlim=(0, 1.3 * max(lengths)), ylim=(len(names) - 0.4, -0.6))
    ax.ticklabel_format(axis="x", style="plain")
    ax.locator_params(axis="x", nbins=6)
