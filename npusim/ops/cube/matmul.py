"""aclnnMatmul: batched matrix products, with a bias and a dequantising scale."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, Tensor, ceil_div, round_up
from npusim.ops import checks
from npusim.ops.movement import as_dtype, contiguous, copy_into
from npusim.ops.plan import Plan
from npusim.ops.registry import op
from npusim.ops.tiling.cube import (
    ACCUMULATOR_BYTES,
    CubeCore,
    accumulator_of,
    cube_buffers,
    most_columns,
)
from npusim.ops.tiling.elementwise import elementwise
from npusim.ops.tiling.formula import Formula
from npusim.ops.tiling.grid import deal_tiles
from npusim.product import Product
from npusim.program import Kernel, Layout, Stream

_SIDES = (256, 128, 64, 32, 16)
# The share of L2 that an operand can keep while the other one streams past it.
_KEPT_SHARE = 0.5


@op("aclnnMatmul")
def matmul(
    plan: Plan, self: Tensor, other: Tensor, bias: Tensor | None = None, out: Tensor | None = None
) -> Tensor:
    """`self @ other + bias`, with the shape rules of `numpy.matmul`. int8 gives int32."""
    checks.require_tensors(self=self, other=other, bias=bias or self, out=out or self)
    require_cube_dtype(plan.product, self.dtype)
    checks.require(other.dtype is self.dtype, f"self is {self.dtype}, but other is {other.dtype}")
    checks.require(self.ndim and other.ndim, "a matmul takes no tensor without dimensions")
    left = self if self.ndim > 1 else self.expand((1, *self.shape))
    right = other if other.ndim > 1 else other.expand((1, *other.shape)).permute(1, 0)
    cause = f"the shapes {list(self.shape)} and {list(other.shape)} cannot be multiplied"
    checks.require(left.shape[-1] == right.shape[-2], cause)
    batch = checks.broadcast_shape(*(t.view(t.shape[:-2]) for t in (left, right)))
    full = (*batch, left.shape[-2], right.shape[-1])
    shape = (*batch, *self.shape[-2:-1], *(other.shape[-1:] if other.ndim > 1 else ()))
    if bias:
        checks.require_shape("bias", bias, full[-1:])
        checks.require_cast("bias", bias.dtype, "the product", accumulator_of(self.dtype))
    dtype = self.dtype if self.dtype.size_bytes > 1 else accumulator_of(self.dtype)
    out = out or plan.output(shape, dtype)
    checks.require_shape("out", out, shape)
    checks.require_cast("the product", dtype, "the output", out.dtype)
    if not out.elements:
        return out

    # The FIX pipe converts as it stores, but other cores may still be reading an operand.
    convertible = out.dtype is dtype or (dtype.kind == "float" and out.dtype in _FIX_FLOATS)
    aliased = any(out.span[0] < t.span[1] and t.span[0] < out.span[1] for t in (self, other))
    direct = out.is_contiguous and convertible and not aliased
    result = out if direct else plan.temporary(shape, dtype)
    if not left.shape[-1]:
        fill = Formula("Fill", lambda row=0: row, "duplicate")
        elementwise(plan, fill, [bias] if bias else [], [result.view(full)])
    else:
        name = "BatchMatMulV2" if prod(right.shape[:-2]) > 1 else "MatMulV2"
        matmul_kernel(plan, name, left, right, result.view(full), bias)
    return copy_into(plan, result, out)


_FIX_FLOATS = (dt.FLOAT16, dt.BFLOAT16, dt.FLOAT32)


def require_cube_dtype(product: Product, dtype: DType) -> None:
    taken = [name for name in product.cube.depth if (product.family, name) != ("910", "bfloat16")]
    cause = f"the cube of {product.name} does not multiply {dtype}; use {', '.join(taken)}"
    checks.require(dtype.name in taken or "default" in taken, cause)


def readable(plan: Plan, matrices: Tensor) -> Tensor:
    """The cube reads a matrix by rows or by columns. Any other layout is copied first."""
    axes = zip(matrices.shape[-2:], matrices.strides[-2:], strict=True)
    steps = [stride for length, stride in axes if length > 1]
    is_direct = not steps or (1 in steps and min(steps) > 0)
    return matrices if is_direct else contiguous(plan, matrices)


def matmul_kernel(
    plan: Plan,
    name: str,
    left: Tensor,
    right: Tensor,
    out: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
) -> None:
    """Add a kernel for `out = (left @ right + bias) * scale`, with `out` contiguous."""
    product, copies = plan.product, plan.tiling.buffers or 2
    left, right = readable(plan, left), readable(plan, right)
    bias = bias and as_dtype(plan, bias, bias.dtype)
    inputs = [tensor for tensor in (left, right, bias, scale) if tensor]
    a, b, c = _folded(left, right, out)
    cores = plan.cores(product.cube.cores)
    rows, columns = _tile(plan, a, b, prod(c.shape[:-2]), cores, copies)
    deal = deal_tiles(c.shape, (*(1,) * (c.ndim - 2), rows, columns), cores)
    layout = Layout()
    widest = (row and row.view((columns,)) for row in (bias, scale))
    buffers = cube_buffers(layout, product, a.dtype, rows * columns, copies, *widest)

    def stream(core: int) -> Stream:
        cube = CubeCore(product, buffers)

        def body(start: Shape, size: Shape) -> Stream:
            x, y, z = a, b, c
            for index in start[:-2]:
                x, y, z = x.select(0, index), y.select(0, index), z.select(0, index)
            (top, first), (height, width) = start[-2:], size[-2:]
            return cube.multiply(
                x.narrow(0, top, height),
                y.narrow(1, first, width),
                z.narrow(0, top, height).narrow(1, first, width),
                *(row and row.narrow(0, first, width) for row in (bias, scale)),
            )

        yield from cube.open()
        yield from deal.loops(core, body)

    key, sweeps = (rows, columns, cores), _sweeps(product, a, b)
    groups = deal.groups(stream)
    plan.kernels.append(
        Kernel(name, "cube", groups, inputs, [out], layout.buffers, key, sweeps, deal.tiles)
    )


def _folded(left: Tensor, right: Tensor, out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The operands with one batch shape. Batches that share `right` are just more rows."""
    batch, depth = out.shape[:-2], left.shape[-1]
    if prod(right.shape[:-2]) == 1 and left.is_contiguous:
        rows = prod(out.shape[:-1])
        matrix = right.view(right.shape[-2:], right.strides[-2:])
        return left.view((rows, depth)), matrix, out.view((rows, out.shape[-1]))
    return left.expand((*batch, *left.shape[-2:])), right.expand((*batch, *right.shape[-2:])), out


def _sweeps(product: Product, a: Tensor, b: Tensor) -> dict[int, float]:
    """If neither matrix stays in L2, the larger is read once for each band of the smaller."""
    sizes = [prod(t.shape[-2:]) * t.dtype.size_bytes for t in (a, b)]
    bands = ceil_div(min(sizes), max(1, int(product.usable_l2_bytes * _KEPT_SHARE)))
    return {sizes.index(max(sizes)): bands} if bands > 1 else {}


class _Rates(NamedTuple):
    """What the choice of a tile weighs, in one core's cycles."""

    edge: int
    depth: float
    load_bytes: float
    store_bytes: float
    burst_cycles: float


def _tile(
    plan: Plan, a: Tensor, b: Tensor, batches: int, cores: int, copies: int
) -> tuple[int, int]:
    product, dtype = plan.product, a.dtype
    cube, (rows, depth), columns = product.cube, a.shape[-2:], b.shape[-1]
    tallest = cube.l0a_bytes // copies // max(32, cube.edge * dtype.size_bytes)
    widest = min(cube.bias_bytes, cube.scaling_bytes) // ACCUMULATOR_BYTES
    most = plan.tiling.tile_elements or rows * columns
    tiles = tuple(
        (height, width)
        for height in dict.fromkeys(min(rows, side, tallest) for side in _SIDES)
        for room in [min(columns, widest, most_columns(product, height, dtype, copies))]
        for width in dict.fromkeys(min(room, side) for side in _SIDES)
        if height * width <= max(most, cube.edge**2)
    )
    rates = _Rates(
        cube.edge,
        cube.depth.get(dtype.name) or cube.depth["default"],
        product.dma["gm_to_l1"].rate_bytes_per_cycle / dtype.size_bytes,
        product.dma["l0c_to_gm"].rate_bytes_per_cycle / max(2, dtype.size_bytes),
        product.transfers.burst_cycles,
    )
    across = a.strides[-1] != 1, b.strides[-1] == 1
    return _quickest(tiles, (batches, rows, columns, depth), across, cores, rates)


@lru_cache(maxsize=1024)
def _quickest(
    tiles: tuple[tuple[int, int], ...],
    extent: Shape,
    across: tuple[bool, bool],
    cores: int,
    rates: _Rates,
) -> tuple[int, int]:
    """The tile that a first-order count favours. `across` marks operands read in thin bursts."""
    batches, rows, columns, depth = extent

    def cycles(tile: tuple[int, int]) -> float:
        waves = ceil_div(batches * ceil_div(rows, tile[0]) * ceil_div(columns, tile[1]), cores)
        passes = prod(round_up(side, rates.edge) // rates.edge for side in tile) / rates.depth
        loads = sum(
            max(side / rates.load_bytes, rates.burst_cycles * thin)
            for side, thin in zip(tile, across, strict=True)
        )
        # Of two tiles that keep the cube as busy, the one that loads less leaves L2 freer.
        return waves * (depth * (max(passes, loads) + loads / 8) + prod(tile) / rates.store_bytes)

    return tiles[int(np.argmin([cycles(tile) for tile in tiles]))]
