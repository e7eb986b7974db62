"""Draws the README's picture: `python docs/images/timeline.py`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import npusim
from npusim.analysis.figures import save_figure

with npusim.Device("a2") as device:
    x, w = (device.upload(np.ones((rows, 1024), np.float16)) for rows in (2048, 1024))
    y = device.call("aclnnMatmul", x, w)
    device.call("aclnnAdd", y, x)

figure = Figure(figsize=(8, 3.2), layout="constrained")
device.trace.plot_timeline(cores=1, ax=figure.add_subplot())
save_figure(figure, Path(__file__).with_suffix(".png"))
