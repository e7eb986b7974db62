"""Estimated against measured."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from npusim.base.tensor import ceil_div
from npusim.calibration.validation import Point

_STYLES = {"modelled": ("#0072B2", "o"), "generic": ("#E69F00", "x")}
_COLUMNS = 3


def estimated_against_measured(points: Sequence[Point]) -> Figure:
    products = sorted({point.product for point in points})
    columns = min(_COLUMNS, len(products))
    rows = ceil_div(len(products), columns)
    figure = Figure(figsize=(4.2 * columns, 4.2 * rows), layout="constrained")
    for position, product in enumerate(products, 1):
        ax = figure.add_subplot(rows, columns, position, xscale="log", yscale="log", title=product)
        own = [point for point in points if point.product == product]
        ends = [min(p.measured_us for p in own) / 2, max(p.measured_us for p in own) * 2]
        ax.fill_between(
            ends, [t * 0.9 for t in ends], [t * 1.1 for t in ends], color="0.8", label="within 10%"
        )
        for basis, (colour, marker) in _STYLES.items():
            measured_us = [p.measured_us for p in own if p.basis == basis]
            estimated_us = [p.estimates_us["npusim"] for p in own if p.basis == basis]
            if measured_us:
                ax.plot(measured_us, estimated_us, marker, color=colour, ms=3.5, label=basis)
        ax.set(xlabel="measured (µs)", ylabel="estimated (µs)")
        ax.legend(loc="upper left")
    return figure
