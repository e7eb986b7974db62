"""Matmuls on a cube core: from GM through L1 and L0, and out through the FIX pipe."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import FLOAT32, INT32, Array, DType
from npusim.base.tensor import Space, Tensor, ceil_div, round_down, round_up
from npusim.product import Product
from npusim.program import Buffer, BufferAllocator, Copy, Instruction, Loop, Matmul, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, FIX, MTE1, M

ACCUMULATOR_BYTES = 4

# Makes the transfer that fills a tile of L1 with a view of an operand.
Loader = Callable[[Tensor, Tensor], Copy]


class RowBuffers(NamedTuple):
    """Room for one value a column, such as a bias: in L1, and in the buffer that uses it."""

    staged: Buffer
    used: Buffer


class CubeBuffers(NamedTuple):
    left_l1: Buffer
    right_l1: Buffer
    left_l0: Buffer
    right_l0: Buffer
    result: Buffer
    bias: RowBuffers | None
    scale: RowBuffers | None


def accumulator_of(dtype: DType) -> DType:
    return INT32 if dtype.kind == "int" else FLOAT32


def most_columns(product: Product, rows: int, dtype: DType, copies: int = 2) -> int:
    """The widest result of `rows` that L0C holds, and whose thinnest slice fits L0B."""
    cube = product.cube
    in_result = cube.l0c_bytes // ACCUMULATOR_BYTES // round_up(rows, cube.edge)
    in_right = cube.l0b_bytes // copies // max(32, cube.edge * dtype.size_bytes)
    return round_down(min(in_result, in_right), cube.edge)


def cube_buffers(
    allocator: BufferAllocator,
    product: Product,
    dtype: DType,
    result_elements: int,
    copies: int = 2,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    *,
    spared_bytes: int = 0,
) -> CubeBuffers:
    """Share out a cube core's memories. `bias` and `scale` are the widest tiles of each."""
    cube, accumulator = product.cube, accumulator_of(dtype)

    def row(name: str, space: Space, tile: Tensor | None, used: DType) -> RowBuffers | None:
        if tile is None:
            return None
        staged = allocator.add(name, Space.L1, tile.dtype, tile.elements, 2)
        return RowBuffers(staged, allocator.add(name, space, used, tile.elements))

    rows = row("bias", Space.BIAS, bias, accumulator), row("scale", Space.SCALING, scale, FLOAT32)
    free_bytes = cube.l1_bytes - spared_bytes - sum(2 * r.staged.size_bytes for r in rows if r)

    def operand(name: str, space: Space, size_bytes: int) -> Buffer:
        elements = round_down(size_bytes // copies, 512) // dtype.size_bytes
        return allocator.add(name, space, dtype, elements, copies)

    l1_bytes = min(free_bytes // 2, product.tiling.longest_cube_load_bytes * copies)
    fits_twice = 2 * round_up(result_elements * ACCUMULATOR_BYTES, 64) <= cube.l0c_bytes
    if copies > 1 and not fits_twice:
        # A larger result takes both slots, half in each.
        result_elements = cube.l0c_bytes // ACCUMULATOR_BYTES // 2
    return CubeBuffers(
        operand("left", Space.L1, l1_bytes),
        operand("right", Space.L1, l1_bytes),
        operand("left", Space.L0A, cube.l0a_bytes),
        operand("right", Space.L0B, cube.l0b_bytes),
        allocator.add("result", Space.L0C, accumulator, result_elements, min(copies, 2)),
        *rows,
    )


class _Part(NamedTuple):
    """A result or half of one: its first row and column, its sums in L0C, and its bias."""

    top: int
    first: int
    sums: Tensor
    addend: Tensor | None


class CubeCore:
    """Emits matmuls one after another. It counts slots, so make one per stream."""

    def __init__(
        self,
        product: Product,
        buffers: CubeBuffers,
        loaders: tuple[Loader, Loader] = (Copy, Copy),
        hf32: bool = False,
        strides: Sequence[int] = (1, 1),
    ) -> None:
        # A strided window uses one block in `stride` of those that MTE1 reads.
        self._moves = [
            partial(Copy, rate_bytes_per_cycle=product.dma[path].rate_bytes_per_cycle / stride)
            if stride > 1
            else Copy
            for path, stride in zip(("l1_to_l0a", "l1_to_l0b"), strides, strict=True)
        ]
        self._loaders, self._hf32 = loaders, hf32
        self._edge, self._buffers = product.cube.edge, buffers
        self._l1 = Ring("l1", buffers.left_l1.copies, CUBE_MTE2, MTE1)
        self._l0 = Ring("l0", buffers.left_l0.copies, MTE1, M)
        self._result = Ring("result", buffers.result.copies, M, FIX)
        self._staged_bias = Ring("staged bias", 2, CUBE_MTE2, MTE1)
        self._bias = Ring("bias", 1, MTE1, M)
        self._staged_scale = Ring("staged scale", 2, CUBE_MTE2, FIX)

    def open(self) -> Iterator[Instruction]:
        rings = [
            self._l1,
            self._l0,
            self._result,
            self._staged_bias,
            self._bias,
            self._staged_scale,
        ]
        for ring in rings:
            yield from ring.open()

    def multiply(
        self,
        left: Tensor,
        right: Tensor,
        out: Tensor,
        bias: Tensor | None = None,
        scale: Tensor | None = None,
    ) -> Stream:
        """`out = (left @ right + bias) * scale`, on GM views that make one result tile.

        All but the last axis of `left` are rows. A matrix that is in L1 already may stand for it.
        """
        rows, (depth, columns) = prod(left.shape[:-1]), right.shape
        addend = factor = None
        if bias and (row := self._buffers.bias):
            addend = row.used.tile(bias.shape)
            yield from _stage(self._staged_bias, row.staged, bias, addend, self._bias.acquire)
            yield from (self._bias.publish, self._bias.receive)
        parts = list(self._parts(rows, columns, addend, out.ndim == 2 and rows > columns))
        height, width = parts[0].sums.shape
        l1_depth = self._depths(rows, columns, depth)[0]
        l0_depth = min(l1_depth, self._depths(height, width, depth)[1])
        step = partial(self._step, left, right, parts, l0_depth)
        # The first and the last step hand over each part, so they are no part of the loop.
        last = (depth - 1) // l1_depth * l1_depth
        if last:
            yield from step(0, l1_depth)
            count = last // l1_depth - 1
            yield Loop(count, lambda at: step((at + 1) * l1_depth, l1_depth), is_sweep=True)
        yield from step(last, depth - last)
        if addend:
            yield self._bias.release
        if scale and (row := self._buffers.scale):
            factor = row.used.tile(scale.shape)
            yield from _stage(self._staged_scale, row.staged, scale, factor)
        for top, first, sums, _ in parts:
            target = out.narrow(-1, first, sums.shape[1])
            target = target.narrow(0, top, sums.shape[0]) if height < rows else target
            if factor:
                extras = (factor.narrow(0, first, sums.shape[1]),)
                yield from (
                    self._result.receive,
                    Copy(target, sums, convert=_scaled, extras=extras),
                )
            else:
                yield from (self._result.receive, Copy(target, sums))
            yield self._result.release

    def _parts(
        self, rows: int, columns: int, addend: Tensor | None, is_tall: bool
    ) -> Iterator[_Part]:
        """A result that fills L0C goes in halves, so that one is stored as the other is summed."""
        buffer, (length, across) = self._buffers.result, (columns, rows)[:: -1 if is_tall else 1]
        most = buffer.size_bytes // ACCUMULATOR_BYTES // across
        step = length if length <= most else min(most, round_up(ceil_div(length, 2), self._edge))
        for at in range(0, length, step):
            own, slot = min(step, length - at), self._result.next()
            if is_tall:
                yield _Part(at, 0, buffer.tile((own, columns), slot), addend)
            else:
                sums = buffer.tile((rows, own), slot)
                yield _Part(0, at, sums, addend and addend.narrow(0, at, own))

    def fetch(self, tile: Tensor, weights: Tensor) -> Stream:
        """Bring a slice of `right` to L1. A subclass may first have it prepared."""
        return (self._loaders[1](tile, weights),)

    def _depths(self, rows: int, columns: int, depth: int) -> tuple[int, int]:
        """How much of the inner axis one load brings to L1, and one matmul takes from L0."""
        buffers, item_bytes = self._buffers, self._buffers.left_l1.dtype.size_bytes

        def room(left: Buffer, right: Buffer) -> int:
            sides = (left, rows), (right, columns)
            return min(b.size_bytes // item_bytes // round_up(n, self._edge) for b, n in sides)

        def even(most: int, unit: int) -> int:
            return round_up(
                ceil_div(depth, ceil_div(depth, round_down(most, unit))), min(unit, most)
            )

        in_l1 = max(1, room(buffers.left_l1, buffers.right_l1))
        l0_room = max(1, min(in_l1, room(buffers.left_l0, buffers.right_l0)))
        in_l0 = 1 << (l0_room.bit_length() - 1)
        return even(in_l1, in_l0), in_l0

    def _step(
        self,
        left: Tensor,
        right: Tensor,
        parts: Sequence[_Part],
        l0_depth: int,
        start: int,
        depth: int,
    ) -> Stream:
        buffers, l1 = self._buffers, self._l1
        rows, columns, slot = prod(left.shape[:-1]), right.shape[1], l1.next()
        a, b = (
            buffers.left_l1.tile((rows, depth), slot),
            buffers.right_l1.tile((depth, columns), slot),
        )
        yield l1.acquire
        if left.space is Space.L1:
            a = left.narrow(1, start, depth)
        else:
            yield self._loaders[0](a, left.narrow(-1, start, depth))
        yield from self.fetch(b, right.narrow(0, start, depth))
        yield from (l1.publish, l1.receive)
        for top, first, sums, addend in parts:
            if not start:
                yield self._result.acquire
            x, y = a.narrow(0, top, sums.shape[0]), b.narrow(1, first, sums.shape[1])
            body = partial(self._from_l1, x, y, sums, sums if start else addend, l0_depth)
            yield Loop(1, body, is_on_chip=True)
            if start + depth == right.shape[0]:
                yield self._result.publish
        yield l1.release

    def _from_l1(
        self, a: Tensor, b: Tensor, result: Tensor, addend: Tensor | None, l0_depth: int, _: int
    ) -> Stream:
        (rows, depth), columns, buffers, l0 = a.shape, b.shape[1], self._buffers, self._l0
        to_left, to_right = self._moves
        for at in range(0, depth, l0_depth):
            length, slot = min(l0_depth, depth - at), l0.next()
            x = buffers.left_l0.tile((rows, length), slot)
            y = buffers.right_l0.tile((length, columns), slot)
            moves = to_left(x, a.narrow(1, at, length)), to_right(y, b.narrow(0, at, length))
            matmul = Matmul(result, x, y, result if at else addend, hf32=self._hf32)
            yield from (l0.acquire, *moves, l0.publish, l0.receive, matmul, l0.release)


def _stage(ring: Ring, buffer: Buffer, row: Tensor, used: Tensor, *before: Instruction) -> Stream:
    staged = buffer.tile(row.shape, ring.next())
    yield from (ring.acquire, Copy(staged, row), ring.publish, ring.receive, *before)
    convert = unpacked if used.space is Space.SCALING else None
    yield from (Copy(used, staged, convert=convert), ring.release)


def unpacked(scale: Array) -> Array:
    """A scale as float32. A 64-bit integer is a scale word, whose low half holds one."""
    if scale.dtype.kind in "iu" and scale.itemsize == 8:
        return scale.astype(np.uint32).view(np.float32)
    return scale.astype(np.float32)


def _scaled(result: Array, factor: Array) -> Any:
    return np.multiply(result, factor, dtype=factor.dtype)
