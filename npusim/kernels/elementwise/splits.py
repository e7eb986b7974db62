"""The vendor's rules for splitting elementwise work over cores and tiles."""

from collections.abc import Callable
from typing import NamedTuple

from npusim.base.tensor import ceil_div, round_down, round_up


class Job(NamedTuple):
    elements: int
    cores: int
    buffer_bytes: int
    # Tile-sized buffers that the kernel holds at once, and their bytes for one element.
    buffers: int
    bytes_per_element: int
    narrowest_bytes: int
    widest_bytes: int
    # What a core takes before another is started, where the vendor publishes no rule.
    share_bytes: int


class Split(NamedTuple):
    """With a `share`, each core tiles that many elements; without, whole tiles go to the cores."""

    tile_elements: int
    cores: int
    share: int = 0


Rule = Callable[[Job], Split]


def _in_shares(job: Job, tile_elements: int, share: int) -> Split:
    return Split(min(tile_elements, share), ceil_div(job.elements, share), share)


def _in_tiles(job: Job, tile_elements: int, least_per_core: int) -> Split:
    tiles = ceil_div(job.elements, tile_elements)
    per_core = max(least_per_core, ceil_div(tiles, job.cores))
    return Split(tile_elements, ceil_div(tiles, per_core))


def unary(job: Job) -> Split:
    """Unary ops on 950. It also stands in there for the kernels whose tiling is not published."""
    cores = min(job.cores, ceil_div(job.elements * job.narrowest_bytes, 4096))
    room = job.buffer_bytes // (job.buffers * job.widest_bytes)
    tile = round_down(room, 256 // job.narrowest_bytes)
    return _in_shares(job, tile, round_up(ceil_div(job.elements, cores), 512))


def unary_a2(job: Job) -> Split:
    """Kernels whose tiling is not published, on a chip without vector registers."""
    cores = min(job.cores, ceil_div(job.elements * max(4, job.widest_bytes), job.share_bytes))
    tile = round_down(job.buffer_bytes // job.bytes_per_element, 256 // job.narrowest_bytes)
    return _in_shares(job, tile, round_up(ceil_div(job.elements, cores), 128))


def binary_950(job: Job) -> Split:
    """Add and its kin on 950."""
    tile = max(1, round_down(job.buffer_bytes // job.buffers, 512) // job.widest_bytes)
    if ceil_div(job.elements, tile) < job.cores:
        least = 512 // job.narrowest_bytes
        even = job.elements // job.cores
        is_tiny = even < least
        tile = min(tile, least if is_tiny else round_down(even, 512 // job.widest_bytes))
    return _in_tiles(job, tile, least_per_core=2)


def pows(job: Job) -> Split:
    """The Pows kernel of A2 and A3. Its tiles are published for 192 KiB, and scaled from that."""
    published = 16384 if job.narrowest_bytes == 4 else 13824
    block = 32 // job.narrowest_bytes
    tile = min(
        published * job.buffer_bytes // (192 << 10), job.buffer_bytes // job.bytes_per_element
    )
    cores = 1 if job.elements < 4096 else job.cores
    return _in_shares(job, round_down(tile, block), round_up(ceil_div(job.elements, cores), block))


def pow_950(job: Job) -> Split:
    """Pow with a scalar exponent on 950."""
    free_bytes = max(job.buffer_bytes - 8704, job.buffer_bytes // 2)
    tile = max(1, round_down(free_bytes // max(5, job.buffers), 512) // job.widest_bytes)
    even = round_up(ceil_div(job.elements, job.cores), 32 // job.narrowest_bytes)
    return _in_tiles(job, min(tile, max(even, 4096 // job.narrowest_bytes)), least_per_core=1)
