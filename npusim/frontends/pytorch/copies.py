"""Copies within a card, between cards and to the host. `to`, `clone` and `item` all end here."""

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from npusim.base.errors import NpusimWarning
from npusim.frontends.capturing import check_wait
from npusim.frontends.cards import time_copy
from npusim.frontends.pytorch import generic, known, stand_ins
from npusim.frontends.pytorch.labels import call, where
from npusim.frontends.pytorch.strides import require_no_overlap
from npusim.frontends.pytorch.tensor_storage import block_of, common_device, describe, host_view

aten: Any = torch.ops.aten
# For `to`, which would ask for pinned memory if PyTorch were told.
is_non_blocking = ContextVar("non_blocking", default=False)


def narrow_double(source: torch.Tensor, options: dict[str, Any]) -> None:
    """The device gives float32 for a `to` that changes nothing but the dtype to float64."""
    is_only_change = options.get("device") is None and options.get("layout") is None
    if is_only_change and options.get("dtype") is torch.float64 is not source.dtype:
        options["dtype"] = torch.float32
        _warn_of_double()


@cache
def _warn_of_double() -> None:
    message = (
        "the npu device gives float32 for a cast to float64; "
        "for float64 on the AI CPU, write .to('npu', torch.float64)"
    )
    warnings.warn(message, NpusimWarning, stacklevel=1)


def _copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> Any:
    source = source if source.shape == target.shape else source.expand(target.shape)
    if not target.numel():
        return target
    if source.is_cpu:
        _upload(source, target)
        _wait(target, non_blocking)
    elif target.is_cpu:
        values = _download(source, non_blocking)
        is_blank = block_of(source).device.timing_only and not known.is_known(source)
        # Pages that are only read take no memory, so a large model's stand-in zeros can be saved.
        if not (is_blank and known.is_weight_sized(source)) or target.any():
            target.copy_(values)
    elif source.device != target.device:
        _between(source, target)
    else:
        _within(source, target)
    return target


def _wait(on_device: torch.Tensor, non_blocking: bool) -> None:
    if not (non_blocking or is_non_blocking.get()):
        check_wait("a blocking copy to or from the host")
        device = block_of(on_device).device
        device.synchronize(device.stream)


def _upload(source: torch.Tensor, target: torch.Tensor) -> None:
    block, view = block_of(target), describe(target)
    device = block.device
    require_no_overlap(view, [])
    call(device, "MemcpyHostToDevice", view)
    is_kept = device.timing_only and known.can_keep(target) and known.worth_keeping(source)
    known.mark(target, is_kept)
    if block.known or not device.timing_only:
        host_view(target).copy_(source)


def _download(source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    known.require_values(source)
    call(block_of(source).device, "MemcpyDeviceToHost", describe(source))
    _wait(source, non_blocking)
    stand_ins.report(source)
    return stand_ins.values_of(source)


def _within(source: torch.Tensor, target: torch.Tensor) -> None:
    block = block_of(target)
    device = common_device([block_of(source), block])
    read, written = describe(source), describe(target)
    require_no_overlap(written, [read])
    plain = (source.is_conj(), source.is_neg()) == (target.is_conj(), target.is_neg())
    if plain:
        call(device, "aclnnInplaceCopy", written, read)
    else:
        generic.time(device, "aten.copy_", [source], [target])
    is_kept = device.timing_only and known.is_known(source) and known.can_keep(target)
    known.mark(target, is_kept, source)
    if block.known or not (plain or device.timing_only):
        host_view(target).copy_(host_view(source))


def _between(source: torch.Tensor, target: torch.Tensor) -> None:
    """Only dense bytes cross the link."""
    source = source.to(dtype=target.dtype).resolve_conj().resolve_neg().contiguous()
    landing = target if target.is_contiguous() else target.new_empty(target.shape)
    sender, block, (module, line) = block_of(source).device, block_of(landing), where()
    time_copy(sender, describe(source), block.device, describe(landing), module=module, source=line)
    is_kept = sender.timing_only and known.is_known(source) and known.can_keep(landing)
    known.mark(landing, is_kept, source)
    if is_kept or not sender.timing_only:
        host_view(landing).copy_(host_view(source))
    if landing is not target:
        _within(landing, target)


KERNELS: dict[Any, Callable[..., Any]] = {
    aten._copy_from.default: _copy_from,
    aten._local_scalar_dense.default: lambda tensor: _download(tensor).item(),
}
