"""Gradients of two ways to mix hidden states: along the sequence, and across residual streams."""

from math import prod

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import TILING_NOTE, Builder, no_values
from npusim.kernels.partition import cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import chain

# Two copies of two inputs and an output, and the float32 forms of the three.
_BYTES_PER_ELEMENT = 40


@kernel("AiInfraAggregateHiddenGrad", timing_only=True)
def aggregate_hidden_grad(
    build: Builder, upstream: Tensor, x: Tensor, weight: Tensor, mask: Tensor | None = None
) -> None:
    """Of a short convolution of each feature along the sequence. `weight` is [tap, feature]."""
    fits = weight.ndim == 2 and upstream.shape == x.shape and x.shape[-1:] == weight.shape[1:]
    require(fits, "the weight must be [tap, feature], and the gradient like the input")
    taps, features = weight.shape
    # Each tap has a product and a sum for either gradient.
    instructions = f"cast*3 mul*{2 * taps} add*{2 * taps}" + " select" * bool(mask)
    if features * x.dtype.size_bytes % BLOCK_BYTES and not build.product.vector.register_based:
        instructions += " gather"
    _mix(build, upstream, x, (x.elements // features, 1, features), instructions)


@kernel("AiInfraManifoldConstrainedHyperConnectionPostGrad", timing_only=True)
def hyper_connection_grad(build: Builder, upstream: Tensor, x: Tensor) -> None:
    """On [..., stream, feature]. Each stream takes from every stream, and from the layer."""
    require(x.ndim > 1 and upstream.shape == x.shape, "the gradient must be like the input")
    sources = x.shape[-2] + 1
    instructions = f"cast*3 axpy*{sources} mul*{sources} add*{sources}"
    _mix(build, upstream, x, (prod(x.shape[:-2]), *x.shape[-2:]), instructions)


def _mix(build: Builder, upstream: Tensor, x: Tensor, shape: Shape, instructions: str) -> None:
    """An instruction covers one line of features. The weights' gradients are too small to count."""
    inputs, out = [upstream.view(shape), x.view(shape)], build.result(shape, x.dtype)
    room = build.product.vector.unified_buffer_bytes // _BYTES_PER_ELEMENT
    tile = fit_tile(shape, min(room, ceil_div(x.elements, build.cores())), BLOCK_BYTES)
    loop = TileLoop(build, partition_tiles(shape, tile, build.cores()))
    loop.rings([upstream.dtype, x.dtype], [x.dtype], prod(tile))

    def work(start: Shape, size: Shape) -> TileWork:
        steps = tuple(chain(instructions, FLOAT32, size[2], size[0] * size[1]))
        loads = [cut(view, start, size) for view in inputs]
        return TileWork(loads, [cut(out, start, size)], no_values, steps)

    loop.finish(work, inputs, [out])
    build.note(TILING_NOTE)
