"""The operands of a quantised matmul: their formats, their scales, and the product's values."""

from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.matmul.cube_core import unpacked
from npusim.ops.call_plan import Plan
from npusim.ops.cube.matmul_ops import readable
from npusim.ops.fused import narrow
from npusim.ops.fused.hosted import Read, one_of, stand_in, unmodelled

E8M0 = "float8_e8m0"
_MX_BLOCK = 32


class Factor(NamedTuple):
    """Matrices whose elements may hold several values, along the axis that is dense."""

    tensor: Tensor
    format: str

    @classmethod
    def of(cls, plan: Plan, name: str, tensor: Tensor, format: str | None = None) -> "Factor":
        require(tensor.ndim > 1, f"{name} must have at least 2 dimensions")
        if format and format != tensor.dtype.name:
            narrow.require_format(
                plan, f"{name}_dtype", format, ("int4", "hifloat8", *narrow.FLOAT4)
            )
        format = format or ("int4" if tensor.dtype is dt.INT32 else tensor.dtype.name)
        cause = f"{name} is {tensor.dtype}, which does not hold {format}; give its dtype argument"
        require(format != "uint8" and tensor.dtype is narrow.holder(format), cause)
        return cls(tensor, format)

    @property
    def packed_axis(self) -> int:
        return -2 if self.tensor.strides[-2] == 1 != self.tensor.strides[-1] else -1

    @property
    def shape(self) -> Shape:
        shape = list(self.tensor.shape)
        shape[self.packed_axis] *= narrow.packing(self.format)
        return tuple(shape)

    @property
    def is_plain(self) -> bool:
        return self.format == self.tensor.dtype.name

    def values(self, read: Read, *index: int) -> Any:
        tensor = self.tensor.select(0, *index) if index else self.tensor
        return narrow.decode(read(tensor), self.format, self.packed_axis)

    def timed(self, plan: Plan, dtype: DType, inner_axis: int, share: int = 1) -> Tensor:
        """What the cube reads: elements of `dtype`, `share` times fewer along the inner axis."""
        if self.is_plain:
            return readable(plan, self.tensor)
        *batch, rows, columns = self.shape
        sides = [rows, columns]
        sides[inner_axis] = ceil_div(sides[inner_axis], share)
        if self.packed_axis == -1:
            return stand_in(plan, self.tensor, (*batch, *sides), dtype)
        stored = stand_in(plan, self.tensor, (*batch, *sides[::-1]), dtype)
        return stored.permute(*range(len(batch)), len(batch) + 1, len(batch))


def cube_operands(plan: Plan, left: Factor, right: Factor) -> tuple[Tensor, Tensor]:
    """Operands of one dtype that the cube multiplies, which take the time of these."""
    cause = f"the shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied"
    require(left.shape[-1] == right.shape[-2] > 0, cause)
    families = {
        "int" if "int" in f.format else "fp" if f.tensor.dtype.size_bytes == 1 else f.format
        for f in (left, right)
    }
    require(len(families) == 1, f"{left.format} cannot be multiplied by {right.format}")
    own = dt.INT8 if "int" in left.format else dt.FLOAT8_E4M3
    dtype = left.tensor.dtype if left.is_plain else own
    share = 2 if min(narrow.packing(f.format) for f in (left, right)) > 1 else 1
    if not (left.is_plain and right.is_plain):
        depth = ", at half the depth" * (share > 1)
        plan.note(f"{left.format} times {right.format} is timed as {dtype}{depth}.")
    a, b = left.timed(plan, dtype, -1, share), right.timed(plan, dtype, -2, share)
    return a._replace(dtype=dtype), b._replace(dtype=dtype)


def scale_format(name: str, scale: Tensor | None, format: str | None) -> str | None:
    if scale and format:
        one_of(f"{name}_dtype", format, (E8M0, scale.dtype.name))
    is_bytes = bool(scale and scale.dtype is dt.UINT8)
    require(
        is_bytes == bool(scale and format == E8M0), f"{name} is uint8 just if its dtype is {E8M0}"
    )
    return E8M0 if is_bytes else None


def require_scale(name: str, shape: Shape, matrix: Shape, inner_axis: int, is_mx: bool) -> None:
    """A scale is for the whole matrix, for each of its lines along the inner axis, or by blocks."""
    lines = matrix[-3 - inner_axis]
    if is_mx:
        wanted = (*narrow.blocked_shape(matrix[-2:], {inner_axis: 2 * _MX_BLOCK}), 2)
        require(
            shape[-3:] == wanted, f"{name} has shape {list(shape)}, but must have {list(wanted)}"
        )
    elif len(shape) < 2:
        require(shape in ((), (1,), (lines,)), f"{name} must have 1 or {lines} elements")
    else:
        fits = all(0 < n <= full for n, full in zip(shape[-2:], matrix[-2:], strict=True))
        require(fits, f"{name} has shape {list(shape)}, which does not fit {list(matrix)}")


def by_element(scale: Array, shape: Shape, inner_axis: int, sizes: Shape = (0, 0)) -> Any:
    """A scale that broadcasts to matrices. The shapes give a block's size if need be."""
    if scale.dtype == np.uint8:
        pairs = np.moveaxis(narrow.decode(scale, E8M0), inner_axis - 1, -2)
        blocks = pairs.reshape(*pairs.shape[:-2], -1).swapaxes(-1, inner_axis)
        return narrow.spread(blocks, {inner_axis: _MX_BLOCK}, shape)
    scale = unpacked(scale)
    if scale.ndim < 2:
        return scale.reshape((-1, 1) if inner_axis == -1 else (1, -1))
    for axis, size in zip((-2, -1), sizes, strict=True):
        count = scale.shape[axis]
        even, spare = divmod(shape[axis], count)
        size = size or (1 << even.bit_length() if spare else even)
        require(count in (1, ceil_div(shape[axis], size)), f"{count} blocks of {size} do not fit")
        scale = narrow.spread(scale, {axis: size}, shape) if count > 1 else scale
    return scale


def scaled_product(a: Array, b: Array, left: Any, right: Any, bias: Array | None) -> Any:
    """`(a * left) @ (b * right)`. An integer bias joins the sums first, and a float one last."""
    early, late = (bias, 0) if bias is not None and bias.dtype.kind == "i" else (0, bias)
    if np.ndim(left) and left.shape[-1] > 1:
        a, left = a * left, 1
    if np.ndim(right) and right.shape[-2] > 1:
        b, right = b * right, 1
    unmodelled(
        "of int32 with scales by block", bias=np.ndim(early) and "f" in a.dtype.kind + b.dtype.kind
    )
    # Sums of integers are exact in float64.
    working = np.float64 if a.dtype.kind == "i" else np.float32
    sums = a.astype(working, copy=False) @ b.astype(working, copy=False) + early
    return sums * right * left + (0 if late is None else late)


def stored(values: Array, dtype: DType) -> Array:
    return narrow.encode(values, "int8").reshape(values.shape) if dtype is dt.INT8 else values
