"""Planning an elementwise op on single tensors."""

from collections.abc import Mapping
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor
from npusim.kernels.elementwise.table import Form
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, clashes, copy_into
from npusim.ops.pointwise import operand_rules as rules
from npusim.ops.pointwise.operand_rules import MASKS, meaning_of, scalar_of

_ON_BOOL = {"BitwiseAnd": "LogicalAnd", "BitwiseOr": "LogicalOr", "Invert": "LogicalNot"}


def plan_single(plan: Plan, form: Form, arguments: Mapping[str, Any]) -> Tensor:
    tensors = {n: t for n in form.operands if isinstance(t := arguments[n], Tensor)}
    if not tensors:
        checks.require_tensors(**{form.operands[0]: arguments[form.operands[0]]})
    for name, tensor in tensors.items():
        if name in MASKS:
            checks.require(tensor.dtype is dt.BOOL, f"{name} is {tensor.dtype}, but must be bool")
    tiers = tuple(_tier(name, arguments[name]) for name in form.operands if name not in MASKS)
    dtype = rules.computing_dtype(form.rule, tiers)
    gives = dt.BOOL if form.rule.gives_bool else dtype
    meaning = meaning_of(form, arguments, tuple(tensors), dtype)
    shape = checks.broadcast_shape(*tensors.values())
    out: Tensor = arguments.get("out") or plan.output(shape, gives)
    checks.require_tensors(out=out)
    checks.require_shape("out", out, shape)
    checks.require_cast("the result", gives, "the output", out.dtype)
    if not out.elements:
        return out

    inputs = [as_dtype(plan, t, _held_dtype(form, n, t, dtype)) for n, t in tensors.items()]
    is_direct = (
        out.dtype is gives and out.is_contiguous and not any(clashes(t, out) for t in inputs)
    )
    result = out if is_direct else plan.temporary(shape, gives)
    kernel = _ON_BOOL.get(form.kernel, form.kernel) if dtype is dt.BOOL else form.kernel
    plan.launch(kernel, inputs, [result], meaning)
    return out if is_direct else copy_into(plan, result, out)


def _held_dtype(form: Form, name: str, tensor: Tensor, dtype: DType) -> DType:
    if name in MASKS:
        return dt.BOOL
    is_factor = form.rule.scales and name == "other" and not tensor.ndim
    return dt.working_dtype(dtype) if is_factor and tensor.dtype is not dtype else dtype


def _tier(name: str, operand: Any) -> tuple[int, DType]:
    if isinstance(operand, Tensor):
        return rules.TENSOR if operand.shape else rules.DIMENSIONLESS, operand.dtype
    return rules.NUMBER, scalar_of(name, operand).dtype
