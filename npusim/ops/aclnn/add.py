"""aclnnAdd, aclnnAdds and their in-place forms: `self + alpha * other`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.ops import checks
from npusim.ops.aclnn.dtype_rules import require_dtype, with_scalar
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, move, produce
from npusim.ops.promotion import HALVES, converted, promote, rank, torch_result
from npusim.ops.registry import op


@op("aclnnAdd", aten="add.Tensor")
def add(
    plan: Plan, self: Tensor, other: Tensor, alpha: Scalar | Number = 1, out: Tensor | None = None
) -> Tensor:
    checks.require_tensors(self=self, other=other, out=out or self)
    alpha = Scalar.of(alpha)
    require_dtype(plan.product, "self", self.dtype)
    require_dtype(plan.product, "other", other.dtype)
    dtype = promote(self.dtype, other.dtype)
    assert dtype is not None
    out_dtype = out.dtype if out else _torch_dtype(self, other, dtype)
    _check_types(dtype, alpha, out_dtype)
    shape = checks.broadcast_shape(self, other)
    out = out or plan.output(shape, out_dtype)
    checks.require_shape("out", out, shape)
    if not out.elements:
        return out

    plain = _is_one(plan, alpha, dtype)
    mixed = plain and dtype is dt.FLOAT32 and all(t.dtype.kind == "float" for t in (self, other))
    uncast = mixed or self.dtype is other.dtype
    product = plan.product
    if plain and uncast and product.library.adds_strided and product.runs_on_core("Add", dtype):
        x, y = self, other
    else:
        x, y = (contiguous(plan, t) if mixed else as_dtype(plan, t, dtype) for t in (self, other))
    return produce(plan, out, dtype, lambda result: _add(plan, x, y, alpha, result))


@op("aclnnAdds", aten="add.Scalar")
def adds(
    plan: Plan,
    self: Tensor,
    other: Scalar | Number,
    alpha: Scalar | Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    checks.require_tensors(self=self, out=out or self)
    other, alpha = Scalar.of(other), Scalar.of(alpha)
    require_dtype(plan.product, "self", self.dtype)
    out_dtype = out.dtype if out else torch_result(self.dtype, other.dtype)
    dtype = _adds_dtype(plan, self.dtype, other, alpha, out_dtype)
    _check_types(dtype, alpha, out_dtype)
    out = out or plan.output(self.shape, out_dtype)
    checks.require_shape("out", out, self.shape)
    if not out.elements:
        return out

    x, y = as_dtype(plan, self, dtype), converted(other, dtype)
    all_true = self.dtype is dt.BOOL and other == alpha == Scalar(True, dt.BOOL)
    if all_true and out.dtype is not dt.BOOL:
        total = plan.temporary(out.shape, dt.BOOL)
        _add(plan, x, y, alpha, total)
        again = as_dtype(plan, as_dtype(plan, total, out.dtype), dt.BOOL)
        return produce(plan, out, out.dtype, lambda result: move(plan, "Cast", again, result))
    return produce(plan, out, dtype, lambda result: _add(plan, x, y, alpha, result))


@op("aclnnInplaceAdd")
def inplace_add(plan: Plan, self: Tensor, other: Tensor, alpha: Scalar | Number = 1) -> Tensor:
    return add(plan, self, other, alpha, self)


@op("aclnnInplaceAdds")
def inplace_adds(
    plan: Plan, self: Tensor, other: Scalar | Number, alpha: Scalar | Number = 1
) -> Tensor:
    return adds(plan, self, other, alpha, self)


def _torch_dtype(a: Tensor, b: Tensor, promoted: DType) -> DType:
    """In PyTorch a 0-d tensor promotes the other operand only if its dtype is of a higher kind."""
    small, large = sorted((a, b), key=lambda tensor: tensor.ndim)
    yields = small.ndim == 0 < large.ndim and rank(small.dtype) <= rank(large.dtype)
    return large.dtype if yields else promoted


def _adds_dtype(plan: Plan, tensor: DType, other: Scalar, alpha: Scalar, out: DType) -> DType:
    dtype = with_scalar(plan.product, tensor, other.dtype)
    checks.require(dtype, f"self ({tensor}) and other ({other.dtype}) have no common dtype")
    assert dtype is not None
    if not plan.product.library.promotes_as_torch:
        narrowed = tensor.kind in ("bool", "int") and (other.dtype, out) == (dt.FLOAT64, dt.FLOAT32)
        return dt.FLOAT32 if narrowed else dtype
    require_dtype(plan.product, "the sum", dtype)

    def moved(scalar: Scalar) -> bool:
        return abs(float(converted(scalar, dtype)) - float(converted(scalar, dt.FLOAT32))) > 2**-23

    return dt.FLOAT32 if dtype in HALVES and (moved(other) or moved(alpha)) else dtype


def _check_types(dtype: DType, alpha: Scalar, out: DType) -> None:
    if (dtype.kind, alpha.dtype.kind) != ("bool", "int"):
        checks.require_cast("alpha", alpha.dtype, "the dtype of the sum", dtype)
    checks.require_cast("the sum", dtype, "the output", out)


def _is_one(plan: Plan, alpha: Scalar, dtype: DType) -> bool:
    if plan.product.library.promotes_as_torch and "complex" in (dtype.kind, alpha.dtype.kind):
        return False
    exact = plan.product.library.promotes_as_torch and dtype is dt.FLOAT64
    return bool(converted(alpha, dt.COMPLEX128 if exact else dt.COMPLEX64) == 1)


def _add(plan: Plan, x: Tensor, y: Tensor | Array, alpha: Scalar, out: Tensor) -> None:
    """`y` is a tensor, or a scalar that is passed as a kernel argument."""
    dtype, runs_on_core = out.dtype, plan.product.runs_on_core

    def run(kernel: str, function: Callable[[Array, Array], Any]) -> None:
        if isinstance(y, Tensor):
            plan.launch(kernel, [x, y], [out], function)
        else:
            addend = widened(y)
            plan.launch(kernel, [x], [out], lambda tile: function(tile, addend))

    if _is_one(plan, alpha, dtype):
        run("Add", np.add)
    elif runs_on_core("Axpy", dtype):
        # The vendor's page for Adds warns of a loss above 2^24, and offers Add as the way out.
        lossy = dtype is dt.INT32 and not isinstance(y, Tensor)
        scale = converted(alpha, dt.FLOAT32 if lossy else dt.working_dtype(dtype))
        run("Axpy", lambda a, b: _axpy_through_float(a, b, scale) if lossy else a + scale * b)
    elif runs_on_core("AxpyV2", dtype):
        scale = converted(alpha, dtype)
        run("AxpyV2", lambda a, b: a + scale * b)
    else:
        y = _scaled(plan, y, widened(converted(alpha, dtype)), dtype)
        run("Add", np.add)


def _axpy_through_float(x: Array, y: Array, scale: Array) -> Array:
    total = x.astype(np.float32) + scale * y.astype(np.float32)
    limits = np.iinfo(np.int32)
    return np.clip(total.astype(np.float64), limits.min, limits.max)  # type: ignore[no-any-return]


def _scaled(plan: Plan, y: Tensor | Array, scale: Array, dtype: DType) -> Tensor:
    scaled = plan.temporary(y.shape if isinstance(y, Tensor) else (), dtype)
    if isinstance(y, Tensor):
        plan.launch("Mul", [y], [scaled], lambda tile: tile * scale)
    else:
        plan.launch("Mul", [], [scaled], lambda: widened(y) * scale)
    return scaled
