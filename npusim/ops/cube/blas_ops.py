"""Matmuls of fixed ranks, and their forms with an addend, under the vendor's names."""

from npusim.base import dtypes as dt
from npusim.base.tensor import Number, Tensor
from npusim.ops import checks
from npusim.ops.aclnn.add import add
from npusim.ops.call_plan import Plan
from npusim.ops.cube.matmul_ops import matmul
from npusim.ops.movement import as_dtype
from npusim.ops.pointwise.forms import forms
from npusim.ops.pointwise.single import plan_single
from npusim.ops.registry import op


def _scaled(plan: Plan, tensor: Tensor, factor: Number, out: Tensor) -> Tensor:
    product = next(form for form in forms() if form.name == "Mul")
    return plan_single(plan, product, {"self": tensor, "other": factor, "out": out})


def _register(plain: str, adding: str, aten: tuple[str, str], ranks: tuple[int, int]) -> None:
    def shape_of(left: Tensor, right: Tensor) -> tuple[int, ...]:
        fits = (left.ndim, right.ndim) == ranks and left.shape[:-2] == right.shape[:-2]
        cause = f"the shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied"
        checks.require(fits, f"{cause}; give {ranks[0]} and {ranks[1]} dimensions, of one batch")
        return (*left.shape[:-1], *right.shape[ranks[0] - 1 :])

    @op(plain, aten=aten[0])
    def multiply(
        plan: Plan, self: Tensor, mat2: Tensor, out: Tensor | None = None, hf32: bool = False
    ) -> Tensor:
        checks.require_tensors(self=self, mat2=mat2)
        shape_of(self, mat2)
        return matmul(plan, self, mat2, None, out, hf32)

    @op(adding, aten=aten[1])
    def multiply_and_add(
        plan: Plan,
        self: Tensor,
        mat1: Tensor,
        mat2: Tensor,
        beta: Number = 1,
        alpha: Number = 1,
        out: Tensor | None = None,
        hf32: bool = False,
    ) -> Tensor:
        """`beta * self + alpha * (mat1 @ mat2)`. The cube itself adds a plain bias."""
        checks.require_tensors(self=self, mat1=mat1, mat2=mat2, out=out or self)
        shape = shape_of(mat1, mat2)
        out = out or plan.output(shape, mat1.dtype)
        checks.require_shape("out", out, shape)
        checks.require_shape("out", out, checks.broadcast_shape(self, out))
        if alpha == 1 and beta == 0:
            return matmul(plan, mat1, mat2, None, out, hf32)
        if alpha == beta == 1 and mat2.ndim > 1 and self.shape == shape[-1:]:
            return matmul(plan, mat1, mat2, self, out, hf32)
        # Both terms stay in float32, since either may overflow float16 where the result does not.
        product = matmul(plan, mat1, mat2, None, plan.temporary(shape, dt.FLOAT32), hf32)
        if beta == 0:
            return _scaled(plan, product, alpha, out)
        if beta != 1:
            wide = as_dtype(plan, self, dt.FLOAT32)
            self = _scaled(plan, wide, beta, plan.temporary(self.shape, dt.FLOAT32))
        return add(plan, self, product, alpha, out)


_register("aclnnMm", "aclnnAddmm", ("mm", "addmm"), (2, 2))
_register("aclnnBatchMatMul", "aclnnBaddbmm", ("bmm", "baddbmm"), (3, 3))
_register("aclnnMv", "aclnnAddmv", ("mv", "addmv"), (2, 1))
