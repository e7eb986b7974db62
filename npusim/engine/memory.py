"""The bytes behind descriptors: device memory with its allocator, and the cores' buffers."""

from bisect import bisect_left, bisect_right, insort
from threading import RLock

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, OutOfMemoryError, ProgramError
from npusim.base.host import require_memory
from npusim.base.locking import locked
from npusim.base.tensor import Space, Tensor, round_up
from npusim.base.units import format_bytes
from npusim.product import Product

ACL_ERROR_RT_MEMORY_ALLOCATION = 207001
# Far from zero, so that no address looks like a null pointer or a small number.
_FIRST_ADDRESS = 0x1000_0000_0000
_ALIGNMENT_BYTES = 512


def _array(storage: Array, offset_bytes: int, view: Tensor) -> Array:
    dtype = view.dtype
    strides = None if view.strides == (1,) else [step * dtype.size_bytes for step in view.strides]
    return np.ndarray(view.shape, dtype.numpy, storage, offset_bytes, strides)


class DeviceMemory:
    """One address space. A block takes host memory only once its bytes are asked for."""

    def __init__(self, product: Product) -> None:
        self.capacity_bytes = product.hbm.size_bytes
        self.allocated_bytes = 0
        self.peak_bytes = 0
        self._product_name = product.name
        self._starts: list[int] = []
        self._sizes: dict[int, int] = {}
        self._storage: dict[int, Array] = {}
        # Freed blocks by size. The latest is reused first, as it is the likeliest to be in L2.
        self._free: dict[int, list[int]] = {}
        self._top = _FIRST_ADDRESS
        self.lock = RLock()

    @locked
    def allocate(self, size_bytes: int) -> int:
        size_bytes = round_up(max(size_bytes, 1), _ALIGNMENT_BYTES)
        if self.allocated_bytes + size_bytes > self.capacity_bytes:
            raise OutOfMemoryError(
                f"NPU out of memory. Tried to allocate {format_bytes(size_bytes)}; "
                f"{self._product_name} has {format_bytes(self.capacity_bytes)} of HBM, of which "
                f"{format_bytes(self.allocated_bytes)} is in use",
                ACL_ERROR_RT_MEMORY_ALLOCATION,
            )
        if self._free.get(size_bytes):
            address = self._free[size_bytes].pop()
        else:
            # Addresses are virtual, so fragmentation never refuses what would fit.
            address, self._top = self._top, self._top + size_bytes
        insort(self._starts, address)
        self._sizes[address] = size_bytes
        self.allocated_bytes += size_bytes
        self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
        return address

    @locked
    def free(self, address: int) -> None:
        if address not in self._sizes:
            raise InputError(f"{address:#x} is not the start of an allocated block")
        size_bytes = self._sizes.pop(address)
        del self._starts[bisect_left(self._starts, address)]
        self._storage.pop(address, None)
        self._free.setdefault(size_bytes, []).append(address)
        self.allocated_bytes -= size_bytes

    @locked
    def block_of(self, address: int) -> tuple[int, int] | None:
        """The start and the end of the allocated block that holds an address."""
        position = bisect_right(self._starts, address)
        start = self._starts[position - 1] if position else 0
        end = start + self._sizes.get(start, 0)
        return (start, end) if address < end else None

    @locked
    def array(self, view: Tensor) -> Array:
        """The bytes of a view, as a writable array."""
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype.numpy)
        start, end = self.block_of(view.address) or (0, 0)
        low, high = view.span
        if low < start or high > end:
            raise ProgramError(f"{view} reaches outside allocated device memory")
        storage = self._storage.get(start)
        if storage is None:
            require_memory(end - start, "a tensor of a full run")
            storage = self._storage[start] = np.zeros(end - start, np.uint8)
        return _array(storage, view.address - start, view)


class BlockMemory:
    """What one block can reach: its own buffers, and device memory."""

    def __init__(self, product: Product, device_memory: DeviceMemory, fill: int = 255) -> None:
        # All ones is NaN in every float type, so a read of unwritten bytes shows.
        self._fill = fill
        self._product = product
        self._device_memory = device_memory
        self._storage: dict[tuple[Space, int], Array] = {}
        self._arrays: dict[Tensor, Array] = {}

    def array(self, view: Tensor) -> Array:
        if view.space is Space.GM:
            return self._device_memory.array(view)
        array = self._arrays.get(view)
        if array is None:
            key = view.space, view.sub_core
            if key not in self._storage:
                self._storage[key] = np.full(
                    self._product.capacity_bytes(view.space), self._fill, np.uint8
                )
            if len(self._arrays) > 1024:
                self._arrays.clear()
            array = self._arrays[view] = _array(self._storage[key], view.address, view)
        return array
