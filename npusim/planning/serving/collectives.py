"""Times of the collective kernels, for sizes that a plan has as averages. Sizes are one chip's."""

from npusim.kernels.collective import algorithms
from npusim.kernels.collective.algorithms import duration_us
from npusim.product import Product


def all_reduce_us(product: Product, chips: int, size_bytes: float) -> float:
    return duration_us(algorithms.all_reduce(product, chips, size_bytes)) if chips > 1 else 0.0


def all_gather_us(product: Product, chips: int, gathered_bytes: float) -> float:
    part_bytes = gathered_bytes / chips
    return duration_us(algorithms.all_gather(product, chips, part_bytes)) if chips > 1 else 0.0


def routing_us(product: Product, chips: int, size_bytes: float) -> float:
    """To send tokens to their experts, or the results back."""
    return duration_us(algorithms.route(product, chips, size_bytes)) if chips > 1 else 0.0


def send_us(product: Product, size_bytes: float, first: int, second: int) -> float:
    return duration_us(algorithms.send(product, size_bytes, first, second))
