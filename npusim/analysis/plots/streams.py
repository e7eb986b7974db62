"""A run by region, host, stream and kernel. A row is filled as high as it is busy."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from npusim.analysis.calls import stream_name
from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, LIGHT_GREY, SERIES_COLOURS, SMALL
from npusim.analysis.plots.window import Bins, Window
from npusim.base.dtypes import Array
from npusim.base.units import format_time
from npusim.trace.elapsed import busy_us
from npusim.trace.groups import grouped, region_spans
from npusim.trace.summaries import stretch, timed_kernels

_BINS, _STREAMS, _LEVELS = 400, 8, 2
_SMOOTHING = np.hanning(11)
# In the height of a stream's row.
_REGION_HEIGHT, _HOST_HEIGHT, _GAP = 0.3, 0.5, 0.1
_OTHERS, _WAITS = "other kernels", "waiting for other ranks"
_WAIT_COLOUR = "#FBD9D3"

_Spans = list[tuple[float, float]]


def plot_streams(window: Window, ax: Axes | None = None) -> Axes:
    window = window.with_host()
    streams = grouped(window.calls, lambda call: stream_name(call.stream))
    shown = sorted(streams[:_STREAMS], key=lambda group: group.calls[0].stream)
    ax = window.time_axes(ax, 2.6 + 0.9 * len(shown), "Timeline", "")
    if not window.launches:
        return ax
    rows = _Rows(ax, window)
    _draw_regions(rows, window)
    legend: dict[str, Artist] = {}
    if queuing := [(c.issued_us, c.issued_us + c.host_us) for c in window.calls if c.host_us]:
        rows.stack("host", _HOST_HEIGHT, [(GREY, queuing)])
        legend["the host queues calls"] = Patch(color=GREY)

    times_us = window.kernel_times_us()
    colours = dict(zip(times_us, SERIES_COLOURS, strict=False))
    for group in shown:
        spans: dict[str, _Spans] = defaultdict(list)
        for call in group.calls:
            for start_us, run in timed_kernels(call):
                name = run.name if run.name in colours else _OTHERS
                spans[name].append((start_us, start_us + run.duration_us * stretch(call)))
            if call.peers_us:
                spans[_WAITS].append((call.start_us - call.peers_us, call.start_us))
        order = colours | {_OTHERS: LIGHT_GREY, _WAITS: _WAIT_COLOUR}
        busy = busy_us(group.calls) / (window.end_us - window.start_us)
        rows.stack(f"{group.name}\n{busy:.0%} busy", 1, [(c, spans[n]) for n, c in order.items()])
    rows.label()

    for name, colour in colours.items():
        legend[f"{style.short(name, 26)}, {format_time(times_us.pop(name))}"] = Patch(color=colour)
    if times_us:
        label = f"{len(times_us)} more, {format_time(sum(times_us.values()))}"
        legend[label] = Patch(color=LIGHT_GREY)
    if any(call.peers_us for call in window.calls):
        legend[_WAITS] = Patch(color=_WAIT_COLOUR)
    style.set_legend(ax, legend)
    notes = ["A row is filled as high as it is busy, so white is idle.", *window.notes]
    if queuing and queuing[-1][1] < window.start_us:
        notes.append("The host ran ahead, and queued all these calls earlier.")
    if len(shown) < len(streams):
        notes.append(f"Showing the busiest {len(shown)} of {len(streams)} streams.")
    style.add_notes(ax, notes)
    return ax


class _Rows:
    """Rows that are added from the top down."""

    def __init__(self, ax: Axes, window: Window) -> None:
        self.ax, self._window, self._bottom = ax, window, 0.0
        self._labels: dict[float, str] = {}

    def add(self, label: str, height: float) -> float:
        """Gives the row's bottom."""
        self._bottom -= height + _GAP
        self._labels[self._bottom + height / 2] = label
        return self._bottom

    def stack(self, label: str, height: float, layers: Iterable[tuple[str, _Spans]]) -> None:
        bottom = self.add(label, height)
        self.ax.axhspan(bottom, bottom + height, fill=False, edgecolor=LIGHT_GREY, linewidth=0.5)
        below: Array = np.full(_BINS, bottom)
        layers = [(colour, spans) for colour, spans in layers if spans]
        # Bins that beat against a model's layers would show a pattern that is not there.
        is_dense = sum(len(spans) for _, spans in layers) > _BINS
        for colour, spans in layers:
            edges_us, shares = self._shares(spans)
            if is_dense:
                padded = np.pad(shares, len(_SMOOTHING) // 2, "symmetric")
                shares = np.convolve(padded, _SMOOTHING / _SMOOTHING.sum(), "valid")
            above = below + height * shares
            self.ax.stairs(above, edges_us, baseline=below, fill=True, color=colour, lw=0)
            below = above

    def _shares(self, spans: _Spans) -> tuple[Array, Array]:
        bins, ones = Bins(self._window, 1, _BINS), np.ones(len(spans), np.intp)
        starts_us, ends_us = np.array(spans).T
        bins.add(np.zeros(1), 0 * ones, starts_us, ends_us, ones)
        return bins.edges_us, bins.means()[0]

    def label(self) -> None:
        self.ax.set_yticks(list(self._labels), list(self._labels.values()), fontsize=SMALL + 1)
        self.ax.tick_params(axis="y", length=0)
        self.ax.spines["left"].set_visible(False)
        self.ax.set_ylim(self._bottom - _GAP / 2, -_GAP / 2)


def _draw_regions(rows: _Rows, window: Window) -> None:
    for level in range(_LEVELS):
        found = (
            (path.rpartition("/")[2], start_us, end_us)
            for path, start_us, end_us in region_spans(window.calls, level + 1)
            if path.count("/") == level
        )
        if boxes := list(found):
            bottom = rows.add("" if level else "region", _REGION_HEIGHT)
            window.draw_boxes(rows.ax, boxes, bottom, bottom + _REGION_HEIGHT)
