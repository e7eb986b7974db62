"""Each kernel against the product's ceilings."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, LIGHT_GREY, PIPE_COLOURS, SERIES_COLOURS
from npusim.analysis.plots.window import without_setup
from npusim.product import Product
from npusim.trace import Trace
from npusim.trace.records import KernelRun

_MARKERS = "osD^vP"


def plot_roofline(trace: Trace, ax: Axes | None = None) -> Axes:
    ax, product = style.axes(ax, 4.8), trace.product
    trace, notes = without_setup(trace)
    runs_us: dict[tuple[str, KernelRun], float] = defaultdict(float)
    points: dict[str, dict[KernelRun, tuple[float, float]]] = defaultdict(dict)
    times_us: dict[str, float] = defaultdict(float)
    left_out_us = 0.0
    total_us = sum(call.duration_us for call in trace.queued)
    for call in trace.queued:
        for run in call.kernels:
            work = run.cube_flops or run.vector_operations
            if work and (moved_bytes := run.read_bytes + run.written_bytes):
                points[call.op][run] = work / moved_bytes, work / run.duration_us / 1e6
                times_us[call.op] += run.duration_us
                runs_us[call.op, run] += run.duration_us
            else:
                left_out_us += run.duration_us
    every = np.array([point for own in points.values() for point in own.values()]).reshape(-1, 2)
    legend = _draw_ceilings(ax, product, every)

    ranked = sorted(points, key=lambda op: -times_us[op])
    series = [
        (style.short(op, 30), [op], marker, colour)
        for op, marker, colour in zip(ranked, _MARKERS, SERIES_COLOURS, strict=False)
    ]
    if rest := ranked[len(series) :]:
        series.append((f"{len(rest)} more", rest, "o", LIGHT_GREY))
    for label, ops, marker, colour in series:
        x, y = zip(*(point for op in ops for point in points[op].values()), strict=True)
        shares = np.array([runs_us[op, run] for op in ops for run in points[op]]) / total_us
        look: dict[str, Any] = {"color": colour, "marker": marker}
        areas = 20 + 2000 * np.minimum(shares, 0.15)
        ax.scatter(x, y, areas, edgecolor="white", lw=0.5, zorder=2 if ops is rest else 3, **look)
        legend.append((f"{label}, {shares.sum():.0%}", Line2D([], [], linestyle="", **look)))
    style.set_legend(ax, legend)
    notes.insert(0, "A point is a kernel, and grows with its share of the time.")
    notes.append("One that L2 serves may lie above the HBM line.")
    if left_out_us:
        share = f"{left_out_us / total_us:.1%} of the time"
        notes.append(f"Kernels with no arithmetic or no traffic ({share}) are left out.")
    title = f"Roofline of {style.product_name(product)}"
    style.set_title(ax, title, notes if trace.queued else ["Nothing ran on the device."])
    return ax


def _draw_ceilings(ax: Axes, product: Product, points: np.ndarray) -> list[tuple[str, Any]]:
    peaks = [("cube float16", product.peak_flops_per_s() / 1e12, "M", "-")]
    if points[:, 1].max(initial=0) > peaks[0][1]:
        peaks.insert(0, ("cube int8", product.peak_flops_per_s("int8") / 1e12, "M", "--"))
    peaks.append(("vector float16", _vector_peak_per_s(product) / 1e12, "V", "-"))
    l2, hbm = product.l2.bandwidth_bytes_per_s / 1e12, product.hbm.bandwidth_bytes_per_s / 1e12
    top = max(peak for _, peak, _, _ in peaks)
    left = points[:, 0].min(initial=0.2) / 2
    right = points[:, 0].max(initial=2 * top / hbm) * 2
    legend = []
    for name, peak, pipe, line in peaks:
        drawn = ax.plot([peak / max(l2, hbm), right], [peak, peak], line, color=PIPE_COLOURS[pipe])
        legend.append((f"{name}, {peak:,.1f} TOPS", drawn[0]))
    for name, rate, line in (("L2", l2, ":"), ("HBM", hbm, "-")):
        drawn = ax.plot([left, top / rate], [left * rate, top], line, color=GREY)
        legend.append((f"{name}, {rate * 1e3:,.0f} GB/s", drawn[0]))
    ax.set(xscale="log", yscale="log", xlim=(left, right))
    ax.set_ylim(points[:, 1].min(initial=left * hbm) / 2, points[:, 1].max(initial=top) * 2)
    ax.set_xlabel("intensity (operations per byte that the cores load or store)")
    ax.set_ylabel("throughput (TOPS, 10¹² operations/s)")
    ax.grid(color="#EEEEEE")
    return legend


def _vector_peak_per_s(product: Product) -> float:
    """Of float16 additions on all the vector cores."""
    vector = product.vector
    costs = vector.instructions.get("add", {})
    cycles = costs.get("float16") or costs.get("default", 1.0)
    per_cycle = vector.cores * vector.width_bytes / 2 * vector.issue_width / cycles
    return per_cycle * product.clock_mhz * 1e6
