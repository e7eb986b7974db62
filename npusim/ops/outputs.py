"""Giving an `out` argument to an op that is written to make its own results."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from itertools import count
from typing import Any, TypeVar

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor, overlaps
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import Hosted
from npusim.ops.movement import copy_into
from npusim.ops.registry import Planner, op

_P = TypeVar("_P", bound=Planner)
_Out = Tensor | Sequence[Tensor] | None
_OUT = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Out)
# Far above any device's memory, so that a trial's tensors meet no operand and no other.
_TRIAL_SPACING_BYTES = 1 << 50


def op_with_out(name: str, casts: bool = False, **names: Any) -> Callable[[_P], _P]:
    """As `op`, for a planner that gives what it made with `plan.output`, and operands it updated.

    The registered op also takes `out`: for each new result a tensor of its shape and dtype, or None
    to drop it. With `casts`, indices and truth values may go to any integer or bool dtype.
    """

    def register(planner: _P) -> _P:
        @wraps(planner)
        def with_out(plan: Plan, /, *args: Any, out: _Out = None, **kwargs: Any) -> Any:
            if out is None:
                return planner(plan, *args, **kwargs)
            operands = list(_tensors_in([*args, *kwargs.values()]))
            return _plan_into(plan, lambda own: planner(own, *args, **kwargs), operands, out, casts)

        parameters = [*inspect.signature(planner).parameters.values(), _OUT]
        with_out.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        op(name, **names)(with_out)
        return planner

    return register


def _plan_into(
    plan: Plan, planner: Callable[[Plan], Any], operands: list[Tensor], out: _Out, casts: bool
) -> Any:
    # A trial plan tells the results' shapes and dtypes, and the order in which they are made.
    addresses = count(_TRIAL_SPACING_BYTES, _TRIAL_SPACING_BYTES)
    trial = Plan(plan.product, lambda _: next(addresses), lambda _: next(addresses), plan.tiling)
    given = planner(trial)
    results = [result for result in _tensors_in(given) if result not in operands]
    targets = dict(zip(results, _checked(out, results, casts), strict=True))
    landings = {
        result: target
        if target
        and target.is_contiguous
        and target.dtype is result.dtype
        and not any(overlaps(target, operand) for operand in operands)
        else plan.temporary(result.shape, result.dtype)
        for result, target in targets.items()
    }
    plan.reserved = [landings[result] for result in trial.outputs]
    done = planner(plan)
    for result, target in targets.items():
        if target and target.elements:
            copy_into(plan, landings[result], target)
    if isinstance(given, Tensor):
        return targets[given]
    written = tuple(targets.get(result, result) for result in given)
    if not isinstance(done, Hosted):
        return written
    places = {landings[result]: target for result, target in targets.items()}

    def array_of(array: Callable[[Tensor], Array], tensor: Tensor) -> Array:
        """The host writes each value where it ends, as the copies move no data."""
        place = places.get(tensor, tensor)
        return array(place) if place else np.empty(tensor.shape, tensor.dtype.numpy)

    moved = Hosted(written)  # type: ignore[arg-type]
    moved.supply = lambda array: done.supply(partial(array_of, array))
    return moved


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _checked(out: _Out, results: list[Tensor], casts: bool) -> list[Tensor | None]:
    is_aligned = type(out) in (list, tuple) and len(out or ()) == len(results)
    targets: list[Any] = list(out or () if is_aligned else _tensors_in(out))
    if len(targets) != len(results):
        wanted = ", ".join(f"{result.dtype}{list(result.shape)}" for result in results)
        raise InputError(f"out must have one tensor for each result ({wanted}), not {len(targets)}")
    for index, (target, result) in enumerate(zip(targets, results, strict=True)):
        if target is None:
            continue
        name = "out" if len(results) == 1 else f"out[{index}]"
        checks.require_shape(name, target, result.shape)
        cause = f"{name} is {target.dtype}, but must be {result.dtype}"
        is_whole = {target.dtype.kind, result.dtype.kind} <= {"bool", "int"}
        checks.require(target.dtype is result.dtype or (casts and is_whole), cause)
    return targets
