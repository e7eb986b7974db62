"""SwiGLU, rotary position embedding, their gradients, and MoE gating."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import axes_of, require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.registry import op


def _halved(x: Tensor, dim: int) -> Shape:
    checks.require(x.ndim, "x must have at least one dimension")
    (axis,) = axes_of(x, dim)
    checks.require(x.shape[axis] % 2 == 0, f"x has {x.shape[axis]} along dim; it must be even")
    return tuple(n // 2 if a == axis else n for a, n in enumerate(x.shape))


def _require_alike(plan: Plan, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        require_real(plan, name, tensor, floating=True)
    dtypes = {tensor.dtype for tensor in tensors.values()}
    checks.require(len(dtypes) == 1, f"{', '.join(tensors)} must have one dtype")


@op_with_out("aclnnSwiGlu", npu="npu_swiglu")
def swiglu(plan: Plan, x: Tensor, dim: int = -1) -> Tensor:
    """SiLU of the first half along `dim`, times the second half."""
    _require_alike(plan, x=x)
    out = plan.output(_halved(x, dim), x.dtype)
    plan.launch("SwiGlu", [contiguous(plan, x)], [out])
    return out


@op_with_out("aclnnSwiGluGrad")
def swiglu_grad(plan: Plan, grad: Tensor, x: Tensor, dim: int = -1) -> Tensor:
    _require_alike(plan, grad=grad, x=x)
    checks.require_shape("grad", grad, _halved(x, dim))
    out = plan.output(x.shape, x.dtype)
    plan.launch("SwiGluGrad", [contiguous(plan, grad), contiguous(plan, x)], [out])
    return out


@op_with_out("aclnnDequantSwigluQuant")
def dequant_swiglu_quant(
    plan: Plan,
    x: Tensor,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    quant_scale: Tensor | None = None,
    activate_left: bool = False,
) -> tuple[Tensor, Tensor]:
    """Scale `x` by column and by row, apply SwiGLU, scale by column, and quantise each row."""
    require_real(plan, "x", x)
    shape = _halved(x, -1)
    checks.require(shape[-1], "x must have a last dimension that is not empty")

    def scale_of(name: str, tensor: Tensor | None, elements: int) -> Tensor | None:
        if tensor:
            require_real(plan, name, tensor, floating=True)
            checks.require(tensor.elements == elements, f"{name} must have {elements} elements")
        return tensor and contiguous(plan, tensor)

    inputs = (
        contiguous(plan, x),
        scale_of("weight_scale", weight_scale, x.shape[-1]),
        scale_of("activation_scale", activation_scale, prod(shape[:-1])),
        scale_of("quant_scale", quant_scale, shape[-1]),
    )
    results = plan.output(shape, dt.INT8), plan.output(shape[:-1], dt.FLOAT32)
    plan.launch("DequantSwigluQuant", inputs, results, activate_left=activate_left)
    return results


def _rotate(plan: Plan, kernel: str, x: Tensor, cos: Tensor, sin: Tensor, mode: int) -> Tensor:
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
    plan.launch(kernel, inputs, [out], mode=mode)
    return out


@op_with_out("aclnnRotaryPositionEmbedding", npu="npu_rotary_mul")
def rotary(plan: Plan, x: Tensor, cos: Tensor, sin: Tensor, mode: int = 0) -> Tensor:
    """Mode 0 pairs the two halves of the last axis, and mode 1 pairs neighbours."""
    return _rotate(plan, "RotaryPositionEmbedding", x, cos, sin, mode)


@op_with_out("aclnnRotaryPositionEmbeddingGrad")
def rotary_grad(plan: Plan, dy: Tensor, cos: Tensor, sin: Tensor, mode: int = 0) -> Tensor:
    """Gives the gradient of `x` alone."""
    return _rotate(plan, "RotaryPositionEmbeddingGrad", dy, cos, sin, mode)


@op("MoeGatingTopK")
def gating_top_k(plan: Plan, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest weights in each row's softmax, and their indices. Timing only."""
    require_real(plan, "x", x, floating=True)
    checks.require(x.ndim and 0 < k <= x.shape[-1], "k must be from 1 to the last dimension of x")
    weights, indices = (plan.output((*x.shape[:-1], k), dtype) for dtype in (x.dtype, dt.INT32))
    plan.launch("MoeGatingTopK", [contiguous(plan, x)], [weights, indices])
    return weights, indices
