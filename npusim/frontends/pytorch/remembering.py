"""Speed trick: an aten call that came to one op and one new tensor is not translated again.

A model makes the same few calls in every layer and for every token.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.device.repeats import Repeat, shifted
from npusim.frontends.pytorch import switches
from npusim.frontends.pytorch.labels import where
from npusim.frontends.pytorch.tensor_storage import Block, block_of, describe, from_descriptor

_MOST_CALLS = 4096
_PLAIN = {int, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format}


class _Known(NamedTuple):
    repeat: Repeat
    # For each tensor of the op, the operand whose block it lies in, or -1 for the result's.
    sources: list[int]
    result: Tensor
    # The size of the result's block, if the op does not allocate it.
    size_bytes: int | None


_known: WeakKeyDictionary[Device, dict[Hashable, _Known]] = WeakKeyDictionary()


def remembering(kernel: Callable[..., Any], pointwise: bool = False) -> Callable[..., Any]:
    """For a kernel that changes none of its arguments."""
    # A timing-only run follows the values of known tensors. One unknown operand ends that for a
    # pointwise op, while another may still read an index or a mask.
    needs_values = all if pointwise else any

    def run(*args: Any, **kwargs: Any) -> Any:
        blocks: list[Block] = []
        try:
            given = _frozen(args, blocks), kwargs and _frozen(tuple(kwargs.items()), blocks)
        except (TypeError, AttributeError):
            return kernel(*args, **kwargs)
        device = blocks[0].device if blocks else None
        is_split = any(block.device is not device for block in blocks)
        if not device or is_split or needs_values(block.known for block in blocks):
            return kernel(*args, **kwargs)
        key = kernel, given[0], given[1] or None, switches.settings, torch.get_default_dtype()
        calls = _known.setdefault(device, {})
        if known := calls.get(key):
            return _again(device, known, [block.address for block in blocks])
        count, before = len(device.trace.calls), device.last_repeat
        result = kernel(*args, **kwargs)
        is_one_call = len(device.trace.calls) == count + 1 and device.last_repeat is not before
        if is_one_call and (known := _learn(device, blocks, result)):
            if len(calls) >= _MOST_CALLS:
                calls.clear()
            calls[key] = known
        return result

    return run


def _frozen(values: Any, blocks: list[Block]) -> Hashable:
    """All but the addresses. It raises for what is neither plain nor in npu memory."""
    parts: list[Any] = []
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            parts.append(value)
        elif isinstance(value, torch.Tensor):
            blocks.append(block := value.untyped_storage()._npusim_block)  # type: ignore[attr-defined]
            layout = value.dtype, value.shape, value.stride(), value.storage_offset()
            parts.append((layout, value.is_conj(), value.is_neg(), blocks.index(block)))
        elif kind is list or kind is tuple:
            parts.append(_frozen(value, blocks))
        elif kind is float or kind is bool:
            parts.append((kind, repr(value)))
        else:
            raise TypeError
    return tuple(parts)


def _learn(device: Device, blocks: list[Block], result: Any) -> _Known | None:
    if not (device.last_repeat and type(result) is torch.Tensor and result.device.type == "npu"):
        return None
    (repeat, origins), call, own = device.last_repeat, device.last_call, block_of(result)
    # A timing-only run supplies stand-ins for indices and flags; a full one, values from the host.
    is_plain = result.is_floating_point() if device.timing_only else call.values == "schedule"
    places = {block.address: n for n, block in enumerate(blocks)}
    if not is_plain or own.known or own.address in places or not result.numel():
        return None
    if own.device is not device:
        return None
    places[own.address] = -1
    made = [output.origin for output in call.outputs]
    if made not in ([], [own.address]) or not places.keys() >= set(origins):
        return None
    sources = [places[origin] for origin in origins]
    return _Known(repeat, sources, describe(result), None if made else own.size_bytes)


def _again(device: Device, known: _Known, addresses: list[int]) -> torch.Tensor:
    if known.size_bytes is not None:
        addresses.append(device.memory.allocate(known.size_bytes))
        result = from_descriptor(device, _at(known.result, addresses[-1]))
    device.repeat(known.repeat, [addresses[source] for source in known.sources], *where())
    if known.size_bytes is None:
        result = from_descriptor(device, _at(known.result, device.last_call.outputs[0].origin))
    return result


def _at(view: Tensor, origin: int) -> Any:
    return shifted(view, {view.origin: origin - view.origin})
