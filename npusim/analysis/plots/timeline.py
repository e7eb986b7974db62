"""Each core's pipes over time, drawn as one image however many instructions there are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, LIGHT_GREY, PIPE_COLOURS, SMALL
from npusim.analysis.plots.window import Bins, Window, skipped_spans
from npusim.analysis.tables import core_kind
from npusim.base.errors import InputError
from npusim.trace import Trace

Cores = int | str | Sequence[str] | None
Track = tuple[str, str]

_BINS, _CORES_OF_A_KIND = 1400, 2
_JOBS = {
    **{"S": "scalar", "MTE2": "load", "MTE1": "L1 to L0", "M": "cube"},
    **{"FIX": "cube store", "V": "vector", "MTE3": "store"},
}
# The rows above the pipes. The first holds only the calls' names.
_HEAD = ("call", "launch", "host link")


def plot_timeline(
    trace: Trace, call: int | str | None = None, cores: Cores = None, ax: Axes | None = None
) -> Axes:
    window = Window.of(trace, call)
    used = {
        run.tracks[track]
        for run in window.launches
        for track in np.flatnonzero(np.bincount(run.instructions["track"]))
    }
    every = sorted({core for core, _ in used}, key=lambda core: (core_kind(core), len(core), core))
    shown = _chosen(every, cores)
    tracks = [(core, pipe) for core in shown for pipe in PIPE_COLOURS if (core, pipe) in used]
    head = _HEAD if any(run.bound == "link" for run in window.launches) else _HEAD[:2]
    rows = len(head) + len(tracks)
    ax = window.time_axes(ax, min(12, max(3, 1.6 + 0.2 * rows)), "Timeline", "core and pipe")
    if not window.launches:
        return ax

    busy, skipped = _occupancy(window, len(head), tracks)
    colours = [GREY] * len(head) + [PIPE_COLOURS[pipe] for _, pipe in tracks]
    extent = (window.start_us, window.end_us, rows - 0.5, -0.5)
    pixels = _pixels(busy, skipped, colours)
    # Bins narrower than a pixel are averaged rather than dropped.
    ax.imshow(pixels, aspect="auto", extent=extent, interpolation="hanning")
    _label_rows(ax, head, tracks)
    _label_calls(ax, window)

    pipes = {pipe for _, pipe in tracks}
    legend = {f"{p}: {_JOBS[p]}": Patch(color=c) for p, c in PIPE_COLOURS.items() if p in pipes}
    style.set_legend(ax, {", ".join(head[1:]): Patch(color=GREY)} | legend)
    notes = ["Paler is less busy."] if tracks else []
    if any(run.sampled for run in window.launches):
        notes.append("A sample: one core stands for all that are alike, and the rest are blank.")
    if skipped.max() > 1e-6:
        notes.append("Thin lines are steady iterations that were skipped.")
    if len(shown) < len(every):
        notes.append(f"Showing {len(shown)} of {len(every)} recorded cores.")
    style.add_notes(ax, notes)
    return ax


def _chosen(every: list[str], cores: Cores) -> list[str]:
    if cores is None or isinstance(cores, int | np.integer):
        count = _CORES_OF_A_KIND if cores is None else int(cores)
        if count < 1:
            raise InputError(f"cores={count} shows nothing. Give 1 or more, names, or 'all'.")
        kinds = dict.fromkeys(map(core_kind, every))
        return [c for kind in kinds for c in [c for c in every if core_kind(c) == kind][:count]]
    if cores == "all":
        return every
    names = [cores] if isinstance(cores, str) else list(dict.fromkeys(cores))
    for name in names:
        if name not in every:
            known = style.short(", ".join(every), 80) or "none"
            raise InputError(f"core {name!r} has no instructions here. Those that do: {known}")
    return names


def _occupancy(window: Window, first: int, tracks: list[Track]) -> tuple[np.ndarray, np.ndarray]:
    """For each row and bin, the share that was busy and the share that was skipped."""
    busy, skipped = (Bins(window, first + len(tracks), _BINS) for _ in range(2))
    places = {track: first + index for index, track in enumerate(tracks)}
    for run, origins_us in window.launches.items():
        busy.add_span(origins_us, _HEAD.index("launch"), 0, run.launch_us)
        if run.bound == "link":
            busy.add_span(origins_us, _HEAD.index("host link"), run.launch_us, run.duration_us)
        row_of = np.array([places.get(track, -1) for track in run.tracks], np.intp)
        done = run.instructions[row_of[run.instructions["track"]] >= 0]
        rows = row_of[done["track"]]
        busy.add(origins_us, rows, done["start_us"], done["end_us"], np.ones(len(done)))
        for core in {core for core, _ in tracks} if run.sampled else ():
            own = np.isin(rows, [place for track, place in places.items() if track[0] == core])
            starts_us, ends_us = skipped_spans(done[own])
            ones = np.ones(len(starts_us), np.intp)
            for row in np.unique(rows[own]):
                skipped.add(origins_us, ones * row, starts_us, ends_us, ones)
    return busy.means(), skipped.means()


def _pixels(busy: np.ndarray, skipped: np.ndarray, colours: list[str]) -> np.ndarray:
    """Opacity is the busy share. A skipped stretch is a thin line along the middle of its row."""
    height = max(5, 400 // len(colours))
    middle = np.abs(np.linspace(-1, 1, height)) < max(0.14, 1.1 / (height - 1))
    image = np.empty((len(colours), height, _BINS, 4), np.uint8)
    image[..., :3] = np.array([to_rgb(colour) for colour in colours])[:, None, None] * 255
    image[..., 3] = np.minimum(1, busy[:, None] + skipped[:, None] * middle[:, None]) * 255
    return image.reshape(-1, _BINS, 4)


def _label_rows(ax: Axes, head: Sequence[str], tracks: list[Track]) -> None:
    labels = [*head, *(" ".join(track) for track in tracks)]
    firsts: dict[str, int] = {}
    for row, (core, _) in enumerate(tracks, len(head)):
        firsts.setdefault(core, row)
    row_pt = style.size_pt(ax)[1] / len(labels)
    across = ax.get_yaxis_transform()
    if row_pt >= SMALL:
        ticks = dict(enumerate(labels))
        ax.hlines(np.arange(len(labels)) - 0.5, 0, 1, "white", lw=2.5, transform=across)
    else:
        # Only the colour tells the pipes apart, and only the cores that fit are named.
        ticks, free = {}, 0.0
        for core, row in firsts.items():
            if row >= free:
                ticks[row], free = core, row + 1.4 * SMALL / row_pt
    ax.hlines([row - 0.5 for row in firsts.values()], 0, 1, LIGHT_GREY, lw=0.6, transform=across)
    ax.set_yticks(list(ticks), list(ticks.values()), fontsize=SMALL)
    ax.tick_params(axis="y", length=0)
    # The calls' names need a full line, however thin the rows are.
    ax.set_ylim(len(labels) - 0.5, 0.5 - max(1, 1.5 * SMALL / row_pt))


def _label_calls(ax: Axes, window: Window) -> None:
    """Box the calls that are wide enough to see, and name those with room for it."""
    pt_per_us = 0.85 * style.size_pt(ax)[0] / (window.end_us - window.start_us)
    top = ax.get_ylim()[1]
    wide = [call for call in window.calls if call.duration_us * pt_per_us >= 2]
    spans = [(call.start_us, call.duration_us) for call in wide]
    ax.axhspan(top, 0.4, facecolor="#E8E8E8", zorder=3)
    ax.broken_barh(spans, (top, 0.4 - top), facecolor="none", edgecolor="white", zorder=3)
    font: dict[str, Any] = {"fontsize": SMALL, "clip_on": True, "parse_math": False}
    for call in wide:
        letters = int(call.duration_us * pt_per_us / (0.62 * SMALL))
        if letters >= 3:
            name = call.op if len(call.op) <= letters else call.op.removeprefix("aclnn")
            middle = call.start_us + call.duration_us / 2, (top + 0.5) / 2
            ax.text(*middle, style.short(name, letters), ha="center", va="center", **font)
