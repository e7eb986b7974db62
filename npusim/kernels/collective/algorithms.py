"""The hops of each collective, as one chip of the group sees them.

Small parts go *directly* from every chip to every other. Large ones go round a *ring*, which is
slow to start but uses the links better. `part_bytes` is what one chip has for, or from, one other.
"""

from npusim.base.tensor import ceil_div
from npusim.product import Product
from npusim.program import Hop

Hops = list[Hop]


def duration_us(hops: Hops) -> float:
    return sum(hop.duration_us for hop in hops)


def _near_link(product: Product, chips: int) -> tuple[str, float, float]:
    """The link among some chips of one server, its latency, and the rate that each of them has."""
    links = product.interconnect
    if links.card and chips <= links.chips_per_card:
        return "card", links.card.latency_us, links.card.bandwidth_bytes_per_s
    # In a mesh each pair has its own link, so a small group can use only a few of the links.
    share = (chips - 1) / max(1, links.chips_per_server - 1) if links.mesh else 1.0
    return "server", links.server.latency_us, links.server.bandwidth_bytes_per_s * share


def _direct(product: Product, ranks: int, part_bytes: float, start_us: float) -> Hops:
    links, library = product.interconnect, product.collectives
    near = min(ranks, links.chips_per_server)
    routes = [(*_near_link(product, near), near - 1)]
    routes.append(("network", 0.0, links.network.bandwidth_bytes_per_s, ranks - near))
    hops: Hops = []
    for link, _, rate, peers in routes:
        if peers:
            rate = min(rate * library.direct_efficiency, peers * library.pair_bandwidth_bytes_per_s)
            hops.append(Hop(link, 0.0 if hops else start_us, peers * part_bytes, rate))
    return hops


def _signalling_us(product: Product, ranks: int) -> float:
    links, library = product.interconnect, product.collectives
    far_us = links.network.latency_us * (ranks > links.chips_per_server)
    return links.launch_us + (ranks - 1) * library.peer_us + far_us


def _ring(product: Product, ranks: int, part_bytes: float, share: float) -> Hops:
    """Within each server, and then among the chips that have one place in their servers."""
    links, step_us = product.interconnect, product.collectives.ring_step_us
    near = min(ranks, links.chips_per_server)
    servers, share = ceil_div(ranks, near), share * links.efficiency
    link, latency_us, rate = _near_link(product, near)
    if links.card and near > links.chips_per_card:
        # Two rings run opposite ways, so half of a chip's bytes stay on its card.
        rate = 2 * min(rate, links.card.bandwidth_bytes_per_s)
    size_bytes = (near - 1) * part_bytes * ranks / near
    hops = (
        [Hop(link, (near - 1) * (step_us + latency_us), size_bytes, rate * share)] if rate else []
    )
    if steps := servers - 1:
        far = links.network
        # Every chip of the other servers is a step, as its part comes round their own ring.
        wait_us = (ranks - near) * step_us + steps * far.latency_us
        hops.append(Hop("network", wait_us, steps * part_bytes, far.bandwidth_bytes_per_s * share))
    return hops


def _started(product: Product, hops: Hops) -> Hops:
    """The AI CPU lays a ring's steps out while they run, so it shows only if they are short."""
    late_us = max(0.0, product.collectives.ring_launch_us - duration_us(hops))
    return [hops[0]._replace(latency_us=hops[0].latency_us + late_us), *hops[1:]]


def _in_phases(product: Product, ranks: int, part_bytes: float, *are_reducing: bool) -> Hops:
    library = product.collectives
    shares = [library.reducing_share if is_reducing else 1.0 for is_reducing in are_reducing]
    ring = _started(product, [h for s in shares for h in _ring(product, ranks, part_bytes, s)])
    is_far = ranks > product.interconnect.chips_per_server
    if part_bytes > (library.far_direct_part_bytes if is_far else library.direct_part_bytes):
        return ring
    direct = _direct(product, ranks, part_bytes, _signalling_us(product, ranks)) * len(shares)
    return min(direct, ring, key=duration_us)


def all_gather(product: Product, ranks: int, part_bytes: float) -> Hops:
    return _in_phases(product, ranks, part_bytes, False)


def reduce_scatter(product: Product, ranks: int, part_bytes: float) -> Hops:
    return _in_phases(product, ranks, part_bytes, True)


def _whole(product: Product, ranks: int, size_bytes: float, is_reducing: bool) -> Hops:
    """In two phases of parts; or, within a server, by sending all of a small buffer to everyone."""
    choices = [_in_phases(product, ranks, size_bytes / ranks, is_reducing, False)]
    is_small = size_bytes <= product.collectives.direct_part_bytes
    if is_small and ranks <= product.interconnect.chips_per_server:
        choices.append(_direct(product, ranks, size_bytes, _signalling_us(product, ranks)))
    return min(choices, key=duration_us)


def all_reduce(product: Product, ranks: int, size_bytes: float) -> Hops:
    return _whole(product, ranks, size_bytes, is_reducing=True)


def broadcast(product: Product, ranks: int, size_bytes: float) -> Hops:
    return _whole(product, ranks, size_bytes, is_reducing=False)


def all_to_all(product: Product, ranks: int, size_bytes: float) -> Hops:
    library = product.collectives
    # Beyond a server's chips, the peers are met side by side.
    peers = min(ranks, product.interconnect.chips_per_server) - 1
    start_us = library.exchange_launch_us + peers * library.exchange_peer_us
    return _direct(product, ranks, size_bytes / ranks, start_us)


def route(product: Product, ranks: int, size_bytes: float) -> Hops:
    """Tokens to their experts, or back. The chips first tell one another what is coming."""
    return all_to_all(product, ranks, 0) + all_to_all(product, ranks, size_bytes)


def send(product: Product, size_bytes: float, first: int, second: int) -> Hops:
    """Between two chips, which are numbered across cards and servers."""
    links = product.interconnect
    if first // links.chips_per_server != second // links.chips_per_server:
        link, latency_us, rate = (
            "network",
            links.network.latency_us,
            links.network.bandwidth_bytes_per_s,
        )
    else:
        is_one_card = first // links.chips_per_card == second // links.chips_per_card
        link, latency_us, rate = _near_link(
            product, 2 if is_one_card or links.mesh else 2 * links.chips_per_card
        )
    return [Hop(link, links.launch_us + latency_us, size_bytes, rate * links.efficiency)]
