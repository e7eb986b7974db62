"""Loads, stores and moves."""

from collections.abc import Sequence

from npusim.base.tensor import Tensor
from npusim.frontends.tile.cores import current_core
from npusim.frontends.tile.names import export
from npusim.frontends.tile.tensors import GlobalTensor
from npusim.frontends.tile.tiles import Tile
from npusim.program import Copy


def _window(tensor: GlobalTensor, tile: Tile, offsets: Sequence[int]) -> Tensor:
    offset = sum(int(i) * stride for i, stride in zip(offsets, tensor.strides, strict=True))
    return tensor.view(tile.valid_shape, (0, *tensor.strides)[-2:], offset)


@export()
def load(tile: Tile, tensor: GlobalTensor, offsets: Sequence[int]) -> None:
    current_core().issue(Copy(tile.view(), _window(tensor, tile, offsets)), [tile])


@export()
def store(tensor: GlobalTensor, tile: Tile, offsets: Sequence[int]) -> None:
    current_core().issue(Copy(_window(tensor, tile, offsets), tile.view()), [tile])
