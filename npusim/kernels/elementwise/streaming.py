"""What stands in for a kernel that has no model."""

from npusim.base.dtypes import UINT16
from npusim.base.tensor import Shape, Tensor, ceil_div, overlaps, round_down, round_up
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import Partition, cut, join_pieces, partition_shares
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program import Step

_LEAST_SHARE_ELEMENTS = 2048


@kernel("Generic", timing_only=True, kernel_class="generic")
def streaming(build: Builder, *inputs: Tensor | None, label: str = "Generic") -> None:
    """Reads each input once and writes each output once. The trace calls it `label`."""
    stores = list(dict.fromkeys(_words(tensor) for tensor in build.outputs if tensor.elements))
    loads = list(dict.fromkeys(_words(tensor) for tensor in inputs if tensor and tensor.elements))
    # Cores do not wait for one another, so bytes that are written are read as the same tiles.
    loads = [next((store for store in stores if overlaps(load, store)), load) for load in loads]
    stores = [s for n, s in enumerate(stores) if not any(overlaps(s, t) for t in stores[:n])]
    operands, cores = [*loads, *stores], build.cores()
    tile = round_down(build.product.vector.unified_buffer_bytes // 8, 256)

    def shares(tensor: Tensor) -> Partition:
        share = max(_LEAST_SHARE_ELEMENTS, round_up(ceil_div(tensor.elements, cores), 256))
        return partition_shares(tensor.elements, share, tile)

    def work(start: Shape, size: Shape, index: int) -> TileWork:
        views = [cut(operands[index], start, size)]
        ends = (views, []) if index < len(loads) else ([], views)
        return TileWork(*ends, no_values, (Step("move", UINT16, size[0]),))

    loop = TileLoop(build, join_pieces(map(shares, operands), cores, in_turn=False))
    loop.rings([UINT16], [UINT16], tile, 2)
    loop.finish(work, loads, stores)


def _words(tensor: Tensor) -> Tensor:
    """Its bytes, cut from the same origin so that they move with it."""
    words = Tensor.at(tensor.span[0], UINT16, (max(1, tensor.footprint_bytes // 2),))
    return words._replace(origin=tensor.origin)
