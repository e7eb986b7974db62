"""Choosing between the two pictures of time."""

from typing import Literal

from matplotlib.axes import Axes

from npusim.analysis.plots.pipes import Cores, plot_pipes
from npusim.analysis.plots.streams import plot_streams
from npusim.analysis.plots.window import Window
from npusim.base.errors import InputError
from npusim.trace import Trace


def plot_timeline(
    trace: Trace,
    call: int | str | None = None,
    cores: Cores = None,
    ax: Axes | None = None,
    by: Literal["stream", "pipe"] | None = None,
) -> Axes:
    if by not in (None, "stream", "pipe"):
        raise InputError(f"by={by!r} is not a kind of timeline. Give 'stream' or 'pipe'.")
    if by == "stream" and cores is not None:
        raise InputError("a timeline by stream shows no cores. Drop cores=, or give by='pipe'.")
    window = Window.of(trace, call)
    if by == "stream" or (by is None and cores is None and window.is_long):
        return plot_streams(window, ax)
    return plot_pipes(window, cores, ax)
