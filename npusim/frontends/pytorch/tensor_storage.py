"""PyTorch tensors over device memory.

An npu tensor is a plain `torch.Tensor` whose storage points at a simulated address. PyTorch thus
keeps track of views itself, and drops the storage, which frees the block, with the last of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from npusim.base import errors
from npusim.base.dtypes import DTYPES, UINT8, DType
from npusim.base.limits import MAX_DEVICES
from npusim.base.tensor import Tensor
from npusim.device import Device, current_device
from npusim.frontends.cards import cards, no_such_card

Ints = Sequence[int]
_PLACES = [torch.device("npu", index) for index in range(MAX_DEVICES)]
TORCH_DTYPES: dict[DType, torch.dtype] = {d: getattr(torch, name) for name, d in DTYPES.items()}
OUR_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
# The CPU's kernels for views and `set_` touch only sizes and strides, so they serve any device.
CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_SET = torch.ops.aten.set_.source_Storage_storage_offset
_VIEW = torch.ops.aten.view.default


class Block:
    """Owns one allocation. A timing-only run has its values if `known`; they may be `stand_in`."""

    __slots__ = ("__weakref__", "address", "device", "known", "size_bytes", "stand_in")

    def __init__(self, device: Device, address: int, size_bytes: int) -> None:
        self.device, self.address, self.size_bytes = device, address, size_bytes
        self.known = self.stand_in = False

    def __del__(self) -> None:
        self.device.memory.free(self.address)

    def host_bytes(self) -> torch.Tensor:
        whole = Tensor.at(self.address, UINT8, (self.size_bytes,))
        array = self.device.memory.array(whole) if self.size_bytes else np.empty(0, np.uint8)
        return torch.from_numpy(array)


def torch_error(error: errors.NpusimError) -> RuntimeError:
    """The exception that a script on the device would have to catch."""
    if isinstance(error, errors.OutOfMemoryError):
        return torch.OutOfMemoryError(str(error))
    return error if isinstance(error, RuntimeError) else RuntimeError(str(error))


def lacking(what: str) -> NotImplementedError:
    """For what is missing from the simulator, and says nothing about the chip."""
    return NotImplementedError(f"npusim has no {what}, though the chip may; keep them on the CPU")


def place_of(device: Device) -> torch.device:
    return _PLACES[device.index]


def card_at(place: torch.device | None) -> Device:
    """The current one, if the place has no index."""
    device = current_device()
    if place is None or place.index in (None, device.index):
        return device
    if place.index >= len(cards()):
        raise RuntimeError(f"invalid device {place}: {no_such_card()}")
    return cards()[place.index]


def mixing(first: object, second: object, where: str = "") -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{first} and {second}!{where}"
    )


def storage_over(block: Block) -> torch.UntypedStorage:
    # Each thread has this setting. Backward then runs on the caller's stack, with the caller's
    # current device and source line.
    torch._C._set_multithreading_enabled(False)
    storage: Any = torch._C._construct_storage_from_data_pointer(
        block.address, _PLACES[block.device.index], block.size_bytes
    )
    storage._npusim_block = block
    return storage  # type: ignore[no-any-return]


def new_storage(device: Device, size_bytes: int) -> torch.UntypedStorage:
    try:
        return storage_over(Block(device, device.memory.allocate(size_bytes), size_bytes))
    except errors.OutOfMemoryError as error:
        raise torch_error(error) from None


class _Placed(torch.Tensor):
    """Only a wrapper can be made with an index other than 0. A view of it is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    __torch_dispatch__ = classmethod(lambda *call: NotImplemented)  # type: ignore[assignment]


def tensor_over(
    storage: torch.UntypedStorage, dtype: torch.dtype, shape: Ints, strides: Ints, offset: int = 0
) -> torch.Tensor:
    tensor: torch.Tensor
    if (place := storage.device).index:
        placed = torch.Tensor._make_wrapper_subclass(_Placed, (0,), dtype=dtype, device=place)
        tensor = _VIEW.redispatch(CPU_KERNEL, placed, (0,))
    else:
        tensor = torch._C._acc.create_empty_tensor((0,), dtype)
    _SET.redispatch(CPU_KERNEL, tensor, storage, offset, shape, strides)
    return tensor


def reach(shape: Ints, strides: Ints) -> int:
    """How many elements of storage a view needs."""
    return 0 if 0 in shape else 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))


def allocate(device: Device, dtype: torch.dtype, shape: Ints, strides: Ints) -> torch.Tensor:
    storage = new_storage(device, reach(shape, strides) * dtype.itemsize)
    return tensor_over(storage, dtype, shape, strides)


def block_of(tensor: torch.Tensor) -> Block:
    storage: Any = tensor.untyped_storage()
    try:
        return storage._npusim_block  # type: ignore[no-any-return]
    except AttributeError:
        raise RuntimeError(
            f"expected a tensor in npu memory, but got one on {tensor.device}; move it with .npu()"
        ) from None


def our_dtype(dtype: torch.dtype) -> DType:
    if dtype not in OUR_DTYPES:
        raise lacking(f"{dtype} tensors")
    return OUR_DTYPES[dtype]


def describe(tensor: torch.Tensor) -> Tensor:
    """The descriptor of an npu tensor."""
    block, dtype = block_of(tensor), our_dtype(tensor.dtype)
    address = block.address + int(tensor.storage_offset()) * dtype.size_bytes
    view = Tensor.at(address, dtype, tensor.shape, tensor.stride())
    return view if address == block.address else view._replace(origin=block.address)


def host_view(tensor: torch.Tensor) -> torch.Tensor:
    """A CPU tensor on the same bytes."""
    storage = block_of(tensor).host_bytes().untyped_storage()
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def common_device(blocks: Sequence[Block]) -> Device:
    device = blocks[0].device if blocks else current_device()
    for block in blocks:
        if block.device is not device:
            if block.device.index != device.index:
                raise mixing(place_of(device), place_of(block.device))
            raise RuntimeError(
                f"these tensors belong to two simulated devices, {device} and {block.device}; "
                "make and use them inside one `with npusim.Device(...)` block"
            )
    return device


def from_descriptor(device: Device, view: Tensor) -> torch.Tensor:
    """An npu tensor that takes over a newly allocated block, and frees it in the end."""
    storage = storage_over(Block(device, view.origin, view.span[1] - view.origin))
    offset = (view.address - view.origin) // view.dtype.size_bytes
    return tensor_over(storage, TORCH_DTYPES[view.dtype], view.shape, view.strides, offset)
