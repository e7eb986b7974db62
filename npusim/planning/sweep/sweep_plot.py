"""A sweep as a picture."""

import math
from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from npusim.analysis.plots import style
from npusim.base import units
from npusim.base.errors import InputError
from npusim.planning.sweep.subjects import FIRST_COLUMNS

_DIMENSIONS = (
    *(units.BYTES, units.BYTES_PER_S, units.BYTES_PER_CYCLE),
    *(units.MICROSECONDS, units.MEGAHERTZ),
)
_MARKERS, _DASHES = "osD^v", ("-", "--", ":", "-.")
_MOST_LINES, _MOST_TICKS = 20, 10


_LABELS = {
    "total_us": "total time (µs)",
    "cards": "cards",
    "tpot_ms": "time per output token (ms)",
}


def varied_keys(rows: pd.DataFrame) -> list[str]:
    names = list(rows.columns)
    return names[1 : min(names.index(name) for name in FIRST_COLUMNS if name in names)]


def _drawn(rows: pd.DataFrame) -> str:
    """For a model it is the cards, unless the layout is fixed."""
    if "total_us" in rows:
        return "total_us"
    is_given = "cards" in varied_keys(rows) or rows["limited_by"].str.endswith(" time").any()
    return "tpot_ms" if is_given else "cards"


def plot_sweep(rows: pd.DataFrame, title: str = "Sweep", ax: Axes | None = None) -> Axes:
    """Time or cards against the key with the most values, with a line for each other setting."""
    ax = style.axes(ax, 4.5)
    keys, drawn = varied_keys(rows), _drawn(rows)
    notes = []
    if failed := int(rows[drawn].isna().sum()):
        notes.append(f"{failed} of {len(rows)} points failed, and are not drawn.")
    if "carried_share" in rows and (carried := rows["carried_share"].max()) > 0:
        notes.append(f"Up to {carried:.0%} of a time is carried, and is the same at every point.")
    if failed == len(rows):
        style.say_empty(ax, "Every point failed")
    elif any(rows[key].nunique() > 1 for key in keys):
        notes += _draw_lines(ax, rows, keys, drawn)
    else:
        ax.bar(range(len(rows)), rows[drawn], 0.6, color=style.SERIES_COLOURS[0])
        _label_ticks(ax, list(enumerate(rows["product"])))
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    ax.set_ylabel(_LABELS[drawn])
    if drawn == "cards":
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    style.set_title(ax, style.short(title, 70), notes)
    return ax


def _draw_lines(ax: Axes, rows: pd.DataFrame, keys: list[str], drawn: str) -> list[str]:
    across = max(keys, key=lambda key: rows[key].nunique())
    others = [key for key in keys if key != across]
    places = _places(list(dict.fromkeys(rows[across])))
    # Two products may share a name. Each has its own run of rows, so the count tells them apart.
    repeat = rows.groupby(["product", *keys], dropna=False).cumcount().rename("repeat")
    groups = list(rows.groupby([repeat, "product", *others], sort=False, dropna=False))
    groups = [(key, group) for key, group in groups if group[drawn].notna().any()]
    legend, colours = [], style.SERIES_COLOURS
    for index, ((_, product, *values), group) in enumerate(groups[:_MOST_LINES]):
        pairs = zip(group[across].map(places), group[drawn], strict=True)
        (line,) = ax.plot(
            *zip(*sorted(pairs), strict=True),
            color=colours[index % len(colours)],
            marker=_MARKERS[index % len(_MARKERS)],
            linestyle=_DASHES[index // len(colours)],
        )
        settings = (f"{key}={value}" for key, value in zip(others, values, strict=True))
        legend.append((style.short(", ".join([str(product), *settings]), 64), line))
    low, high = min(places.values()), max(places.values())
    if low > 0 and high >= 8 * low:
        ax.set_xscale("log")
        ax.minorticks_off()
    ticks = sorted(((place, value) for value, place in places.items()), key=lambda tick: tick[0])
    _label_ticks(ax, ticks[:: math.ceil(len(ticks) / _MOST_TICKS)])
    ax.set_xlabel(across, parse_math=False)
    ax.grid(axis="y", color=style.LIGHT_GREY, linewidth=0.5)
    style.set_legend(ax, legend)
    is_cut = len(groups) > _MOST_LINES
    return [f"Only the first {_MOST_LINES} of {len(groups)} lines are drawn."] if is_cut else []


def _places(values: list[Any]) -> dict[Any, float]:
    """To scale where all are quantities of one kind, and else in the order given."""
    if all(type(value) in (int, float) and math.isfinite(value) for value in values):
        return {value: value for value in values}
    for dimension in _DIMENSIONS:
        with suppress(InputError):
            return {value: dimension.parse(value) for value in values}
    return {value: index for index, value in enumerate(values)}


def _label_ticks(ax: Axes, ticks: list[tuple[float, Any]]) -> None:
    labels = [style.short(label, 16) for _, label in ticks]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(ticks) > 5 else {}
    ax.set_xticks([place for place, _ in ticks], labels, parse_math=False, **slant)
