"""Reductions, softmax and norms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Tensor
from npusim.frontends.pytorch.translation import Launcher, Translation, translates
from npusim.ops.axis.axes import Dims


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
    wide = launch("aclnnCast", self, dt.FLOAT32) if half_to_float else self
    return launch.attempt(name, wide, dim)


def _softmax_backward(
    name: str, launch: Launcher, grad: Tensor, output: Tensor, dim: int, input_dtype: DType
) -> Any:
    if input_dtype is grad.dtype:
        return launch.attempt(name, grad, output, dim)
    return launch("aclnnCast", launch(name, grad, output, dim), input_dtype)


def _share(translation: Translation, *names: str) -> None:
    for name in names:
        translates(name)(partial(translation, name))


_share(_accumulate, "aclnnReduceSum", "aclnnMean", "aclnnProd", "aclnnProdDim")
_share(_truth, "aclnnAny", "aclnnAll")
_share(_variance, "aclnnVarCorrection", "aclnnStd", "aclnnVarMean", "aclnnStdMeanCorrection")
_share(_softmax, "aclnnSoftmax", "aclnnLogSoftmax")
_share(_softmax_backward, "aclnnSoftmaxBackward", "aclnnLogSoftmaxBackward")


@translates("SafeSoftmax")
def safe_softmax(launch: Launcher, self: Tensor, dim: int, dtype: DType | None = None) -> Any:
    if dtype not in (None, self.dtype):
        return NotImplemented
    return launch.attempt("SafeSoftmax", self, dim)


@translates("aclnnLayerNorm")
def layer_norm(launch: Launcher, x: Tensor, *args: Any) -> Any:
    """The statistics have the dtype of the parameters, which is the input's or float32."""
    _shape, weight, bias, _eps = args
    return launch.attempt("aclnnLayerNorm", x, *args, statistics_dtype=(weight or bias or x).dtype)


@translates("aclnnLayerNormBackward")
def layer_norm_backward(launch: Launcher, *args: Any) -> Any:
    grad, x, shape, mean, rstd, weight, _bias, wanted = args
    return launch.attempt("aclnnLayerNormBackward", grad, x, shape, mean, rstd, weight, wanted)


@translates("aclnnRmsNorm")
def rms_norm(
    launch: Launcher, x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: Number | None
) -> Any:
    if eps is None:
        eps = 2.0**-52 if x.dtype is dt.FLOAT64 else 2.0**-23
    return launch.attempt("aclnnRmsNorm", x, weight, eps, shape) if shape else NotImplemented


@translates("aclnnRmsNormGrad")
def rms_norm_backward(launch: Launcher, *args: Any) -> Any:
    grad, x, shape, rstd, weight, wanted = args
    if x.ndim != 1:
        return launch("aclnnRmsNormGrad", grad, x, rstd, weight, shape, wanted)
    # The vendor's op takes no lone row.
    rows = (t.expand((1, *t.shape)) for t in (grad, x, rstd))
    dx, dgamma = launch("aclnnRmsNormGrad", *rows, weight, shape, wanted)
    return dx and dx.view(x.shape), dgamma
