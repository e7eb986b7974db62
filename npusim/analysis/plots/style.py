"""What all plots share: colours, titles and legends. Users' text is never read as mathtext."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from npusim.base.units import format_time, time_unit
from npusim.product import Product

# Okabe and Ito's palette for colour-blind readers, in the order in which data flows.
PIPE_COLOURS = {
    "S": "#000000",
    "MTE2": "#0072B2",
    "MTE1": "#56B4E9",
    "M": "#D55E00",
    "FIX": "#CC79A7",
    "V": "#009E73",
    "MTE3": "#E69F00",
}
# Paul Tol's muted palette, for whatever is not a pipe.
SERIES_COLOURS = ("#332288", "#DDCC77", "#882255", "#44AA99", "#999933", "#CC6677", "#117733")
GREY, LIGHT_GREY = "#555555", "#CCCCCC"
SMALL = 8


def axes(ax: Axes | None, height_in: float = 4.0) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(9, height_in), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def size_pt(ax: Axes) -> tuple[float, float]:
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def short(text: object, length: int = 36) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def product_name(product: Product) -> str:
    return short(product, 44)


class _TicksFrom(MaxNLocator):
    def __init__(self, origin: float) -> None:
        super().__init__(7, steps=[1, 2, 5, 10])
        self._origin = origin

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        ticks = super().tick_values(vmin - self._origin, vmax - self._origin)
        return [tick + self._origin for tick in ticks]


def set_time_axis(ax: Axes, span_us: float, start_us: float = 0.0) -> None:
    """The data stay in microseconds. Labels suit the span, and count from a late start."""
    (unit, unit_us), origin_us = time_unit(span_us), start_us * (start_us > span_us)
    ax.set_xlabel(f"time ({unit})" + f" from {format_time(origin_us)}" * bool(origin_us))
    ax.xaxis.set_major_locator(_TicksFrom(origin_us))
    ax.xaxis.set_major_formatter(lambda us, _: f"{round(us - origin_us, 4) / unit_us + 0:,g}")


def set_title(ax: Axes, title: str, notes: Iterable[str] = ()) -> None:
    """A title, and below it what the reader must know to trust the picture."""
    lines = textwrap.wrap(" ".join(notes), max(30, int(size_pt(ax)[0] / 5)))
    ax.set_title(title, loc="left", fontsize=11, pad=8 + 10 * len(lines), parse_math=False)
    if lines:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        font: dict[str, Any] = {"fontsize": SMALL, "color": GREY, "parse_math": False}
        ax.annotate("\n".join(lines), (0, 1), (0, 4), va="bottom", **place, **font)


def add_notes(ax: Axes, notes: Iterable[str]) -> None:
    set_title(ax, ax.get_title("left"), notes)


def set_legend(ax: Axes, entries: Iterable[tuple[str, Any]] | Mapping[str, Any]) -> None:
    """Beside the axes, where it hides nothing."""
    pairs = list(entries.items() if isinstance(entries, Mapping) else entries)
    if not pairs:
        return
    # Older releases of matplotlib drop a label that starts with an underscore.
    labels, handles = [f" {label}" for label, _ in pairs], [handle for _, handle in pairs]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    legend = ax.legend(handles, labels, frameon=False, fontsize=SMALL, **place)
    for text in legend.get_texts():
        text.set_parse_math(False)


def say_empty(ax: Axes, text: str = "Nothing ran on the device") -> Axes:
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
