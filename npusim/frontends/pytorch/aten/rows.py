"""Reductions, softmax and norms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, aten, translates
from npusim.ops.rows.axes import Dims


def _direct(name: str, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    return launch.attempt(name, *args, **kwargs)


def _accumulate(name: str, launch: Launcher, /, *args: Any, dtype: DType | None = None) -> Any:
    """An `out=` tensor sets the dtype to accumulate in."""
    return launch.attempt(name, *args, dtype=dtype or (launch.out and launch.out.dtype))


def _truth(name: str, launch: Launcher, self: Tensor, dim: Dims = None, *rest: bool) -> Any:
    # Here alone, an empty list means no axis.
    return NotImplemented if dim in ([], ()) else launch.attempt(name, self, dim, *rest)


def _variance(
    name: str,
    launch: Launcher,
    self: Tensor,
    dim: Dims = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Any:
    return launch.attempt(name, self, dim, 1 if correction is None else correction, keepdim)


def _softmax(name: str, launch: Launcher, self: Tensor, dim: int, half_to_float: bool) -> Any:
    return NotImplemented if half_to_float else launch.attempt(name, self, dim)


def _softmax_backward(
    name: str, launch: Launcher, grad: Tensor, output: Tensor, dim: int, input_dtype: DType
) -> Any:
    return launch.attempt(name, grad, output, dim) if input_dtype is grad.dtype else NotImplemented


_FAMILIES: list[tuple[Any, ...]] = [
    (_accumulate, "aclnnReduceSum", aten.sum.default, aten.sum.dim_IntList),
    (_accumulate, "aclnnMean", aten.mean.default, aten.mean.dim),
    (_accumulate, "aclnnProd", aten.prod.default),
    (_accumulate, "aclnnProdDim", aten.prod.dim_int),
    (_direct, "aclnnLinalgVectorNorm", aten.linalg_vector_norm.default),
    (_direct, "aclnnAmax", aten.amax.default),
    (_direct, "aclnnAmin", aten.amin.default),
    (_direct, "aclnnMax", aten.max.default),
    (_direct, "aclnnMin", aten.min.default),
    (_direct, "aclnnMaxDim", aten.max.dim),
    (_direct, "aclnnMinDim", aten.min.dim),
    (_direct, "aclnnArgMax", aten.argmax.default),
    (_direct, "aclnnArgMin", aten.argmin.default),
    (_truth, "aclnnAny", aten.any.default, aten.any.dim, aten.any.dims),
    (_truth, "aclnnAll", aten.all.default, aten.all.dim, aten.all.dims),
    (_variance, "aclnnVarCorrection", aten.var.correction),
    (_variance, "aclnnStd", aten.std.correction),
    (_variance, "aclnnVarMean", aten.var_mean.correction),
    (_variance, "aclnnStdMeanCorrection", aten.std_mean.correction),
    (_softmax, "aclnnSoftmax", aten._softmax.default),
    (_softmax, "aclnnLogSoftmax", aten._log_softmax.default),
    (_softmax_backward, "aclnnSoftmaxBackward", aten._softmax_backward_data.default),
    (_softmax_backward, "aclnnLogSoftmaxBackward", aten._log_softmax_backward_data.default),
]
for _family, _name, *_overloads in _FAMILIES:
    translates(*_overloads)(partial(_family, _name))


@translates(aten._safe_softmax.default)
def safe_softmax(launch: Launcher, self: Tensor, dim: int, dtype: DType | None = None) -> Any:
    if dtype not in (None, self.dtype):
        return NotImplemented
    return launch.attempt("SafeSoftmax", self, dim)


@translates(aten.native_layer_norm.default)
def layer_norm(launch: Launcher, *args: Any) -> Any:
    return launch.attempt("aclnnLayerNorm", *args)


@translates(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    launch: Launcher,
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Any:
    return launch.attempt("aclnnLayerNormBackward", grad, x, shape, mean, rstd, weight, wanted)


@translates(aten._fused_rms_norm.default)
def rms_norm(
    launch: Launcher, x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: Number | None
) -> Any:
    if eps is None:
        eps = 2.0**-52 if x.dtype is dt.FLOAT64 else 2.0**-23
    return launch.attempt("aclnnRmsNorm", x, weight, eps, shape) if shape else NotImplemented


@translates(aten._fused_rms_norm_backward.default)
def rms_norm_backward(
    launch: Launcher,
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    rstd: Tensor,
    weight: Tensor | None,
    wanted: Sequence[bool],
) -> Any:
    return launch("aclnnRmsNormGrad", grad, x, rstd, weight, shape, wanted)
