"""Fills, ranges and embeddings."""

from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, translates


@translates("aclnnInplaceFillScalar")
def fill(launch: Launcher, self: Tensor, value: Tensor | Number) -> Any:
    if not isinstance(value, Tensor):
        return launch("aclnnInplaceFillScalar", self, value)
    return NotImplemented if value.ndim else launch("aclnnInplaceCopy", self, value)


@translates("aclnnArange")
def arange(launch: Launcher, *bounds: Number, dtype: DType | None = None) -> Any:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    is_whole = all(isinstance(bound, int) for bound in bounds)
    dtype = dtype or (dt.INT64 if is_whole else launch.default_dtype)
    if dtype.kind == "int" and not is_whole:
        return NotImplemented
    return launch.attempt("aclnnArange", start, end, step, dtype, out=launch.out)


@translates("aclnnEmbedding")
def embedding(launch: Launcher, weight: Tensor, indices: Tensor, *for_backward: Any) -> Any:
    return launch.attempt("aclnnEmbedding", weight, indices, out=launch.out)
