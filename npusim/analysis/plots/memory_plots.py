"""HBM traffic and on-chip buffers over time."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from npusim.analysis.cores import skipped_spans
from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, SERIES_COLOURS
from npusim.analysis.plots.window import Bins, Window
from npusim.base.dtypes import Array
from npusim.base.tensor import Space
from npusim.base.units import format_bytes, format_time
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.records import KernelRun

_RATE_BINS, _BUFFER_BINS, _KERNELS = 200, 1000, 8
# Each line is thinner than the one beneath it, so that equal shares all show. UB is filled.
_LINE_WIDTHS = {Space.UB: 0, Space.L1: 8, Space.L0A: 5.5, Space.L0B: 3, Space.L0C: 1}


def plot_bandwidth(trace: Trace, call: int | str | None = None, ax: Axes | None = None) -> Axes:
    window = Window.of(trace, call)
    ax = window.time_axes(ax, 3.4, "HBM bandwidth", "HBM traffic (GB/s)")
    if not window.launches:
        return ax
    bins, notes = Bins(window, 2, _RATE_BINS), set()
    for run, origins_us in window.launches.items():
        done = run.instructions[run.instructions["end_us"] > run.instructions["start_us"]]
        starts_us, ends_us = done["start_us"], done["end_us"]
        if skips := _has_skips(run):
            notes.add("A sample: a kernel whose steady iterations were skipped shows its mean.")
        for row, field in enumerate(("hbm_read_bytes", "hbm_written_bytes")):
            if len(done) and not skips:
                rates = done[field] * done["weight"] / (ends_us - starts_us)
                bins.add(origins_us, np.full(len(done), row), starts_us, ends_us, rates)
            elif run.duration_us > run.launch_us:
                rate = getattr(run, field) / (run.duration_us - run.launch_us)
                bins.add_span(origins_us, row, run.launch_us, run.duration_us, rate)
    read, written = bins.means() / 1e3
    total, peak = read + written, trace.product.hbm.bandwidth_bytes_per_s / 1e9
    edges_us = bins.edges_us
    legend = {
        f"peak, {peak:,.0f} GB/s": ax.axhline(peak, color=GREY, linestyle="--", linewidth=1),
        "written": ax.stairs(total, edges_us, baseline=read, fill=True, color=SERIES_COLOURS[1]),
        "read": ax.stairs(read, edges_us, fill=True, color=SERIES_COLOURS[0]),
    }
    ax.set_ylim(0, 1.08 * max(peak, total.max()))
    style.set_legend(ax, legend)
    style.add_notes(ax, ["What L2 serves is not counted.", *notes, *window.notes])
    return ax


def plot_buffer_use(trace: Trace, call: int | str | None = None, ax: Axes | None = None) -> Axes:
    window = Window.of(trace, call)
    if window.is_long and any(run.buffer_bytes for run in window.launches):
        return _plot_buffers_by_kernel(window, trace.product, ax)
    ax = window.time_axes(ax, 3.4, "Buffer use", "use of a core's buffer (%)")
    if not window.launches:
        return ax
    legend: dict[str, Artist] = {}
    highest = 100.0
    for (space, width), colour in zip(_LINE_WIDTHS.items(), SERIES_COLOURS, strict=False):
        held = {run: size for run in window.launches if (size := run.buffer_bytes.get(space))}
        if not held and space is not Space.UB:
            continue
        capacity_bytes = trace.product.capacity_bytes(space)
        spans = [
            (origin_us + run.launch_us, origin_us + run.duration_us, 100 * size / capacity_bytes)
            for run, size in held.items()
            for origin_us in window.launches[run]
        ]
        starts_us, ends_us, percents = np.array(spans).reshape(-1, 3).T
        highest, holds = percents.max(initial=highest), format_bytes(capacity_bytes)
        if space is Space.UB:
            edges_us = np.linspace(window.start_us, window.end_us, _BUFFER_BINS + 1)
            peaks = _peaks(edges_us, starts_us, ends_us, percents)
            area = ax.stairs(peaks, edges_us, fill=True, color=colour, alpha=0.35)
            legend[f"unified, {holds}"] = area
        else:
            lines = ax.hlines(percents, starts_us, ends_us, colour, linewidth=width)
            legend[f"{space.upper()}, {holds}"] = lines
    ax.set_ylim(0, 1.05 * highest)
    style.set_legend(ax, legend)
    style.add_notes(
        ax, ["A kernel is drawn at the most that it holds, for its whole run.", *window.notes]
    )
    return ax


def _plot_buffers_by_kernel(window: Window, product: Product, ax: Axes | None) -> Axes:
    """Over time, a long run's kernels would be too narrow to see."""
    runs = [run for run in window.launches if run.buffer_bytes]
    times_us = window.kernel_times_us()
    names = [name for name in times_us if any(run.name == name for run in runs)][:_KERNELS]
    ax = style.axes(ax, 1.6 + 0.35 * len(names))
    legend: dict[str, Artist] = {}
    held = np.array(
        [
            [max(r.buffer_bytes.get(space, 0) for r in runs if r.name == name) for name in names]
            for space in _LINE_WIDTHS
        ]
    )
    # A kernel's bars lie side by side, about the middle of its row.
    places = np.arange(len(names)) + 0.18 * ((held > 0).cumsum(0) - ((held > 0).sum(0) + 1) / 2)
    for space, colour, sizes, rows in zip(_LINE_WIDTHS, SERIES_COLOURS, held, places, strict=False):
        if sizes.any():
            holds = product.capacity_bytes(space)
            bars = ax.barh(rows, 100 * sizes / holds, 0.18, color=colour)
            name = "unified" if space is Space.UB else space.upper()
            legend[f"{name}, {format_bytes(holds)}"] = bars[0]
    labels = [f"{style.short(name, 26)}, {format_time(times_us[name])}" for name in names]
    ax.set_yticks(range(len(names)), labels, fontsize=style.SMALL + 1, parse_math=False)
    ax.set(xlabel="use of a core's buffer (%)", xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
    style.set_legend(ax, legend)
    notes = ["The most that each of the costliest kernels holds.", *window.notes]
    style.set_title(ax, f"Buffer use of {window.name}", notes)
    return ax


def _peaks(edges_us: Array, starts_us: Array, ends_us: Array, heights: Array) -> Array:
    """The highest span that touches each bin. A mean would leave a step at a span's edge."""
    peaks = np.zeros(len(edges_us) - 1)
    firsts, lasts = edges_us.searchsorted(starts_us, "right") - 1, edges_us.searchsorted(ends_us)
    for first, last, height in set(zip(firsts, lasts, heights, strict=True)):
        peaks[first:last] = np.maximum(peaks[first:last], height)
    return peaks


def _has_skips(run: KernelRun) -> bool:
    done = run.instructions
    tracks = range(len(run.tracks)) if run.sampled else ()
    return any(len(skipped_spans(done[done["track"] == track])[0]) for track in tracks)
