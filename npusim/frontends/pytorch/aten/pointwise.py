"""Elementwise ops. The table in `npusim.ops.pointwise` names the aten ops that each answers to."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch

from npusim.base import dtypes as dt
from npusim.base.errors import OutOfMemoryError, RefusedError
from npusim.base.tensor import Tensor
from npusim.frontends.pytorch.operands import signature_of
from npusim.frontends.pytorch.translation import TRANSLATIONS, Launcher, aten, translates
from npusim.ops.pointwise.entry import Entry
from npusim.ops.pointwise.table import entries


def _functional_overloads(name: str) -> Iterator[Any]:
    """Those that PyTorch does not itself turn into another."""
    packet = getattr(aten, name)
    for overload in (getattr(packet, key) for key in packet.overloads()):
        has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
        if overload._schema.is_mutable or not torch._C._dispatch_has_kernel(overload.name()):
            continue
        if overload not in TRANSLATIONS and (has("CPU") or not has("CompositeImplicitAutograd")):
            yield overload


@cache
def _answering(name: str, given: tuple[str, ...]) -> Entry | None:
    """The first entry for an aten op that takes just these arguments."""
    for entry in entries():
        accepted = {*entry.operands, *entry.settings, *(entry.when or ())[:1]}
        if name in entry.aten and entry.single and {*entry.operands} <= {*given} <= accepted:
            return entry
    return None


def _single(name: str, overload: Any, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    named = (*zip(signature_of(overload).parameters, args, strict=False), *kwargs.items())
    given = {key: value for key, value in named if value is not None}
    entry = _answering(name, tuple(given))
    if entry is None:
        return NotImplemented
    operands = [given[key] for key in entry.operands]
    tensors = [operand for operand in operands if type(operand) is Tensor]
    if not tensors or _follows_default_dtype(launch, entry, operands, tensors):
        return NotImplemented
    op = entry.names[0 if len(tensors) == len(operands) else -1]
    attempts = [(f"aclnn{op}", given)]
    if launch.out is not None:
        is_in_place = entry.operands[0] == "self" and launch.out == operands[0]
        # If the target does not suit, the result is made apart, and the caller says what is wrong.
        direct = (f"aclnnInplace{op}", given) if is_in_place else None
        attempts.insert(0, direct or (f"aclnn{op}", given | {"out": launch.out}))
    for attempt, arguments in attempts:
        try:
            return launch(attempt, **arguments)
        except OutOfMemoryError:
            raise
        except RefusedError:
            if dt.BFLOAT16 in {t.dtype for t in tensors}.difference(launch.product.dtypes):
                raise
    # PyTorch either computes what the table does not cover, or gives its own error.
    return NotImplemented


def _follows_default_dtype(
    launch: Launcher, entry: Entry, operands: list[Any], tensors: list[Tensor]
) -> bool:
    """Whether integers turn into a default dtype other than the table's float32."""
    return (
        all(tensor.dtype.kind in ("bool", "int") for tensor in tensors)
        and (entry.rule.lifts or any(isinstance(operand, float | complex) for operand in operands))
        and launch.default_dtype is not dt.FLOAT32
    )


def _lists(entry: Entry, launch: Launcher, /, *args: Any, **kwargs: Any) -> Any:
    # The schemas of the foreach ops keep the order of the single forms, but not their names.
    given = dict(zip((*entry.operands, *entry.settings), args, strict=False)) | kwargs
    if not args[0] or any(type(given.get(key)) is Tensor for key in entry.settings):
        return NotImplemented
    return launch.attempt(f"aclnnForeach{entry.names[0]}", **given, out=launch.out)


def _register() -> None:
    for entry in entries():
        for name in entry.aten if entry.single else ():
            for overload in _functional_overloads(name):
                translates(overload)(partial(_single, name, overload))
        if entry.foreach:
            translates(*_functional_overloads(f"_foreach_{entry.aten[0]}"))(partial(_lists, entry))


_register()
