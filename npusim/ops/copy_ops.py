"""Copies, casts and transpositions."""

from collections.abc import Sequence
from math import prod

from npusim.base.dtypes import DType, dtype_of
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import clashes, contiguous, copy_into, memory_order, move
from npusim.ops.registry import op
from npusim.program.buffers import BLOCK_BYTES


@op("aclnnInplaceCopy")
def inplace_copy(plan: Plan, self: Tensor, src: Tensor) -> Tensor:
    """Copy `src`, broadcast and converted, into any view."""
    checks.require_tensors(self=self, src=src)
    if src.shape != self.shape:
        checks.require_shape("self", self, checks.broadcast_shape(self, src))
    if not self.elements:
        return self
    source, target = src.expand(self.shape), self
    if not target.is_contiguous and source.strides == target.strides:
        order = memory_order(target)
        source, target = source.permute(*order), target.permute(*order)
    if source.is_contiguous:
        if clashes(source, target):
            source = move(plan, "TensorMove", source, plan.temporary(source.shape, source.dtype))
    elif target.is_contiguous and source.dtype is target.dtype and not clashes(source, target):
        contiguous(plan, source, into=target)
        return self
    copy_into(plan, contiguous(plan, source), target)
    return self


@op("aclnnCast")
def cast(plan: Plan, self: Tensor, dtype: DType, out: Tensor | None = None) -> Tensor:
    checks.require_tensors(self=self, out=out or self)
    dtype = dtype_of(dtype)
    out = out or plan.output(self.shape, dtype)
    checks.require(out.dtype is dtype, f"out is {out.dtype}, but dtype is {dtype}")
    checks.require_shape("out", out, self.shape)
    return inplace_copy(plan, out, self)


@op("aclnnPermute")
def permute(plan: Plan, self: Tensor, dims: Sequence[int], out: Tensor | None = None) -> Tensor:
    """A dense copy with the axes in the order of `dims`."""
    checks.require_tensors(self=self, out=out or self)
    axes = [dim + self.ndim if dim < 0 else dim for dim in dims]
    cause = f"dims is {list(dims)}, but must name each of the {self.ndim} axes once"
    checks.require(sorted(axes) == list(range(self.ndim)), cause)
    view = self.permute(*axes)
    out = out or plan.output(view.shape, view.dtype)
    checks.require_shape("out", out, view.shape)
    return inplace_copy(plan, out, view)


@op("TransData")
def trans_data(plan: Plan, plain: Tensor, blocked: Tensor, format: str, to_blocked: bool) -> Tensor:
    """Timing alone. `blocked` has its stored shape, and `plain` has its channels on axis 1."""
    source, target = (plain, blocked) if to_blocked else (blocked, plain)
    plan.launch("TransData", [source], [target], format=format, to_blocked=to_blocked)
    return target


@op("aclnnNpuFormatCast")
def format_cast(plan: Plan, plain: Tensor, format: str, to_blocked: bool = True) -> list[Tensor]:
    """Timing alone: a TransData between `plain` and its padded blocks, which are not kept."""
    checks.require_tensors(plain=plain)
    plan.values = "host"
    if not plain.elements:
        return []
    lanes, edge = max(1, BLOCK_BYTES // plain.dtype.size_bytes), plan.product.cube.edge
    plain = contiguous(plan, plain)
    plain = plain if plain.ndim > 1 else plain.view((1, plain.elements))
    if format == "FRACTAL_NZ":
        *batch, rows, columns = plain.shape
        shape = prod(batch), ceil_div(columns, lanes), ceil_div(rows, edge), edge, lanes
    else:
        batch_size, channels, *pixels = plain.shape
        padded = round_up(batch_size, edge) if "FRACTAL_Z" in format else batch_size
        shape = padded, ceil_div(channels, lanes), 1, prod(pixels), lanes
    trans_data(plan, plain, plan.temporary(shape, plain.dtype), format, to_blocked)
    return []
