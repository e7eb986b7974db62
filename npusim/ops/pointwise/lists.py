"""Planning an elementwise op on lists of tensors: the `aclnnForeach` forms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.list_tiler import foreach
from npusim.ops import checks
from npusim.ops.aclnn.foreach import MAX_TENSORS
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.pointwise.entry import CHAIN_NOTE, Entry, scalar_of
from npusim.ops.promotion import CORE_FLOATS


def plan_lists(plan: Plan, entry: Entry, arguments: Mapping[str, Any]) -> list[Tensor]:
    """An argument is a list of tensors, a list of numbers, a number, or a tensor of one."""
    name = plan.product.name
    checks.require(
        "Foreach" in plan.product.library.kernels,
        f"{name} has no foreach ops; use an A2, A3 or 950",
    )
    given = {key: value for key, value in arguments.items() if value is not None}
    lists = {key: value for key, value in given.items() if type(value) in (list, tuple)}
    tensors = {key: value for key, value in lists.items() if _holds_tensors(value)}
    for key in (entry.operands[0], "out"):
        if key in given and key not in tensors:
            raise InputError(f"{key} must be a list of tensors")
    first = tensors[entry.operands[0]]
    _check_lists(lists, tensors, entry.operands[0])
    if not first:
        return []
    dtype, tiled = first[0].dtype, [key for key in entry.operands if key in tensors]
    numbers = {key: value for key, value in lists.items() if key not in tensors}
    held = {key: given[key] for key in entry.operands if isinstance(given[key], Tensor)}
    for key, tensor in held.items():
        checks.require(tensor.elements == 1, f"{key} has {tensor.elements} elements, not one")
        checks.require(tensor.dtype in CORE_FLOATS, f"{key} is {tensor.dtype}; use float32")
    for key in given.keys() - {*tiled, *held, "out"}:
        for number in numbers.get(key, [given[key]]):
            checks.require_cast(key, scalar_of(key, number).dtype, "the lists' dtype", dtype)

    rows = [given | {k: v[n] for k, v in numbers.items()} for n in range(len(first))]
    formulas = [
        entry.formula(row, [*tiled, *held], dtype) for row in (rows if numbers else rows[:1])
    ]
    kernel = f"Foreach{entry.names[0]}{_form(entry, len(tiled), bool(numbers))}"
    formula = replace(formulas[0], kernel=kernel)
    results = list(tensors.get("out") or [plan.output(t.shape, dtype) for t in first])
    for start in range(0, len(first), MAX_TENSORS):
        part = slice(start, start + MAX_TENSORS)
        inputs = [[contiguous(plan, tensor) for tensor in tensors[key][part]] for key in tiled]
        dense = [t if t.is_contiguous else plan.temporary(t.shape, dtype) for t in results[part]]
        own = [each.evaluate for each in formulas[part]] if numbers else ()
        foreach(plan, formula, inputs, dense, list(held.values()), own)
        for source, target in zip(dense, results[part], strict=True):
            copy_into(plan, source, target)
    plan.note(CHAIN_NOTE)
    return results


def _holds_tensors(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Tensor) for item in items)


def _form(entry: Entry, lists: int, has_numbers: bool) -> str:
    """The ending of the vendor's name for the kernel."""
    if has_numbers:
        return "ScalarList"
    if len(entry.operands) == 1:
        return ""
    return "List" if lists == len(entry.operands) and "value" not in entry.settings else "Scalar"


def _check_lists(
    lists: Mapping[str, Sequence[Any]], tensors: Mapping[str, Sequence[Tensor]], leader: str
) -> None:
    first = tensors[leader]
    for key, items in lists.items():
        checks.require(len(items) == len(first), f"{key} has {len(items)} items, not {len(first)}")
    if not first:
        return
    dtype = first[0].dtype
    checks.require(
        dtype in CORE_FLOATS, f"{leader}[0] is {dtype}; use float32, float16 or bfloat16"
    )
    for key, items in tensors.items():
        for index, (tensor, model) in enumerate(zip(items, first, strict=True)):
            if tensor.dtype is not dtype or tensor.shape != model.shape:
                checks.require_shape(f"{key}[{index}]", tensor, model.shape)
                checks.require(False, f"{key}[{index}] is {tensor.dtype}; use {dtype} throughout")
