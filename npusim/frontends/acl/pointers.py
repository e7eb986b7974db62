"""Pointers: an integer on the device, host memory, or null."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Tensor
from npusim.device import current_device
from npusim.frontends.acl.enum_values import ACL_ERROR_RT_PARAM_INVALID
from npusim.frontends.acl.state import current_state


class HostMemory(ABC):
    """Bytes on the host: an array's, or those of a C program."""

    @property
    @abstractmethod
    def size_bytes(self) -> int | None:
        """None where it cannot be known."""

    @abstractmethod
    def read(self, size_bytes: int) -> Array: ...

    @abstractmethod
    def write(self, values: Array) -> None: ...


Pointer = int | Array | HostMemory | None


@dataclass
class _ArrayMemory(HostMemory):
    """An array's bytes in row-major order."""

    array: Array

    @property
    def size_bytes(self) -> int:
        return self.array.nbytes

    def read(self, size_bytes: int) -> Array:
        return np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)[:size_bytes]

    def write(self, values: Array) -> None:
        array = self.array
        cause = "the destination array is read-only"
        require(array.flags.writeable, cause, ACL_ERROR_RT_PARAM_INVALID)
        raw = self.read(array.nbytes)
        raw[: values.size] = values
        if not array.flags.c_contiguous:
            array[...] = raw.view(array.dtype).reshape(array.shape)


def is_null(pointer: Pointer) -> bool:
    return pointer is None or (isinstance(pointer, int | np.integer) and pointer == 0)


def host_memory(name: str, pointer: Pointer, size_bytes: int, status: int) -> HostMemory | None:
    """None unless the pointer is the host's, which must then hold `size_bytes`."""
    if isinstance(pointer, np.ndarray):
        require(not pointer.dtype.hasobject, f"{name} holds Python objects, not bytes", status)
        pointer = _ArrayMemory(pointer)
    if not isinstance(pointer, HostMemory):
        return None
    held_bytes = pointer.size_bytes
    cause = f"{name} has {held_bytes} bytes on the host, and {size_bytes} are needed"
    require(held_bytes is None or size_bytes <= held_bytes, cause, status)
    return pointer


def check_allocated(name: str, tensor: Tensor, status: int, is_exact: bool = False) -> None:
    """Refuse a view that leaves its block; with `is_exact`, also one that enters its padding."""
    if not tensor.elements:
        return
    low, high = tensor.span
    block = current_device().memory.block_of(low)
    if block is None:
        raise RefusedError(f"{name} points at {low:#x}, which is not allocated memory", status)
    start, end = block
    if is_exact and (asked := current_state().blocks.get(start)):
        end = start + asked.size_bytes
    require(high <= end, f"{name} reaches {high - end} bytes past its allocation", status)


def device_bytes(name: str, pointer: Pointer, size_bytes: int, status: int) -> Tensor:
    if not isinstance(pointer, int | np.integer):
        raise RefusedError(f"{name} must be a device address, from aclrtMalloc", status)
    tensor = Tensor.at(int(pointer), UINT8, (int(size_bytes),))
    check_allocated(name, tensor, status, is_exact=True)
    return tensor
