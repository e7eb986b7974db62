"""What these ops share: values that NumPy computes beside the kernels, and common checks."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, widened
from npusim.base.errors import InputError, require
from npusim.base.tensor import Shape, Tensor
from npusim.ops.call_plan import Plan

# Gives a tensor's values, with narrow floats as float32, or None for None.
Read = Callable[[Tensor | None], Any]


class Hosted(tuple[Tensor, ...]):
    """An op's results, whose kernels give timing alone. A front end has `supply` fill them."""

    supply: Callable[[Callable[[Tensor], Array]], None]


def hosted(plan: Plan, results: Sequence[Tensor], compute: Callable[[Read], Any]) -> Hosted:
    """`compute` gives a value for each result, or None for one that it leaves as it is.

    A value may also be a function, which updates the result's array in place.
    """

    def supply(array: Callable[[Tensor], Array]) -> None:
        with np.errstate(all="ignore"):
            values = compute(lambda tensor: tensor and widened(array(tensor)))
            for result, value in zip(results, values, strict=True):
                if callable(value):
                    value(array(result))
                elif value is not None and result.elements:
                    shaped = np.reshape(value, result.shape) if np.ndim(value) else value
                    array(result)[...] = shaped

    plan.values = "host"
    given = Hosted(results)
    given.supply = supply
    return given


def timed_as(plan: Plan, kernels: str) -> None:
    plan.note(f"This op's own kernel has no model; it is timed as {kernels}.")


def stand_in(plan: Plan, tensor: Tensor, shape: Shape, dtype: DType | None = None) -> Tensor:
    """A dense operand for a kernel that is only timed: on the tensor's bytes if they suffice."""
    dtype = dtype or tensor.dtype
    if prod(shape) * dtype.size_bytes > tensor.footprint_bytes:
        return plan.temporary(shape, dtype)
    return tensor._replace(dtype=dtype).view(shape)


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    require(value in choices, f"{name} is {value!r}; use {' or '.join(map(repr, choices))}")


def same_dtype(**tensors: Tensor | None) -> None:
    given = {name: tensor.dtype for name, tensor in tensors.items() if tensor}
    listed = ", ".join(f"{name} is {dtype}" for name, dtype in given.items())
    require(len(set(given.values())) < 2, f"{listed}; they must have one dtype")


def unmodelled(case: str = "", /, **arguments: object) -> None:
    """Refuse any of these that is given, which the device would take."""
    for name, value in arguments.items():
        if value:
            raise InputError(f"npusim does not model {name} {case}".strip())


def group_ends(
    plan: Plan, name: str, listed: Sequence[int], groups: int, rows: int, kind: int = 0
) -> Shape:
    """Where each group ends. `listed` has ends (kind 0), sizes (1), or groups and sizes (2)."""
    one_of(f"the type of {name}", kind, (0, 1, 2))
    if not listed:
        plan.note(f"The values of {name} are not known. All rows are taken, in equal groups.")
        return tuple(rows * (group + 1) // groups for group in range(groups))
    if kind == 2:
        pairs = [pair for pair in zip(listed[::2], listed[1::2], strict=False) if pair[1]]
        require(all(0 <= g < groups for g, _ in pairs), f"{name} names a group that has no weight")
        unmodelled("that is out of order", **{name: pairs != sorted(pairs)})
        listed = [dict(pairs).get(group, 0) for group in range(groups)]
    ends = tuple(accumulate(listed) if kind else listed)
    fits = len(ends) == groups and sorted((0, *ends, rows)) == [0, *ends, rows]
    require(fits, f"{name} must give {groups} groups, in order, of at most {rows} rows in all")
    return ends


def require_within(name: str, indices: Array, end: int) -> None:
    """A device would read or write outside the tensor."""
    outside = indices[(indices < 0) | (indices >= end)]
    require(not outside.size, f"{name} holds {outside[:1].sum()}; it must be from 0 to {end - 1}")


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
