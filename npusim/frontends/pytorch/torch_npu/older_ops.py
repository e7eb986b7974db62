"""The vendor's older functions that are PyTorch's own under other names, and are timed as those."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_Ints = Sequence[int]


def _dense(view: Tensor) -> Tensor:
    return view.clone(memory_format=torch.contiguous_format)


def npu_broadcast(self: Tensor, size: _Ints) -> Tensor:
    return _dense(self.expand(size))


def npu_transpose(self: Tensor, perm: _Ints, require_contiguous: bool = True) -> Tensor:
    return _dense(self.permute(*perm))


def npu_confusion_transpose(
    self: Tensor, perm: _Ints, shape: _Ints, transpose_first: bool
) -> Tensor:
    if transpose_first:
        return npu_transpose(self, perm).view(*shape)
    return npu_transpose(self.reshape(*shape), perm)


def npu_indexing(self: Tensor, begin: _Ints, end: _Ints, strides: _Ints) -> Tensor:
    """The vendor's five masks are not taken."""
    return _dense(self[tuple(map(slice, begin, end, strides))])


def npu_slice(self: Tensor, offsets: _Ints, size: _Ints) -> Tensor:
    """A size of -1 reaches the end."""
    ends = (None if n == -1 else start + n for start, n in zip(offsets, size, strict=True))
    return _dense(self[tuple(map(slice, offsets, ends))])


def npu_one_hot(
    self: Tensor, num_classes: int = -1, depth: int = 1, on_value: Any = 1, off_value: Any = 0
) -> Tensor:
    """Despite its name, `num_classes` is the axis of the result that has `depth` classes."""
    is_on = self[..., None] == torch.arange(depth, dtype=self.dtype, device=self.device)
    return torch.where(is_on.movedim(-1, num_classes), float(on_value), float(off_value))


def npu_sort_v2(self: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return self.sort(dim, descending).values


def npu_max(self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    values, indices = self.max(dim, keepdim)
    return values, indices.int()


def npu_min(self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    values, indices = self.min(dim, keepdim)
    return values, indices.int()


def npu_gelu(self: Tensor, *, approximate: str = "none") -> Tensor:
    return functional.gelu(self, approximate=approximate)


def npu_bmmV2(self: Tensor, mat2: Tensor, output_sizes: _Ints) -> Tensor:
    product = self @ mat2
    return product.view(*output_sizes) if output_sizes else product


def npu_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(input, weight, bias)


def npu_mish(self: Tensor) -> Tensor:
    return functional.mish(self)


def npu_silu(self: Tensor) -> Tensor:
    return functional.silu(self)


def npu_renorm_backward(grad: Tensor, self: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    with torch.enable_grad():
        leaf = self.detach().requires_grad_()
        return torch.autograd.grad(leaf.renorm(p, dim, maxnorm), leaf, grad)[0]
