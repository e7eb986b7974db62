"""Kernels that launch nothing: allocation, views, and changes of size or storage."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from npusim.base.tensor import row_major
from npusim.frontends.pytorch import known, tensor_storage
from npusim.frontends.pytorch.tensor_storage import CPU_KERNEL, Block, block_of, new_storage

aten: Any = torch.ops.aten
_SET = aten.set_.source_Storage_storage_offset
_AS_ON_CPU = (
    *(aten.view.default, aten.as_strided.default, aten._reshape_alias.default, aten.unfold.default),
    *(aten.view_as_real.default, aten.view_as_complex.default, aten.is_set_to.default),
)


def _strides(shape: Sequence[int], memory_format: torch.memory_format | None) -> Sequence[int]:
    if memory_format in (None, torch.contiguous_format):
        return row_major(tuple(shape))
    return torch.empty(shape, device="meta", memory_format=memory_format).stride()


def _empty_strided(
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    **_: Any,
) -> torch.Tensor:
    if min((0, *shape, *strides)) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension or stride: {shape}")
    tensor = tensor_storage.allocate(
        tensor_storage.card_at(device), dtype or torch.get_default_dtype(), shape, strides
    )
    # An index tensor may be filled a part at a time.
    block_of(tensor).known = known.is_index(tensor) and known.is_small(tensor)
    return tensor


def _empty(
    shape: Sequence[int], memory_format: torch.memory_format | None = None, **options: Any
) -> torch.Tensor:
    return _empty_strided(shape, _strides(shape, memory_format), **options)


def resize_storage(storage: Any, size_bytes: int) -> None:
    """Move a storage, and with it all its views, to a block of another size."""
    old: Block = storage._npusim_block
    moved: Any = new_storage(old.device, size_bytes)
    new: Block = moved._npusim_block
    new.known, new.stand_in = old.known and size_bytes <= 1 << 20, old.stand_in
    if (kept := min(old.size_bytes, size_bytes)) and (new.known or not old.device.timing_only):
        new.host_bytes()[:kept] = old.host_bytes()[:kept]
    # Pointers can be swapped only with a storage that is empty or of the same size.
    storage._swap_data_ptr_(torch._C._construct_storage_from_data_pointer(0, storage.device, 0))
    storage._swap_data_ptr_(moved)
    storage._npusim_block = new


def _set(
    tensor: torch.Tensor,
    storage: torch.UntypedStorage,
    offset: int = 0,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] = (),
) -> torch.Tensor:
    if storage.device != tensor.device:
        raise RuntimeError(
            f"Attempted to set the storage of a tensor on device {tensor.device} to a storage on "
            f"different device {storage.device}"
        )
    shape = (storage.nbytes() // tensor.itemsize,) if shape is None else shape
    if min((0, *shape)) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension: {shape}")
    strides = strides or row_major(tuple(shape))
    elements = tensor_storage.reach(shape, strides)
    if elements and (size_bytes := (offset + elements) * tensor.itemsize) > storage.nbytes():
        resize_storage(storage, size_bytes)
    _SET.redispatch(CPU_KERNEL, tensor, storage, offset, shape, strides)
    return tensor


def _set_like(tensor: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    offset = int(source.storage_offset())
    return _set(tensor, source.untyped_storage(), offset, source.shape, source.stride())


def resize(
    tensor: torch.Tensor, shape: Sequence[int], memory_format: torch.memory_format | None = None
) -> torch.Tensor:
    if tuple(shape) == tensor.shape and memory_format is None:
        return tensor
    offset = int(tensor.storage_offset())
    return _set(tensor, tensor.untyped_storage(), offset, shape, _strides(shape, memory_format))


KERNELS: dict[Any, Callable[..., Any]] = {
    **{op: partial(op.redispatch, CPU_KERNEL) for op in _AS_ON_CPU},
    aten.empty.memory_format: _empty,
    aten.empty_strided.default: _empty_strided,
    aten.resize_.default: resize,
    aten.set_.default: lambda tensor: _set(tensor, new_storage(block_of(tensor).device, 0)),
    aten.set_.source_Storage: _set,
    aten.set_.source_Tensor: _set_like,
    _SET: _set,
    aten.record_stream.default: lambda tensor, stream: None,
}
