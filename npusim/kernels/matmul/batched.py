"""Plain and quantised matmuls, of one matrix or of a batch.

`fractal` says which of the two operands are stored in FRACTAL_NZ. Each reads its operands by rows
or by columns, as their strides say.
"""

from collections.abc import Sequence
from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.matmul_tiler import (
    Reading,
    Schedule,
    Terms,
    cube_cores,
    matmul_program,
    require_cube_dtype,
)
from npusim.kernels.matmul.result_tiles import band_of, halved_tile, quickest_tile
from npusim.kernels.partition import partition_tiles
from npusim.kernels.spec import kernel
from npusim.product import Product

Fractal = tuple[bool, bool]
_THIN_ROWS = 128


@kernel(
    "MatMulV2 MatMul MatMulV3", "BatchMatMulV2 BatchMatMul BatchMatMulV3", "TransposeBatchMatMul"
)
def matmul(
    build: Builder,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    fractal: Fractal = (False, False),
    hf32: bool = False,
) -> None:
    terms = Terms(left, right, build.out, bias)
    batched(build, terms, list(map(Reading, fractal)), hf32 and left.dtype.size_bytes == 4)


@kernel("QuantBatchMatmulV3 QuantBatchMatmul QuantBatchMatmulV4 MxMatmul")
def quant_matmul(
    build: Builder,
    left: Tensor,
    right: Tensor,
    *scales: Tensor | None,
    fractal: Fractal = (False, False),
) -> None:
    """After the matrices come a scale for each column, one for each row, and a bias."""
    terms = scaled_terms(build.product, left, right, build.out, *scales)
    batched(build, terms, [Reading(each, unpadded=True) for each in fractal])


def scaled_terms(
    product: Product,
    left: Tensor,
    right: Tensor,
    out: Tensor,
    scale: Tensor | None = None,
    token_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Terms:
    """Give the FIX pipe what it can do as it stores, and the vector cores the rest."""
    if not scale or out.dtype is dt.INT32:
        return Terms(left, right, out, bias)
    early, late = (bias, None) if bias and bias.dtype.kind == "int" else (None, bias)
    if out.dtype in product.cube.scaled_dtypes and not token_scale and not late:
        return Terms(left, right, out, early, scale.expand((*scale.shape[:-1], out.shape[-1])))
    by_row = (token_scale.view((token_scale.elements, 1)),) if token_scale else ()
    return Terms(left, right, out, early, None, (scale, *by_row), late)


def batched(build: Builder, terms: Terms, readings: Sequence[Reading], hf32: bool = False) -> None:
    require_cube_dtype(build.product, terms.left.dtype)
    folded, cores = _folded(terms), cube_cores(build, terms)
    a, b, c = folded[:3]
    # Blocks can be cut anywhere, like a matrix that is stored by columns.
    weighed = b.view(b.shape, (*b.strides[:-2], 1, b.shape[-2])) if readings[1].fractal else b
    tile = quickest_tile(build, a, weighed, cores, hf32)
    if _streams_weights(build, a, b, readings[1]):
        tile = halved_tile(build, a, b, cores)
    band = band_of(build.product, a, b, tile, cores)
    partition = partition_tiles(c.shape, (*(1,) * (c.ndim - 2), *tile), cores, band)
    matmul_program(build, terms, Schedule(tile, partition, folded.tile), readings, hf32)


def _streams_weights(build: Builder, a: Tensor, b: Tensor, reading: Reading) -> bool:
    """A few rows times a linear layer's plain 16-bit weights, on a chip that converts them."""
    is_linear = b.ndim == 2 and b.strides[0] == 1 < b.shape[1] and not reading.fractal
    is_thin = a.shape[-2] <= _THIN_ROWS and a.dtype.size_bytes == 2
    is_free = not build.tiling.chosen() and build.product.library.needs_blocked_layouts
    return is_linear and is_thin and is_free


def _folded(terms: Terms) -> Terms:
    """The terms with one batch shape. Batches that share `right` are just more rows."""
    left, right, out = terms[:3]
    batch, depth = out.shape[:-2], left.shape[-1]
    dense = left.is_contiguous and out.is_contiguous
    if prod(right.shape[:-2]) == 1 and dense and not terms.factors:
        rows = prod(out.shape[:-1])
        left, out = left.view((rows, depth)), out.view((rows, out.shape[-1]))
        right = right.view(right.shape[-2:], right.strides[-2:])
    else:
        left, right = (t.expand((*batch, *t.shape[-2:])) for t in (left, right))
    return Terms(left, right, out, *terms[3:])
