"""Matmuls, each under the name of the op that the vendor's stack calls for it."""

from functools import partial
from math import prod
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.errors import PARAM_INVALID, UnsupportedError
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch import switches
from npusim.frontends.pytorch.translation import Launcher, aten, translates
from npusim.ops.promotion import CORE_FLOATS


def _floats(first: Tensor, *others: Tensor) -> bool:
    """Whether the cube takes these. PyTorch raises its own error for mixed dtypes."""
    is_alike = all(other.dtype is first.dtype for other in others)
    if is_alike and first.dtype not in CORE_FLOATS:
        cause = f"the operands of a matmul are {first.dtype}; use float16, bfloat16 or float32"
        raise UnsupportedError(cause, PARAM_INVALID)
    return is_alike


def _multiply(name: str, launch: Launcher, /, *operands: Tensor, **scales: Number) -> Any:
    # With an alpha of 0 the matrices are not read, so a NaN in them does not spread.
    if not _floats(*operands) or scales.get("alpha") == 0:
        return NotImplemented
    options = {"hf32": True} if switches.settings.matmul_hf32 else {}
    return launch.attempt(name, *operands, **scales, **options, out=launch.out)


for _name in ("Mm", "BatchMatMul", "Mv", "Addmm", "Baddbmm", "Addmv"):
    translates(f"aclnn{_name}")(partial(_multiply, f"aclnn{_name}"))
translates(aten.matmul.default)(partial(_multiply, "aclnnMatmul"))


@translates(aten.linear.default)
def linear(launch: Launcher, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """A short cut to what PyTorch's own decomposition calls."""
    if weight.ndim != 2 or not x.ndim or launch.out:
        return NotImplemented
    if not bias:
        return _multiply("aclnnMatmul", launch, x, weight.permute(1, 0))
    if bias.ndim != 1 or not (x.ndim == 2 or x.is_contiguous):
        return NotImplemented
    rows = x if x.ndim == 2 else x.view((prod(x.shape[:-1]), x.shape[-1]))
    y = _multiply("aclnnAddmm", launch, bias, rows, weight.permute(1, 0))
    return y if y is NotImplemented else y.view((*x.shape[:-1], weight.shape[0]))


@translates(aten._int_mm.default)
def int_mm(launch: Launcher, left: Tensor, right: Tensor) -> Any:
    fits = left.dtype is right.dtype is dt.INT8 and left.ndim == right.ndim == 2
    return launch("aclnnMatmul", left, right, None, launch.out) if fits else NotImplemented
