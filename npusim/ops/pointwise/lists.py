"""Planning an elementwise op on lists of tensors: the `aclnnForeach` forms."""

from collections.abc import Mapping, Sequence
from typing import Any

from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.kernels.elementwise.table import Form
from npusim.ops import checks
from npusim.ops.aclnn.foreach import MAX_TENSORS, launch_lists
from npusim.ops.call_plan import Plan
from npusim.ops.pointwise.operand_rules import meaning_of, scalar_of
from npusim.ops.promotion import CORE_FLOATS


def plan_lists(plan: Plan, form: Form, arguments: Mapping[str, Any]) -> list[Tensor]:
    """An argument is a list of tensors, a list of numbers, a number, or a tensor of one."""
    given = {key: value for key, value in arguments.items() if value is not None}
    lists = {key: value for key, value in given.items() if type(value) in (list, tuple)}
    tensors = {key: value for key, value in lists.items() if _holds_tensors(value)}
    if "out" in given and "out" not in tensors:
        raise InputError("out must be a list of tensors")
    first = check_lists(plan, lists, form.operands[0])
    if not first:
        return []
    dtype, tiled = first[0].dtype, [key for key in form.operands if key in tensors]
    numbers = {key: value for key, value in lists.items() if key not in tensors}
    held = {key: given[key] for key in form.operands if isinstance(given[key], Tensor)}
    for key, tensor in held.items():
        checks.require(tensor.elements == 1, f"{key} has {tensor.elements} elements, not one")
        checks.require(tensor.dtype in CORE_FLOATS, f"{key} is {tensor.dtype}; use float32")
    for key in given.keys() - {*tiled, *held, "out"}:
        for number in numbers.get(key, [given[key]]):
            checks.require_cast(key, scalar_of(key, number).dtype, "the lists' dtype", dtype)

    members = [
        given | {k: v[n] for k, v in numbers.items()} for n in range(len(first) if numbers else 1)
    ]
    meanings = [meaning_of(form, each, [*tiled, *held], dtype) for each in members]
    meanings *= len(first) // len(meanings)
    kernel = f"Foreach{form.name}{_ending(form, len(tiled), bool(numbers))}"
    results = list(tensors.get("out") or [plan.output(t.shape, dtype) for t in first])
    for start in range(0, len(first), MAX_TENSORS):
        part = slice(start, start + MAX_TENSORS)
        inputs = [tensors[key][part] for key in tiled]
        launch_lists(plan, kernel, inputs, results[part], meanings[part], *held.values())
    return results


def _holds_tensors(items: Any) -> bool:
    return type(items) in (list, tuple) and all(isinstance(item, Tensor) for item in items)


def _ending(form: Form, lists: int, has_numbers: bool) -> str:
    """The ending of the vendor's name for the kernel."""
    if has_numbers:
        return "ScalarList"
    if len(form.operands) == 1:
        return ""
    return "List" if lists == len(form.operands) and "value" not in form.settings else "Scalar"


def check_lists(plan: Plan, lists: Mapping[str, Any], leader: str) -> Sequence[Tensor]:
    """The list named `leader`, once the others are seen to match it."""
    cause = f"{plan.product.name} has no foreach ops; use an A2, A3 or 950"
    checks.require("Foreach" in plan.product.library.kernels, cause)
    tensors = {key: value for key, value in lists.items() if _holds_tensors(value)}
    if leader not in tensors:
        raise InputError(f"{leader} must be a list of tensors")
    first: Sequence[Tensor] = tensors[leader]
    for key, items in lists.items():
        checks.require(len(items) == len(first), f"{key} has {len(items)} items, not {len(first)}")
    if not first:
        return first
    dtype = first[0].dtype
    checks.require(
        dtype in CORE_FLOATS, f"{leader}[0] is {dtype}; use float32, float16 or bfloat16"
    )
    for key, items in tensors.items():
        for index, (tensor, model) in enumerate(zip(items, first, strict=True)):
            if tensor.dtype is not dtype or tensor.shape != model.shape:
                checks.require_shape(f"{key}[{index}]", tensor, model.shape)
                checks.require(False, f"{key}[{index}] is {tensor.dtype}; use {dtype} throughout")
    return first
