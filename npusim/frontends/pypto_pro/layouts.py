"""Matrices in memory, in plain (ND, DN) or fractal (NZ, ZN) layout, and copies between them.

NZ is a sequence of column strips, each 32 bytes wide and row-major. ZN is the NZ of the transpose.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.frontends.pypto_pro.tiles import TensorLayout, Tile
from npusim.program import Copy
from npusim.program.buffers import BLOCK_BYTES

BLOCK_ROWS = 16
Convert = Callable[..., Array]


class Matrix(NamedTuple):
    """A region of a matrix. `first` is a view at the matrix's first element.

    If the axis `blocked` is cut into strips, `first.strides` hold within one.
    """

    first: Tensor
    shape: Shape
    start: Shape = (0, 0)
    blocked: int | None = None
    strip_elements: int = 0

    @classmethod
    def in_strips(cls, first: Tensor, shape: Shape, strip_rows: int) -> "Matrix":
        width = BLOCK_BYTES // first.dtype.size_bytes
        return cls(first.view((1, 1), (width, 1)), shape, (0, 0), 1, strip_rows * width)

    @property
    def width(self) -> int:
        return BLOCK_BYTES // self.first.dtype.size_bytes

    def part(self, start: Shape, shape: Shape) -> "Matrix":
        moved = self.start[0] + start[0], self.start[1] + start[1]
        return Matrix(self.first, shape, moved, self.blocked, self.strip_elements)

    def transposed(self) -> "Matrix":
        blocked = None if self.blocked is None else 1 - self.blocked
        first = self.first.permute(1, 0)
        return Matrix(first, self.shape[::-1], self.start[::-1], blocked, self.strip_elements)

    def read_as(self, dtype: DType) -> "Matrix":
        return self._replace(first=self.first._replace(dtype=dtype))

    def cover(self) -> tuple[Tensor, Shape, int]:
        """A view over the region, its shape as a matrix, and how far before the region it starts.

        Hardware moves whole strips, so the view takes in those that the region touches. A region
        inside one strip, past its start, is viewed exactly.
        """
        first, (row, column), axis = self.first, self.start, self.blocked
        strides = first.strides
        if axis is None:
            offset = row * strides[0] + column * strides[1]
            return first.view(self.shape, strides, offset), self.shape, 0
        width, length, across = self.width, self.shape[axis], self.shape[1 - axis]
        strip, lead = divmod(self.start[axis], width)
        offset = strip * self.strip_elements + self.start[1 - axis] * width
        if lead and lead + length <= width:
            return first.view(self.shape, strides, offset + lead), self.shape, 0
        count = ceil_div(lead + length, width)
        if axis:
            view = first.view((across, count, width), (width, self.strip_elements, 1), offset)
            return view, (across, count * width), lead
        view = first.view((count, width, across), (self.strip_elements, 1, width), offset)
        return view, (count * width, across), lead


def matrix_of(tile: Tile) -> Matrix:
    """A tile's valid region. Of the fractal layouts, NZ and ZN in UB and L1 are modelled."""
    view, layout = tile.view(), tile.layout
    if layout not in (TensorLayout.NZ, TensorLayout.ZN) or tile.space not in (Space.UB, Space.L1):
        return Matrix(view, view.shape)
    axis = int(layout is TensorLayout.ZN)
    strip_rows = tile.type.shape[axis]
    if tile.type.compact and tile.space is Space.UB:
        strip_rows = round_up(view.shape[axis], BLOCK_ROWS) + (tile.type.compact == 2)
    whole = Matrix.in_strips(view._replace(address=tile.base_address), view.shape, strip_rows)
    start = divmod((tile.address - tile.base_address) // tile.dtype.size_bytes, tile.strides[0])
    return (whole.transposed() if axis else whole).part(start, view.shape)


def copies(
    dst: Matrix,
    src: Matrix,
    convert: Convert | None = None,
    per_column: Matrix | None = None,
    atomic: bool = False,
) -> list[Copy]:
    """`convert` gets the values and those of `per_column`. Only it lets the shapes differ."""
    shape, axis = dst.shape, dst.blocked
    if min(shape) <= 0:
        return []
    if axis is not None and 0 < (head := -dst.start[axis] % dst.width) < shape[axis]:
        cuts = [((0, 0), (head, shape[1])), ((head, 0), (shape[0] - head, shape[1]))]
        if axis:
            cuts = [((0, 0), (shape[0], head)), ((0, head), (shape[0], shape[1] - head))]
        works = []
        for cut in cuts:
            scales = columns(per_column, *cut)
            works += copies(dst.part(*cut), src.part(*cut), convert, scales, atomic)
        return works
    (target, padded, _), (source, covered, lead) = dst.cover(), src.cover()
    start = (0, lead) if src.blocked else (lead, 0)

    def refit(values: Array, *extras: Array) -> Array:
        """Cut the region out of the source's strips, and zero-pad the destination's last strip."""
        values = values.reshape(covered)[start[0] :, start[1] :][: src.shape[0], : src.shape[1]]
        if convert is not None:
            values = convert(values, *extras)
        result = np.zeros(padded, values.dtype)
        result[: shape[0], : shape[1]] = values
        return result

    refits = padded != shape or covered != src.shape or (convert and source.ndim > 2)
    function = refit if refits else convert
    extras = (per_column.cover()[0],) if per_column else ()
    return [Copy(target, source, atomic=atomic, convert=function, extras=extras)]


def columns(row: Matrix | None, start: Shape, shape: Shape) -> Matrix | None:
    """The part of a per-column vector that covers a region's columns."""
    return row and row.part((0, start[1]), (1, shape[1]))
