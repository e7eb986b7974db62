"""Time by op, in one trace and across products."""

import numpy as np
from matplotlib.axes import Axes

from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, LIGHT_GREY, SERIES_COLOURS, SMALL
from npusim.analysis.plots.window import without_setup
from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.base.units import format_time
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.groups import by_op

_STACKED_OPS = 6


def plot_top_ops(trace: Trace, count: int = 10, ax: Axes | None = None) -> Axes:
    if count < 1:
        raise InputError(f"count={count} shows nothing. Give 1 or more.")
    work, notes = without_setup(trace)
    every = by_op(work.queued)
    ops, total_us = every[:count], sum(group.time_us for group in every)
    times_us, rows = [group.time_us for group in ops], np.arange(len(ops))
    ax = style.axes(ax, max(2.4, 1.3 + 0.3 * len(ops)))
    if len(every) > count and total_us:
        share = sum(times_us) / total_us
        notes.insert(0, f"These {count} of {len(every)} ops take {share:.1%} of the device time.")
    style.set_title(ax, f"Top ops on {style.product_name(trace.product)}", notes)
    if not total_us:
        style.set_time_axis(ax, 0)
        return style.say_empty(ax)
    hosts_us, shift = [0.0], 0.0
    if work.elapsed.limit == "host":
        hosts_us = [group.host_us for group in ops]
        device = ax.barh(rows + (shift := -0.14), times_us, 0.5, color=SERIES_COLOURS[0])
        host = ax.barh(rows + 0.27, hosts_us, 0.24, color=LIGHT_GREY)
        style.set_legend(ax, {"on the device": device, "on the host,\n which is the limit": host})
    else:
        ax.barh(rows, times_us, 0.7, color=SERIES_COLOURS[0])
    names = [f"{style.short(group.name)} ({len(group.calls):,})" for group in ops]
    ends = [f"{format_time(g.time_us)}, {g.time_us / total_us:.0%}, bound: {g.bound}" for g in ops]
    _label_bars(ax, names, times_us, ends, shift)
    ax.set_xlim(right=max(ax.get_xlim()[1], 1.02 * max(hosts_us)))
    ax.set_ylabel("op (calls)")
    return ax


def plot_products(
    trace: Trace, *others: Trace | Product | PathLike, ax: Axes | None = None
) -> Axes:
    """One bar for each trace. A product stands for this trace's calls, run on it."""
    traces = [trace, *(o if isinstance(o, Trace) else trace.on(o) for o in others)]
    has_setup = any(one.select(setup=True).queued for one in traces)
    traces = [one.select(setup=False) for one in traces]
    ax = style.axes(ax, max(2.8, 1.4 + 0.45 * len(traces)))
    notes = ["Bars are device time.", *["Set-up is left out."] * has_setup]
    if any(call.basis == "carried" for one in traces for call in one.calls):
        notes.append("Carried calls, such as your own kernels, keep the time that they had.")
    style.set_title(ax, "Time by product", notes)
    totals_us = [one.elapsed_us for one in traces]
    if not any(totals_us):
        style.set_time_axis(ax, 0)
        return style.say_empty(ax)
    times_us = [{group.name: group.time_us for group in by_op(one.queued)} for one in traces]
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
    marks = ax.vlines(totals_us, rows - 0.4, rows + 0.4, GREY, linewidth=2)
    names = [style.product_name(one.product) for one in traces]
    names = [f"{n} ({row + 1})" if names.count(n) > 1 else n for row, n in enumerate(names)]
    ends = [f"{format_time(total_us)} elapsed" for total_us in totals_us]
    for row in range(1, len(traces)) if totals_us[0] else ():
        ends[row] += f" ({totals_us[row] / totals_us[0]:.0%})"
    _label_bars(ax, names, np.maximum(left_us, totals_us).tolist(), ends)
    style.set_legend(ax, [("elapsed time", marks), *legend])
    return ax


def _label_bars(
    ax: Axes, names: list[str], lengths: list[float], ends: list[str], shift: float = 0.0
) -> None:
    ax.set_yticks(range(len(names)), names, fontsize=SMALL + 1, parse_math=False)
    for row, (length, text) in enumerate(zip(lengths, ends, strict=True)):
        end = length, row + shift
        ax.annotate(text, end, (4, 0), textcoords="offset points", va="center", fontsize=SMALL)
    ax.set(xlim=(0, 1.45 * max(lengths)), ylim=(len(names) - 0.4, -0.6))
    style.set_time_axis(ax, max(lengths))
