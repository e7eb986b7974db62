"""Each core's pipes over time, drawn as one image however many instructions there are."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from npusim.analysis.cores import core_kind, core_order, skipped_spans, stand_ins
from npusim.analysis.plots import style
from npusim.analysis.plots.style import GREY, LIGHT_GREY, PIPE_COLOURS, SMALL
from npusim.analysis.plots.window import Bins, Window
from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.trace.records import KernelRun

Cores = int | str | Sequence[str] | None
Track = tuple[str, str]

_BINS, _CORES_OF_A_KIND = 1400, 2
_JOBS = {
    **{"S": "scalar", "MTE2": "load", "MTE1": "L1 to L0", "M": "cube"},
    **{"FIX": "cube store", "V": "vector", "MTE3": "store"},
}
# The rows above the pipes. The first holds only the calls' names.
_HEAD = ("call", "launch", "link")


def plot_pipes(window: Window, cores: Cores = None, ax: Axes | None = None) -> Axes:
    used = {track for run in window.launches for track in _recorded(run)}
    every = sorted({core for core, _ in used}, key=core_order)
    shown = _chosen(every, cores)
    tracks = [(core, pipe) for core in shown for pipe in PIPE_COLOURS if (core, pipe) in used]
    head = _HEAD if any(run.unit == "link" for run in window.launches) else _HEAD[:2]
    rows = len(head) + len(tracks)
    ax = window.time_axes(ax, min(12, max(3, 1.6 + 0.2 * rows)), "Timeline", "core and pipe")
    if not window.launches:
        return ax

    busy, has_skips = _occupancy(window, len(head), tracks)
    colours = [GREY] * len(head) + [PIPE_COLOURS[pipe] for _, pipe in tracks]
    extent = (window.start_us, window.end_us, rows - 0.5, -0.5)
    pixels = _pixels(busy, colours)
    # Bins narrower than a pixel are averaged rather than dropped.
    ax.imshow(pixels, aspect="auto", extent=extent, interpolation="hanning")
    _label_rows(ax, head, tracks)
    boxes = ((call.op, call.start_us, call.end_us) for call in window.calls)
    window.draw_boxes(ax, boxes, 0.4, ax.get_ylim()[1])

    pipes = {pipe for _, pipe in tracks}
    legend = {f"{p}: {_JOBS[p]}": Patch(color=c) for p, c in PIPE_COLOURS.items() if p in pipes}
    style.set_legend(ax, {", ".join(head[1:]): Patch(color=GREY)} | legend)
    notes = ["Paler is less busy."] if tracks else []
    if any(run.sampled for run in window.launches):
        notes.append("A sample: one core is drawn for those that are alike.")
    if has_skips:
        notes.append("Even stretches are skipped iterations, filled in with their mean.")
    if len(shown) < len(every):
        notes.append(f"Showing {len(shown)} of the {len(every)} cores in use.")
    style.add_notes(ax, [*notes, *window.notes])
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


def _recorded(run: KernelRun) -> dict[Track, int]:
    """Each pipe that did work, on every core in use, and the track that has its instructions."""
    pipes: dict[str, dict[str, int]] = {core: {} for core, _ in run.tracks}
    for track in np.flatnonzero(np.bincount(run.instructions["track"])).tolist():
        core, pipe = run.tracks[track]
        pipes[core][pipe] = track
    return {
        (core, pipe): track
        for core, alike in stand_ins(run).items()
        for pipe, track in pipes[alike].items()
    }


def _occupancy(window: Window, first: int, tracks: list[Track]) -> tuple[Array, bool]:
    """For each row and bin, the share that was busy; and whether any iterations were skipped."""
    busy, has_skips = Bins(window, first + len(tracks), _BINS), False
    for run, origins_us in window.launches.items():
        # Until its first instruction, a kernel is still fetching its code.
        first_us = run.instructions["start_us"].min() if len(run.instructions) else run.launch_us
        busy.add_span(origins_us, _HEAD.index("launch"), 0, first_us)
        if run.unit == "link":
            busy.add_span(origins_us, _HEAD.index("link"), run.launch_us, run.duration_us)
        recorded, done = _recorded(run), run.instructions
        for row, track in enumerate(tracks, first):
            if track in recorded:
                own = done[done["track"] == recorded[track]]
                spans = [(own["start_us"], own["end_us"], np.ones(len(own)))]
                spans += _skipped(run, recorded[track]) if run.sampled else []
                has_skips |= len(spans) > 1
                starts_us, ends_us, shares = map(np.concatenate, zip(*spans, strict=True))
                busy.add(origins_us, np.full(len(shares), row), starts_us, ends_us, shares)
    return busy.means(), has_skips


def _skipped(run: KernelRun, track: int) -> list[tuple[Array, Array, Array]]:
    """The stretches that a track's core skipped, and the share of them for which it was busy."""
    is_beside = np.array([core == run.tracks[track][0] for core, _ in run.tracks])
    done = run.instructions[is_beside[run.instructions["track"]]]
    starts_us, ends_us = skipped_spans(done)
    if not (skipped_us := (ends_us - starts_us).sum()):
        return []
    own = done[done["track"] == track]
    # The smallest weight counts the folded cores, and the rest of a weight counts iterations.
    busy_us = ((own["end_us"] - own["start_us"]) * (own["weight"] / done["weight"].min() - 1)).sum()
    return [(starts_us, ends_us, np.full(len(starts_us), busy_us / skipped_us))]


def _pixels(busy: Array, colours: list[str]) -> Array:
    """Opacity is the busy share. A row is several pixels high, so that smoothing keeps its edge."""
    image = np.empty((len(colours), max(5, 400 // len(colours)), _BINS, 4), np.uint8)
    image[..., :3] = np.array([to_rgb(colour) for colour in colours])[:, None, None] * 255
    image[..., 3] = np.minimum(1, busy[:, None]) * 255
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
