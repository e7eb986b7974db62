"""Pointers: an integer on the device, a NumPy array on the host, or null."""

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Tensor
from npusim.device import current_device

Pointer = int | Array | None


def is_null(pointer: Pointer) -> bool:
    return pointer is None or (isinstance(pointer, int | np.integer) and pointer == 0)


def host_bytes(host: Array) -> Array:
    """An array's bytes in row-major order: a view if it is contiguous, else a copy."""
    return np.ascontiguousarray(host).reshape(-1).view(np.uint8)


def check_allocated(name: str, tensor: Tensor, status: int) -> None:
    """Refuse a view that does not lie within one allocated block."""
    if not tensor.elements:
        return
    low, high = tensor.span
    block = current_device().memory.block_of(low)
    if block is None:
        raise RefusedError(f"{name} points at {low:#x}, which is not allocated memory", status)
    require(high <= block[1], f"{name} reaches {high - block[1]} bytes past its allocation", status)


def device_bytes(name: str, pointer: Pointer, size_bytes: int, status: int) -> Tensor:
    if not isinstance(pointer, int | np.integer):
        raise RefusedError(
            f"{name} must be a device address, not a {type(pointer).__name__}", status
        )
    tensor = Tensor.at(int(pointer), UINT8, (int(size_bytes),))
    check_allocated(name, tensor, status)
    return tensor
