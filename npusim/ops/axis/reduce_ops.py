"""Reductions: sums, means, variances, vector norms, extremes and their places, any and all."""

import math

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import Dims, axes_of, reduce_into, reduced, require_real
from npusim.ops.call_plan import Plan
from npusim.ops.outputs import op_with_out


def _result_dtype(plan: Plan, self: Tensor, dtype: DType | None) -> DType:
    """Integers and bools accumulate in int64, as in PyTorch."""
    require_real(plan, "self", self)
    if dtype is None:
        return self.dtype if self.dtype.kind == "float" else dt.INT64
    dtype = dt.dtype_of(dtype)
    require_real(plan, "dtype", self._replace(dtype=dtype))
    return dtype


@op_with_out("aclnnReduceSum", aten="sum sum.dim_IntList")
def reduce_sum(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    out = reduced(plan, self, axes, keepdim, dtype)
    reduce_into(plan, "ReduceSum", self, axes, [out], 0, dtype)
    return out


@op_with_out("aclnnMean", aten="mean mean.dim")
def mean(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    checks.require(dtype.kind == "float", "a mean needs a floating-point self or dtype")
    out = reduced(plan, self, axes, keepdim, dtype)
    reduce_into(plan, "ReduceMean", self, axes, [out], math.nan, dtype)
    return out


@op_with_out("aclnnProdDim", aten="prod.dim_int")
def prod_along(
    plan: Plan, self: Tensor, dim: Dims, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    out = reduced(plan, self, axes, keepdim, dtype)
    reduce_into(plan, "ReduceProd", self, axes, [out], 1, dtype)
    return out


@op_with_out("aclnnProd", aten="prod")
def prod_all(plan: Plan, self: Tensor, dtype: DType | None = None) -> Tensor:
    return prod_along(plan, self, None, False, dtype)


def _variance(
    plan: Plan, self: Tensor, dim: Dims, correction: float, keepdim: bool, root: bool, count: int
) -> list[Tensor]:
    """The first `count` of the variance (or its root) and the mean."""
    require_real(plan, "self", self, floating=True)
    axes, kernel = axes_of(self, dim), "ReduceStdV2" if root else "ReduceVar"
    results = [reduced(plan, self, axes, keepdim) for _ in range(count)]
    reduce_into(plan, kernel, self, axes, results, math.nan, correction=correction)
    return results


@op_with_out("aclnnVarCorrection", aten="var.correction")
def variance(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Tensor:
    return _variance(plan, self, dim, correction, keepdim, root=False, count=1)[0]


@op_with_out("aclnnStd", aten="std.correction")
def deviation(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Tensor:
    return _variance(plan, self, dim, correction, keepdim, root=True, count=1)[0]


@op_with_out("aclnnVarMean", aten="var_mean.correction")
def variance_and_mean(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> tuple[Tensor, ...]:
    return tuple(_variance(plan, self, dim, correction, keepdim, root=False, count=2))


@op_with_out("aclnnStdMeanCorrection", aten="std_mean.correction")
def deviation_and_mean(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> tuple[Tensor, ...]:
    return tuple(_variance(plan, self, dim, correction, keepdim, root=True, count=2))


@op_with_out("aclnnLinalgVectorNorm", aten="linalg_vector_norm")
def vector_norm(
    plan: Plan,
    self: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    require_real(plan, "self", self, floating=True)
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    widens = dtype.kind == "float" and dtype.size_bytes > self.dtype.size_bytes
    checks.require(widens or dtype is self.dtype, f"dtype ({dtype}) cannot hold {self.dtype}")
    out = reduced(plan, self, axes, keepdim, dtype)
    empty = 0 if 0 <= ord < math.inf else None
    reduce_into(plan, "LpNormV2", self, axes, [out], empty, dtype, order=float(ord))
    return out


def _pick(
    plan: Plan, kernel: str, self: Tensor, dim: Dims, keepdim: bool, *dtypes: DType | None
) -> tuple[Tensor, ...]:
    """A result of each of `dtypes`, where None stands for that of `self`."""
    require_real(plan, "self", self)
    axes, empty = axes_of(self, dim), {"ReduceAny": False, "ReduceAll": True}.get(kernel)
    results = tuple(reduced(plan, self, axes, keepdim, dtype) for dtype in dtypes)
    reduce_into(plan, kernel, self, axes, results, empty)
    return results


def _truth(plan: Plan, kernel: str, self: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    # PyTorch keeps uint8, from the time when that was its bool.
    dtype = None if getattr(self, "dtype", None) is dt.UINT8 else dt.BOOL
    return _pick(plan, kernel, self, dim, keepdim, dtype)[0]


@op_with_out("aclnnAmax", aten="amax")
def amax(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _pick(plan, "ReduceMax", self, dim, keepdim, None)[0]


@op_with_out("aclnnAmin", aten="amin")
def amin(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _pick(plan, "ReduceMin", self, dim, keepdim, None)[0]


@op_with_out("aclnnMax", aten="max")
def largest(plan: Plan, self: Tensor) -> Tensor:
    return _pick(plan, "ReduceMax", self, None, False, None)[0]


@op_with_out("aclnnMin", aten="min")
def smallest(plan: Plan, self: Tensor) -> Tensor:
    return _pick(plan, "ReduceMin", self, None, False, None)[0]


@op_with_out("aclnnMaxDim", aten="max.dim")
def max_dim(plan: Plan, self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _pick(plan, "ArgMaxWithValue", self, dim, keepdim, None, dt.INT64)


@op_with_out("aclnnMinDim", aten="min.dim")
def min_dim(plan: Plan, self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _pick(plan, "ArgMinWithValue", self, dim, keepdim, None, dt.INT64)


@op_with_out("aclnnArgMax", aten="argmax")
def argmax(plan: Plan, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _pick(plan, "ArgMaxV2", self, dim, keepdim, dt.INT64)[0]


@op_with_out("aclnnArgMin", aten="argmin")
def argmin(plan: Plan, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _pick(plan, "ArgMinV2", self, dim, keepdim, dt.INT64)[0]


@op_with_out("aclnnAny", aten="any any.dim any.dims")
def any_true(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(plan, "ReduceAny", self, dim, keepdim)


@op_with_out("aclnnAll", aten="all all.dim all.dims")
def all_true(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(plan, "ReduceAll", self, dim, keepdim)
