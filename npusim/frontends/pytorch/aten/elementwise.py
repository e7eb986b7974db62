"""Elementwise ops. The kernel table names the aten ops that each kernel implements."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.frontends.pytorch.operands import signature_of
from npusim.frontends.pytorch.translation import TRANSLATIONS, Launcher, aten, translates
from npusim.ops.pointwise.forms import Form, forms

# The vendor's stack only copies integers for these, as their ops take few such dtypes.
_WHOLE_ALREADY = ("ceil", "round", "trunc")


def functional_overloads(name: str) -> Iterator[Any]:
    """Those that PyTorch does not itself turn into another."""
    packet = getattr(aten, name)
    for overload in (getattr(packet, key) for key in packet.overloads()):
        has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
        if overload._schema.is_mutable or not torch._C._dispatch_has_kernel(overload.name()):
            continue
        if overload not in TRANSLATIONS and (has("CPU") or not has("CompositeImplicitAutograd")):
            yield overload


@cache
def _answering(name: str, given: tuple[str, ...]) -> Form | None:
    """The first form for an aten op that takes just these arguments."""
    for form in forms():
        accepted = {*form.operands, *form.settings, *(form.when or ())[:1]}
        if name in form.aten.split() and form.single and {*form.operands} <= {*given} <= accepted:
            return form
    return None


def _single(name: str, overload: Any, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    named = (*zip(signature_of(overload).parameters, args, strict=False), *kwargs.items())
    given = {key: value for key, value in named if value is not None}
    form = _answering(name, tuple(given))
    if form is None:
        return NotImplemented
    operands = [given[key] for key in form.operands]
    tensors = [operand for operand in operands if type(operand) is Tensor]
    if not tensors or _follows_default_dtype(launch, form, operands):
        return NotImplemented
    if name in _WHOLE_ALREADY and tensors[0].dtype.kind == "int":
        return tensors[0]
    op = form.names.split()[0 if len(tensors) == len(operands) else -1]
    attempts = [(f"aclnn{op}", given)]
    if launch.out is not None:
        is_in_place = form.operands[0] == "self" and launch.out == operands[0]
        # If the target does not suit, the result goes to a new tensor, which the caller checks.
        direct = (f"aclnnInplace{op}", given) if is_in_place else None
        attempts.insert(0, direct or (f"aclnn{op}", given | {"out": launch.out}))
    for attempt, arguments in attempts:
        if (result := launch.attempt(attempt, **arguments)) is not NotImplemented:
            return result
        if launch.unsupported:
            break
    # PyTorch either computes what the table does not cover, or gives its own error.
    return NotImplemented


def _follows_default_dtype(launch: Launcher, form: Form, operands: list[Any]) -> bool:
    """Whether integers turn into a default dtype other than the table's float32."""
    return (
        all(tensor.dtype.kind in ("bool", "int") for tensor in operands if type(tensor) is Tensor)
        and (form.rule.lifts or any(isinstance(operand, float | complex) for operand in operands))
        and launch.default_dtype is not dt.FLOAT32
    )


def _register() -> None:
    for form in forms():
        for name in form.aten.split() if form.single else ():
            for overload in functional_overloads(name):
                translates(overload)(partial(_single, name, overload))


_register()
