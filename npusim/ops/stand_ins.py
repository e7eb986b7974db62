"""Timing an op that has no model by a kernel of its class."""

from collections.abc import Callable, Sequence

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, broadcast_shape
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, launch_into
from npusim.ops.pool_ops import pool

# Takes the inputs and the outputs, none empty, and gives the outputs that it has not written.
StandIn = Callable[[Plan, Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]


def _elementwise(
    plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> Sequence[Tensor]:
    """Tanh's chain is of middling length."""
    out = outputs[0]
    checks.require(broadcast_shape(out, *inputs) == out.shape, "the op is not elementwise")
    launch_into(plan, "Tanh", [contiguous(plan, tensor) for tensor in inputs], out)
    return outputs[1:]


def _reduction(plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Inputs of the largest shape are combined, and summed into the smallest output."""
    x, out = max(inputs, key=_size), min(outputs, key=_size)
    alike = [contiguous(plan, tensor) for tensor in inputs if tensor.shape == x.shape]
    if len(alike) > 1:
        alike = [launch_into(plan, "Mul", alike, plan.temporary(x.shape, x.dtype))]
    checks.require(x.elements % out.elements == 0, "the op is no reduction")
    rows = alike[0].view((out.elements, x.elements // out.elements, 1))
    plan.launch("ReduceSum", [rows], [plan.temporary((out.elements, 1), x.dtype)])
    return [tensor for tensor in outputs if tensor.elements > out.elements]


def _sort(plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    x = contiguous(plan, inputs[0])
    plan.launch("Sort", [x], [plan.temporary(x.shape, dtype) for dtype in (x.dtype, dt.INT32)])
    return outputs


def _scan(plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    x = as_dtype(plan, inputs[0], dt.FLOAT32)
    plan.launch("Cumsum", [x], [plan.temporary(x.shape, x.dtype)], dim=max(0, x.ndim - 1))
    return outputs


def _window(plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """An average pool, or its gradient for an op that enlarges the image."""
    source, out = contiguous(plan, inputs[0]), outputs[0].view(outputs[0].shape)
    checks.require(source.shape[:2] == out.shape[:2] and out.ndim > 2, "these are not images")
    small, large = sorted((source, out), key=_size)
    pool(plan, "AvgPool", large, small, 0, backward=large is out)
    return outputs[1:]


def _matmul(plan: Plan, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The first input's rows times the second, whichever way that is stored."""
    checks.require(len(inputs) > 1 and inputs[0].ndim > 1 < outputs[0].ndim, "it is no matmul")
    left, out = contiguous(plan, inputs[0]), outputs[0].view(outputs[0].shape)
    right = plan.temporary((*left.shape[:-2], left.shape[-1], out.shape[-1]), left.dtype)
    checks.require(left.shape[:-1] == out.shape[:-1], "it is no matmul")
    plan.launch("BatchMatMulV2" if left.ndim > 2 else "MatMulV2", [left, right], [out])
    return outputs[1:]


def _size(tensor: Tensor) -> int:
    return tensor.elements


STAND_INS: dict[str, StandIn] = {
    "elementwise": _elementwise,
    "reduction": _reduction,
    "sort": _sort,
    "scan": _scan,
    "window": _window,
    "matmul": _matmul,
}
