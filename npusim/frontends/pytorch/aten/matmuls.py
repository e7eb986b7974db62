"""Matmuls and attention."""

from math import prod
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.errors import PARAM_INVALID, UnsupportedError
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, aten, translates
from npusim.ops.promotion import CORE_FLOATS


def _floats(first: Tensor, *others: Tensor) -> bool:
    """Whether the cube takes these. PyTorch raises its own error for mixed dtypes."""
    is_alike = all(other.dtype is first.dtype for other in others)
    if is_alike and first.dtype not in CORE_FLOATS:
        cause = f"the operands of a matmul are {first.dtype}; use float16, bfloat16 or float32"
        raise UnsupportedError(cause, PARAM_INVALID)
    return is_alike


def _have_ranks(left: Tensor, right: Tensor, ranks: tuple[int, int]) -> bool:
    return (left.ndim, right.ndim) == ranks and left.shape[:-2] == right.shape[:-2]


def _matmul(launch: Launcher, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Any:
    if left.ndim > 2 and right.ndim == 2 and left.is_contiguous and not launch.out:
        rows = left.view((prod(left.shape[:-1]), left.shape[-1]))
        return launch("aclnnMatmul", rows, right, bias).view((*left.shape[:-1], right.shape[1]))
    return launch("aclnnMatmul", left, right, bias, launch.out)


def _translate(plain: Any, adding: Any, ranks: tuple[int, int]) -> None:
    """A matmul of operands with these ranks, and its form with an addend."""

    @translates(plain)
    def multiply(launch: Launcher, left: Tensor, right: Tensor) -> Any:
        fits = _floats(left, right) and _have_ranks(left, right, ranks)
        return _matmul(launch, left, right) if fits else NotImplemented

    @translates(adding)
    def add_matmul(
        launch: Launcher,
        self: Tensor,
        left: Tensor,
        right: Tensor,
        beta: Number = 1,
        alpha: Number = 1,
    ) -> Any:
        # With an alpha of 0 the operands are not read, so a NaN in them does not spread.
        if not (alpha and _floats(self, left, right) and _have_ranks(left, right, ranks)):
            return NotImplemented
        shape = (*left.shape[:-1], *right.shape[ranks[0] - 1 :])
        axes = zip(reversed(self.shape), reversed(shape), strict=False)
        if self.ndim > len(shape) or any(own not in (1, full) for own, full in axes):
            return NotImplemented
        if alpha == 1 and beta == 0:
            return _matmul(launch, left, right)
        if alpha == beta == 1 and right.ndim > 1 and self.shape == shape[-1:]:
            return _matmul(launch, left, right, self)
        # Both terms stay in float32, since either may overflow float16 where the result does not.
        multiplied = launch("aclnnMatmul", left, right, out=launch.empty(shape, dt.FLOAT32))
        out = launch.out or launch.empty(shape, self.dtype)
        if beta == 0:
            return launch("aclnnMuls", multiplied, alpha, out=out)
        if beta != 1:
            wide = self if self.dtype is dt.FLOAT32 else launch("aclnnCast", self, dt.FLOAT32)
            self = launch("aclnnMuls", wide, beta)
        return launch("aclnnAdd", self, multiplied, alpha, out)


_translate(aten.mm.default, aten.addmm.default, (2, 2))
_translate(aten.bmm.default, aten.baddbmm.default, (3, 3))
_translate(aten.mv.default, aten.addmv.default, (2, 1))


@translates(aten.matmul.default)
def matmul(launch: Launcher, left: Tensor, right: Tensor) -> Any:
    fits = _floats(left, right) and left.ndim > 1 and right.ndim > 1
    return _matmul(launch, left, right) if fits else NotImplemented


@translates(aten.linear.default)
def linear(launch: Launcher, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if not _floats(x, weight, bias or x) or weight.ndim != 2 or not x.ndim:
        return NotImplemented
    if bias and bias.shape != weight.shape[:1]:
        return NotImplemented
    return _matmul(launch, x, weight.permute(1, 0), bias)


@translates(aten._int_mm.default)
def int_mm(launch: Launcher, left: Tensor, right: Tensor) -> Any:
    fits = left.dtype is right.dtype is dt.INT8 and _have_ranks(left, right, (2, 2))
    return _matmul(launch, left, right) if fits else NotImplemented


@translates("aclnnFlashAttentionScore")
def attention(
    launch: Launcher,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    ndim = query.ndim
    if dropout_p or not _floats(query, key, value) or not 2 <= ndim == key.ndim == value.ndim <= 4:
        return NotImplemented
    if mask and (is_causal or mask.ndim > ndim or mask.dtype not in (dt.BOOL, *CORE_FLOATS)):
        return NotImplemented
    query, key, value = (t.expand((1,) * (4 - ndim) + t.shape) for t in (query, key, value))
    batch, heads, queries, _ = query.shape
    if key.shape[:2] != value.shape[:2] or key.shape[0] != batch or not key.elements:
        return NotImplemented
    if key.shape[1] not in (1, heads) and not enable_gqa:
        return NotImplemented
    # As in PyTorch's fused kernels, the output has the query's axis order.
    if ndim == 4 and query.strides[1] < query.strides[2]:
        out = launch.empty((batch, queries, heads, value.shape[3]), query.dtype).permute(0, 2, 1, 3)
    else:
        out = launch.empty((batch, heads, queries, value.shape[3]), query.dtype)
    launch("aclnnFlashAttentionScore", query, key, value, mask, scale, is_causal, out)
    return out.view(out.shape[-ndim:], out.strides[-ndim:])
