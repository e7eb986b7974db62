"""Reductions: sums, means, variances, vector norms, extremes and their indices, any and all."""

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


def _accumulate(
    plan: Plan, kernel: str, self: Tensor, dim: Dims, keepdim: bool, dtype: DType | None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    if kernel == "ReduceMean":
        checks.require(dtype.kind == "float", "a mean needs a floating-point self or dtype")
    out = reduced(plan, self, axes, keepdim, dtype)
    empty = {"ReduceSum": 0, "ReduceMean": math.nan, "ReduceProd": 1}[kernel]
    reduce_into(plan, kernel, self, axes, [out], empty, dtype)
    return out


@op_with_out("aclnnReduceSum", aten="sum sum.dim_IntList")
def reduce_sum(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    return _accumulate(plan, "ReduceSum", self, dim, keepdim, dtype)


@op_with_out("aclnnMean", aten="mean mean.dim")
def mean(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    return _accumulate(plan, "ReduceMean", self, dim, keepdim, dtype)


@op_with_out("aclnnProdDim", aten="prod.dim_int")
def prod_along(
    plan: Plan, self: Tensor, dim: Dims, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    return _accumulate(plan, "ReduceProd", self, dim, keepdim, dtype)


@op_with_out("aclnnProd", aten="prod")
def prod_all(plan: Plan, self: Tensor, dtype: DType | None = None) -> Tensor:
    return prod_along(plan, self, None, False, dtype)


def _register_variance(name: str, aten: str, kernel: str, with_mean: bool = False) -> None:
    @op_with_out(name, aten=aten)
    def variance(
        plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
    ) -> Tensor | tuple[Tensor, ...]:
        require_real(plan, "self", self, floating=True)
        axes = axes_of(self, dim)
        results = [reduced(plan, self, axes, keepdim) for _ in range(1 + with_mean)]
        reduce_into(plan, kernel, self, axes, results, math.nan, correction=correction)
        return tuple(results) if with_mean else results[0]


_register_variance("aclnnVarCorrection", "var.correction", "ReduceVar")
_register_variance("aclnnStd", "std.correction", "ReduceStdV2")
_register_variance("aclnnVarMean", "var_mean.correction", "ReduceVar", with_mean=True)
_register_variance("aclnnStdMeanCorrection", "std_mean.correction", "ReduceStdV2", with_mean=True)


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


def _register_extreme(end: str) -> None:
    """aclnnAmax, aclnnMax, aclnnMaxDim and aclnnArgMax for "Max", and the same four for "Min"."""
    lower = end.lower()

    @op_with_out(f"aclnnA{lower}", aten=f"a{lower}")
    def along(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return _pick(plan, f"Reduce{end}", self, dim, keepdim, None)[0]

    @op_with_out(f"aclnn{end}", aten=lower)
    def overall(plan: Plan, self: Tensor) -> Tensor:
        return along(plan, self)

    @op_with_out(f"aclnn{end}Dim", aten=f"{lower}.dim", casts=True)
    def with_index(plan: Plan, self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
        return _pick(plan, f"Arg{end}WithValue", self, dim, keepdim, None, dt.INT64)

    @op_with_out(f"aclnnArg{end}", aten=f"arg{lower}", casts=True)
    def index(plan: Plan, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return _pick(plan, f"Arg{end}V2", self, dim, keepdim, dt.INT64)[0]


def _register_logical(name: str, aten: str, kernel: str) -> None:
    @op_with_out(name, aten=aten, casts=True)
    def logical(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        # PyTorch keeps uint8, which used to be its bool.
        dtype = None if getattr(self, "dtype", None) is dt.UINT8 else dt.BOOL
        return _pick(plan, kernel, self, dim, keepdim, dtype)[0]


_register_extreme("Max")
_register_extreme("Min")
_register_logical("aclnnAny", "any any.dim any.dims", "ReduceAny")
_register_logical("aclnnAll", "all all.dim all.dims", "ReduceAll")
