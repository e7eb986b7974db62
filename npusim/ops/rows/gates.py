"""SwiGLU and rotary position embedding, and their gradients."""

from collections.abc import Callable
from math import prod

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.line_tiler import linewise
from npusim.ops import checks
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.rows.axes import axes_of, require_real

SWIGLU_INSTRUCTIONS = "muls exp adds div mul"


def gated(gate: Array, value: Array) -> Array:
    result: Array = gate / (1 + np.exp(-gate)) * value
    return result


def halves(plan: Plan, x: Tensor, dim: int) -> tuple[list[Tensor], list[int]]:
    """The two halves along `dim` as matrices, and the shape of either."""
    checks.require(x.ndim, "x must have at least one dimension")
    (axis,) = axes_of(x, dim)
    checks.require(x.shape[axis] % 2 == 0, f"x has {x.shape[axis]} along dim; it must be even")
    shape = [n // 2 if a == axis else n for a, n in enumerate(x.shape)]
    width = prod(shape[axis:])
    matrix = contiguous(plan, x).view((prod(shape[:axis]), 2 * width))
    return [matrix.narrow(1, start, width) for start in (0, width)], shape


def _require_alike(plan: Plan, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        require_real(plan, name, tensor, floating=True)
    dtypes = {tensor.dtype for tensor in tensors.values()}
    checks.require(len(dtypes) == 1, f"{', '.join(tensors)} must have one dtype")


@op_with_out("aclnnSwiGlu")
def swiglu(plan: Plan, x: Tensor, dim: int = -1) -> Tensor:
    """SiLU of the first half along `dim`, times the second half."""
    _require_alike(plan, x=x)
    inputs, shape = halves(plan, x, dim)
    out = plan.output(shape, x.dtype)
    formula = Formula("SwiGlu", gated, SWIGLU_INSTRUCTIONS, temporaries=3)
    linewise(plan, formula, inputs, [out.view(inputs[0].shape)])
    return out


@op_with_out("aclnnSwiGluGrad")
def swiglu_grad(plan: Plan, grad: Tensor, x: Tensor, dim: int = -1) -> Tensor:
    _require_alike(plan, grad=grad, x=x)
    inputs, shape = halves(plan, x, dim)
    checks.require_shape("grad", grad, tuple(shape))

    def gradients(gate: Array, value: Array, dy: Array) -> tuple[Array, Array]:
        sigmoid = 1 / (1 + np.exp(-gate))
        silu = gate * sigmoid
        return dy * value * (sigmoid + silu * (1 - sigmoid)), dy * silu

    instructions = "muls*2 exp adds*2 duplicate div mul*5 add"
    formula = Formula("SwiGluGrad", gradients, instructions, temporaries=5)
    out, dy = plan.output(x.shape, x.dtype), contiguous(plan, grad).view(inputs[0].shape)
    linewise(plan, formula, [*inputs, dy], halves(plan, out, dim)[0])
    return out


def _rotated_pairs(x: Array, mode: int) -> Array:
    """Each pair (a, b) becomes (-b, a)."""
    if mode:
        return np.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


def _rotate(
    plan: Plan,
    kernel: str,
    function: Callable[..., Array],
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    mode: int,
) -> Tensor:
    _require_alike(plan, x=x, cos=cos, sin=sin)
    checks.require(mode in (0, 1), f"mode is {mode}; use 0 (halves) or 1 (interleaved)")
    checks.require(x.ndim and x.shape[-1] % 2 == 0, "the last dimension of x must be even")
    for name, table in (("cos", cos), ("sin", sin)):
        pairs = zip(table.shape[::-1], x.shape[::-1], strict=False)
        fits = table.shape[-1:] == x.shape[-1:] and all(n in (1, full) for n, full in pairs)
        checks.require(
            fits and table.ndim <= x.ndim,
            f"{name} has shape {list(table.shape)}, which must broadcast to {list(x.shape)} "
            "and have the same last dimension",
        )
    inputs, out = [contiguous(plan, t) for t in (x, cos, sin)], plan.output(x.shape, x.dtype)
    instructions = f"{'gather' if mode else 'move'} muls mul*2 add"
    formula = Formula(kernel, function, instructions, temporaries=3)
    linewise(plan, formula, inputs, [out], whole_lines=True)
    return out


@op_with_out("aclnnRotaryPositionEmbedding")
def rotary(plan: Plan, x: Tensor, cos: Tensor, sin: Tensor, mode: int = 0) -> Tensor:
    """Mode 0 pairs the two halves of the last axis, and mode 1 pairs neighbours."""

    def rotated(x: Array, cos: Array, sin: Array) -> Array:
        result: Array = x * cos + _rotated_pairs(x, mode) * sin
        return result

    return _rotate(plan, "RotaryPositionEmbedding", rotated, x, cos, sin, mode)


@op_with_out("aclnnRotaryPositionEmbeddingGrad")
def rotary_grad(plan: Plan, dy: Tensor, cos: Tensor, sin: Tensor, mode: int = 0) -> Tensor:
    """Gives the gradient of `x` alone."""

    def rotated(dy: Array, cos: Array, sin: Array) -> Array:
        result: Array = dy * cos - _rotated_pairs(dy * sin, mode)
        return result

    return _rotate(plan, "RotaryPositionEmbeddingGrad", rotated, dy, cos, sin, mode)
