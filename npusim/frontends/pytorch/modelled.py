"""Runs a translation: tensors to descriptors, results to their places, and back to tensors."""

from functools import partial
from typing import Any

import torch

from npusim.base.errors import OutOfMemoryError, RefusedError
from npusim.base.tensor import Tensor
from npusim.frontends.pytorch import strides
from npusim.frontends.pytorch import tensor_storage as storage
from npusim.frontends.pytorch.metadata import resize
from npusim.frontends.pytorch.operands import Operands, mapped, tensors_in
from npusim.frontends.pytorch.translation import Launcher, Translation
from npusim.ops.accepted import require_taken

_DROPPED = ("device", "layout", "pin_memory")


def run(operands: Operands, translation: Translation, pointwise: bool) -> Any:
    """The op's result, or NotImplemented."""
    if not _translatable(operands, pointwise):
        return NotImplemented
    signature, given = operands.signature, operands.kwargs
    kept = {k: v for k, v in given.items() if k not in _DROPPED and k not in signature.outs}
    args, kwargs = mapped(_lowered, operands.args), kept and mapped(_lowered, kept)
    targets = [_lowered(tensor) for tensor in operands.written]
    inputs = [a for a in args if type(a) is Tensor]
    for target in targets:
        strides.require_no_overlap(target, inputs if pointwise else [])
    listed = len(targets) > 1 or signature.name.startswith("aten._foreach")
    launch = Launcher(operands.device, (targets if listed else targets[0]) if targets else None)
    translate = partial(translation, launch, *args, **kwargs)
    with launch:
        if signature.outs:
            result = _into_out(launch, translate, targets, [] if pointwise else inputs)
        else:
            result = translate()
        if result is NotImplemented:
            if launch.unsupported:
                raise launch.unsupported
            return result
        if targets:
            return _deliver(launch, operands, result)
        return _owned(launch, result)


def _translatable(operands: Operands, pointwise: bool) -> bool:
    tensors = operands.read + operands.written
    if any(tensor.is_conj() or tensor.is_neg() for tensor in tensors):
        return False
    if not operands.on_host:
        return True
    # A CPU scalar can pass as a number, unless its own dtype would decide the result's.
    return (pointwise or "fill" in operands.signature.name) and all(
        scalar.ndim == 0 and any(t.ndim and torch.can_cast(scalar.dtype, t.dtype) for t in tensors)
        for scalar in operands.on_host
    )


def _lowered(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.item() if value.is_cpu else storage.describe(value)
    return storage.our_dtype(value) if isinstance(value, torch.dtype) else value


def _into_out(
    launch: Launcher, translate: Translation, targets: list[Tensor], inputs: list[Tensor]
) -> Any:
    """Write straight to `out=` where that works; it may have the wrong shape, or be an input."""
    shared = any(strides.overlap(t, i) for t in targets for i in inputs)
    if not shared and all(target.elements for target in targets):
        try:
            return translate()
        except OutOfMemoryError:
            raise
        except RefusedError:
            pass
    launch.out = None
    return translate()


def _deliver(launch: Launcher, operands: Operands, result: Any) -> Any:
    views, maker = [result] if type(result) is Tensor else result, launch.last_op
    for tensor, view in zip(operands.written, views, strict=True):
        if operands.signature.outs:
            resize(tensor, view.shape)
        target = _lowered(tensor)
        if view == target:
            continue
        if view.shape != target.shape:
            raise RuntimeError(
                f"output with shape {list(target.shape)} doesn't match the broadcast shape "
                f"{list(view.shape)}"
            )
        if not torch.can_cast(storage.TORCH_DTYPES[view.dtype], tensor.dtype):
            raise RuntimeError(
                f"result type {_c_name(view.dtype)} can't be cast to the desired output type "
                f"{_c_name(target.dtype)}"
            )
        if operands.signature.outs and view.dtype is not target.dtype:
            require_taken(launch.product, maker, "out", target.dtype)
        launch("aclnnInplaceCopy", target, view)
    returned = len(operands.op._schema.returns)
    written = tensors_in(operands.written)
    return None if not returned else written[0] if returned == 1 else tuple(written)


def _c_name(dtype: Any) -> str:
    """As PyTorch's own messages spell it, such as Long."""
    return torch.empty(0, dtype=storage.TORCH_DTYPES[dtype], device="cpu").type()[6:-6]


def _owned(launch: Launcher, result: Any) -> Any:
    def own(view: Any) -> Any:
        if type(view) is not Tensor:
            return view
        if view.origin not in launch.loose:
            source, view = view, launch.empty(view.shape, view.dtype)
            launch("aclnnInplaceCopy", view, source)
        launch.loose.remove(view.origin)
        return storage.from_descriptor(launch.device, view)

    return mapped(own, result)
