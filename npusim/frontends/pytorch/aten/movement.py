"""Fills, ranges, joins, triangles, padding and gathers."""

from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, aten, translates


@translates(aten.fill_.Scalar, aten.fill_.Tensor)
def fill(launch: Launcher, self: Tensor, value: Tensor | Number) -> Any:
    if not isinstance(value, Tensor):
        return launch("aclnnInplaceFillScalar", self, value)
    return NotImplemented if value.ndim else launch("aclnnInplaceCopy", self, value)


@translates(aten.zero_.default)
def zero(launch: Launcher, self: Tensor) -> Any:
    return launch("aclnnInplaceZero", self)


@translates(aten.arange.default, aten.arange.start, aten.arange.start_step)
def arange(launch: Launcher, *bounds: Number, dtype: DType | None = None) -> Any:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    is_whole = all(isinstance(bound, int) for bound in bounds)
    dtype = dtype or (dt.INT64 if is_whole else launch.default_dtype)
    if dtype.kind == "int" and not is_whole:
        return NotImplemented
    return launch.attempt("aclnnArange", start, end, step, dtype, out=launch.out)


@translates(aten.cat.default)
def cat(launch: Launcher, tensors: list[Tensor], dim: int = 0) -> Any:
    return launch.attempt("aclnnCat", tensors, dim, out=launch.out)


@translates(aten.stack.default)
def stack(launch: Launcher, tensors: list[Tensor], dim: int = 0) -> Any:
    return launch.attempt("aclnnStack", tensors, dim, out=launch.out)


@translates(aten.tril.default)
def tril(launch: Launcher, self: Tensor, diagonal: int = 0) -> Any:
    return launch.attempt("aclnnTril", self, diagonal, out=launch.out)


@translates(aten.triu.default)
def triu(launch: Launcher, self: Tensor, diagonal: int = 0) -> Any:
    return launch.attempt("aclnnTriu", self, diagonal, out=launch.out)


@translates(aten.constant_pad_nd.default)
def constant_pad(launch: Launcher, self: Tensor, pad: list[int], value: Number = 0) -> Any:
    return launch.attempt("aclnnConstantPadNd", self, pad, value, out=launch.out)


@translates(aten.embedding.default)
def embedding(launch: Launcher, weight: Tensor, indices: Tensor, *for_backward: Any) -> Any:
    return launch.attempt("aclnnEmbedding", weight, indices, out=launch.out)


@translates(aten.index_select.default)
def index_select(launch: Launcher, self: Tensor, dim: int, index: Tensor) -> Any:
    return launch.attempt("aclnnIndexSelect", self, dim, index, out=launch.out)
