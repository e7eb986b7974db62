"""Choosing the tiles of a row-wise kernel."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, ceil_div, round_up
from npusim.kernels.reduction.row_formula import pitch
from npusim.kernels.spec import Tiling
from npusim.product.fields import Thresholds
from npusim.program.buffers import BLOCK_BYTES

# Across an inner axis, tiles are kept this wide so that their bursts are not tiny.
_LEAST_BURST_BYTES = 128
_GOOD_BURST_BYTES = 512


class Slot(NamedTuple):
    """A buffer. `moves` says which of the three axes it has; `copies` 0 makes it a ring."""

    name: str
    dtype: DType
    moves: tuple[bool, ...]
    copies: int = 0
    # The same for every row, so it is loaded once if a tile holds whole rows.
    is_weight: bool = False


class Cut(NamedTuple):
    """Cores get pieces of shape `share`, and go along each in steps of `tile`."""

    tile: Shape
    share: Shape
    cores: int
    # The elements and the copies of each slot.
    sizes: tuple[tuple[int, int], ...]


class _Room(NamedTuple):
    shape: Shape
    slots: tuple[Slot, ...]
    capacity_bytes: int
    depth: int
    tile_elements: int | None

    def sizes(self, tile: Shape) -> tuple[tuple[int, int], ...]:
        last = 1 if self.shape[2] == 1 else 2
        padded = list(tile)
        padded[last] = pitch(tile[last], self.slots[0].dtype.size_bytes)
        is_whole = tile[1] == self.shape[1]
        return tuple(
            (
                prod(n for n, moves in zip(padded, slot.moves, strict=True) if moves),
                1 if slot.is_weight and is_whole else slot.copies or self.depth,
            )
            for slot in self.slots
        )

    def fits(self, tile: Shape) -> bool:
        if self.tile_elements:
            return prod(tile) <= self.tile_elements
        return self.capacity_bytes >= sum(
            round_up(elements * slot.dtype.size_bytes, BLOCK_BYTES) * copies
            for slot, (elements, copies) in zip(self.slots, self.sizes(tile), strict=True)
        )

    def grow(self, tile: Shape, axis: int, length: int, unit: int = 1) -> Shape:
        """The tile, as long on `axis` as fits, and then evened out over `length`."""

        def sized(n: int) -> Shape:
            return (*tile[:axis], n, *tile[axis + 1 :])

        if self.fits(sized(length)):
            return sized(length)
        low, high = 1, length
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.fits(sized(middle)) else (low, middle)
        unit = unit if low >= unit else 1
        return sized(round_up(ceil_div(length, ceil_div(length, low // unit * unit)), unit))


@lru_cache(maxsize=2048)
def choose_cut(
    shape: Shape,
    slots: tuple[Slot, ...],
    capacity_bytes: int,
    cores: int,
    tiling: Tiling,
    thresholds: Thresholds,
    only_reduces: bool,
) -> Cut:
    """The first slot is the main input."""
    outer, axis, inner = shape
    item_bytes = slots[0].dtype.size_bytes
    if not tiling.cores and not tiling.tile_elements:
        cores = min(cores, ceil_div(prod(shape) * item_bytes, thresholds.least_share_bytes))
    least, good = (n // item_bytes for n in (_LEAST_BURST_BYTES, _GOOD_BURST_BYTES))
    width = min(inner, round_up(ceil_div(inner, ceil_div(cores, outer)), least))
    room = _Room(shape, slots, capacity_bytes, tiling.buffers or 2, tiling.tile_elements)
    narrowest: Shape = (1, axis, min(inner, good if only_reduces else least))
    single = room._replace(depth=tiling.buffers or 1)
    # Losing the overlap costs less than reading every row twice.
    if not only_reduces and not room.fits(narrowest) and single.fits(narrowest):
        room = single
    if room.fits(narrowest):
        tile = room.grow((1, axis, 1), 2, width, least)
        tile = room.grow(tile, 0, ceil_div(outer, cores)) if tile[2] == inner else tile
    else:
        tile = room.grow((1, 1, 1), 2, min(inner, good), least)
        tile = room.grow(tile, 1, axis, good if inner == 1 else 1)
    share = tile[0], axis, tile[2]
    parts = cores // (ceil_div(outer, tile[0]) * ceil_div(inner, tile[2]))
    if only_reduces and parts > 1 and tile[1] < axis:
        is_worth_it = prod(share) * item_bytes >= thresholds.least_split_row_bytes
        if is_worth_it or tiling.cores or tiling.tile_elements:
            length = round_up(ceil_div(axis, parts), good if inner == 1 else 1)
            share = tile[0], min(axis, length), tile[2]
            tile = tile[0], min(tile[1], length), tile[2]
    return Cut(tile, share, cores, room.sizes(tile))
