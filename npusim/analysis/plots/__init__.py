"""Pictures of a trace. Each function draws on the `ax` it is given, or on a new pyplot figure."""

from npusim.analysis.plots.bars import plot_products, plot_top_ops
from npusim.analysis.plots.memory_plots import plot_bandwidth, plot_buffer_use
from npusim.analysis.plots.roofline import plot_roofline
from npusim.analysis.plots.timeline import plot_timeline

__all__ = [
    "plot_bandwidth",
    "plot_buffer_use",
    "plot_products",
    "plot_roofline",
    "plot_timeline",
    "plot_top_ops",
]
