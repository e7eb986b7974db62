"""Times of collectives, from the links in a product's YAML. Sizes are each chip's own bytes."""

from npusim.base.tensor import ceil_div
from npusim.product import Product


def chips_per_server(product: Product) -> int:
    return product.interconnect.chips_per_card * product.interconnect.cards_per_server


def _within_server_us(product: Product, chips: int, size_bytes: float) -> float:
    """Each of `chips` sends `size_bytes` in all, in equal parts to the others."""
    links = product.interconnect
    if chips == 1:
        return 0.0
    link = links.card if links.card and chips <= links.chips_per_card else links.server
    # In a mesh each pair has its own link, so a small group can use only a few of the links.
    share = (chips - 1) / max(1, chips_per_server(product) - 1) if links.mesh else 1.0
    rate = link.bandwidth_bytes_per_s * share * links.efficiency
    return link.latency_us + size_bytes / rate * 1e6


def _across_servers_us(product: Product, hops: int, size_bytes: float) -> float:
    links = product.interconnect
    rate = links.network.bandwidth_bytes_per_s * links.efficiency
    return hops * links.network.latency_us + size_bytes / rate * 1e6


def _scatter_us(product: Product, chips: int, size_bytes: float) -> float:
    """A reduce-scatter or an all-gather: within each server, then in a ring across them."""
    near = min(chips, chips_per_server(product))
    servers = ceil_div(chips, near)
    within_us = _within_server_us(product, near, size_bytes * (near - 1) / near)
    across_bytes = size_bytes / near * (servers - 1) / servers
    return within_us + _across_servers_us(product, servers - 1, across_bytes)


def all_reduce_us(product: Product, chips: int, size_bytes: float) -> float:
    if chips == 1:
        return 0.0
    return product.interconnect.launch_us + 2 * _scatter_us(product, chips, size_bytes)


def all_gather_us(product: Product, chips: int, gathered_bytes: float) -> float:
    if chips == 1:
        return 0.0
    return product.interconnect.launch_us + _scatter_us(product, chips, gathered_bytes)


def all_to_all_us(product: Product, chips: int, size_bytes: float) -> float:
    if chips == 1:
        return 0.0
    near = min(chips, chips_per_server(product))
    within_us = _within_server_us(product, near, size_bytes * (near - 1) / chips)
    across_us = _across_servers_us(product, chips > near, size_bytes * (chips - near) / chips)
    return product.interconnect.launch_us + max(within_us, across_us)


def send_us(product: Product, size_bytes: float, leaves_server: bool) -> float:
    if leaves_server:
        return product.interconnect.launch_us + _across_servers_us(product, 1, size_bytes)
    return product.interconnect.launch_us + _within_server_us(product, 2, size_bytes)
