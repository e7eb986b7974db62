"""SwiGLU and rotary position embedding, and their gradients."""

from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import require
from npusim.base.tensor import Tensor, axis_of, broadcast_shape
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.line_tiler import linewise
from npusim.kernels.spec import kernel

SWIGLU_INSTRUCTIONS = "muls exp adds div mul"


def gated(gate: Array, value: Array) -> Array:
    result: Array = gate / (1 + np.exp(-gate)) * value
    return result


def halves(x: Tensor, dim: int) -> list[Tensor]:
    """The two halves of a contiguous tensor along `dim`, as matrices."""
    axis = axis_of(dim, x.ndim)
    require(x.shape[axis] % 2 == 0, f"x has {x.shape[axis]} along dim; it must be even")
    width = prod(x.shape[axis:]) // 2
    matrix = x.view((prod(x.shape[:axis]), 2 * width))
    return [matrix.narrow(1, start, width) for start in (0, width)]


def _halved_dim(whole: Tensor, half: Tensor) -> int:
    pairs = enumerate(zip(whole.shape, half.shape, strict=False))
    return next((axis for axis, (a, b) in pairs if a != b), -1)


@kernel("SwiGlu")
def swiglu(build: Builder, x: Tensor) -> None:
    inputs = halves(x, _halved_dim(x, build.out))
    formula = Formula(gated, SWIGLU_INSTRUCTIONS, temporaries=3)
    linewise(build, formula, inputs, [build.result(inputs[0].shape, x.dtype)])


@kernel("SwiGluGrad")
def swiglu_grad(build: Builder, dy: Tensor, x: Tensor) -> None:
    require(2 * dy.elements == x.elements, "the gradient is not half as large as x")

    def gradients(gate: Array, value: Array, dy: Array) -> tuple[Array, Array]:
        sigmoid = 1 / (1 + np.exp(-gate))
        silu = gate * sigmoid
        return dy * value * (sigmoid + silu * (1 - sigmoid)), dy * silu

    formula = Formula(gradients, "muls*2 exp adds*2 duplicate div mul*5 add", temporaries=5)
    inputs, outputs = (halves(t, _halved_dim(x, dy)) for t in (x, build.result(x.shape, x.dtype)))
    linewise(build, formula, [*inputs, dy.view(inputs[0].shape)], outputs)


def rotated_pairs(x: Array, mode: int) -> Array:
    """Each pair (a, b) becomes (-b, a)."""
    if mode:
        return np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


@kernel("RotaryPositionEmbedding RotaryMul", "InterleaveRope", "RotaryPositionEmbeddingGrad")
def rotate(build: Builder, x: Tensor, cos: Tensor, sin: Tensor, *, mode: int = 0) -> None:
    """Mode 0 pairs the two halves of the last axis, and mode 1 pairs neighbours."""

    def rotated(x: Array, cos: Array, sin: Array) -> Any:
        if build.name.endswith("Grad"):
            return x * cos - rotated_pairs(x * sin, mode)
        return x * cos + rotated_pairs(x, mode) * sin

    formula = Formula(rotated, f"{'gather' if mode else 'move'} muls mul*2 add", temporaries=3)
    require(x.ndim and broadcast_shape(x, cos, sin) == x.shape, "cos and sin do not fit x")
    linewise(build, formula, [x, cos, sin], [build.result(x.shape, x.dtype)], whole_lines=True)
