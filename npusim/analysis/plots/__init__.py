"""Pictures of a trace. Each function draws on the `ax` it is given, or on a new pyplot figure."""

from npusim.analysis.plots.bars import plot_products as plot_products
from npusim.analysis.plots.bars import plot_top_ops as plot_top_ops
from npusim.analysis.plots.memory_plots import plot_bandwidth as plot_bandwidth
from npusim.analysis.plots.memory_plots import plot_buffer_use as plot_buffer_use
from npusim.analysis.plots.roofline import plot_roofline as plot_roofline
from npusim.analysis.plots.timeline import plot_timeline as plot_timeline
