"""The bytes behind descriptors: device memory with its allocator, and the cores' buffers."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import RLock

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError, OutOfMemoryError, ProgramError
from npusim.base.host import require_memory
from npusim.base.locking import locked
from npusim.base.tensor import ALLOCATION_BYTES, Space, Tensor, round_up
from npusim.base.units import format_bytes
from npusim.product import Product

ACL_ERROR_RT_MEMORY_ALLOCATION = 207001
# Far from zero, so that no address looks like a null pointer or a small number.
_FIRST_ADDRESS = 0x1000_0000_0000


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
        # How many blocks have been allocated, and what that count was for each live one.
        self.allocations = 0
        self._serials: dict[int, int] = {}
        self._product_name = product.name
        self._starts: list[int] = []
        self._sizes: dict[int, int] = {}
        self._storage: dict[int, Array] = {}
        # Freed blocks by size. The latest is reused first, as it is the likeliest to be in L2.
        self._free: dict[int, list[int]] = {}
        self._top = _FIRST_ADDRESS
        self.lock = RLock()

    def move_to(self, address_space: int) -> None:
        """Give a card addresses of its own, so that a pointer tells its card."""
        self._top = _FIRST_ADDRESS * (1 + address_space)

    @locked
    def allocate(self, size_bytes: int) -> int:
        size_bytes = round_up(max(size_bytes, 1), ALLOCATION_BYTES)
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
        self.allocations += 1
        self._sizes[address], self._serials[address] = size_bytes, self.allocations
        self.allocated_bytes += size_bytes
        self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
        return address

    @locked
    def free(self, address: int) -> None:
        if address not in self._sizes:
            raise InputError(f"{address:#x} is not the start of an allocated block")
        size_bytes = self._sizes.pop(address)
        del self._starts[bisect_left(self._starts, address)], self._serials[address]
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

    def serial_of(self, start: int) -> int:
        return self._serials.get(start, 0)

    def array(self, view: Tensor) -> Array:
        """The bytes of a view, as a writable array."""
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype.numpy)
        storage, start = self.storage_of(view)
        return _array(storage, view.address - start, view)

    @locked
    def storage_of(self, view: Tensor) -> tuple[Array, int]:
        """The bytes of the block that holds a view, and their address."""
        start, end = self.block_of(view.address) or (0, 0)
        low, high = view.span
        if low < start or high > end:
            raise ProgramError(f"{view} reaches outside allocated device memory")
        storage = self._storage.get(start)
        if storage is None:
            require_memory(end - start, "a tensor of a full run")
            storage = self._storage[start] = np.zeros(end - start, np.uint8)
        return storage, start


class Operands:
    """Device memory as the running program sees it, with each operand where it lies now."""

    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory
        self._moves: Mapping[int, int] = {}
        # By origin: the block's bytes, and their address in the program's terms.
        self._blocks: dict[int, tuple[Array, int]] = {}

    @contextmanager
    def moved(self, moves: Mapping[int, int]) -> Iterator[None]:
        self._moves = moves
        try:
            yield
        finally:
            self._blocks.clear()

    def array(self, view: Tensor) -> Array:
        if block := self._blocks.get(view.origin):
            # NumPy refuses a view that leaves the block.
            with suppress(TypeError, ValueError):
                return _array(block[0], view.address - block[1], view)
        if 0 in view.shape:
            return self._memory.array(view)
        distance = self._moves.get(view.origin, 0)
        storage, start = self._memory.storage_of(view._replace(address=view.address + distance))
        self._blocks[view.origin] = storage, start - distance
        return _array(storage, view.address + distance - start, view)


class BlockMemory:
    """What one block can reach: its own buffers, and device memory."""

    def __init__(self, product: Product, operands: Operands) -> None:
        self._product, self._operands = product, operands
        self._storage: dict[tuple[Space, int], Array] = {}
        self._arrays: dict[Tensor, Array] = {}

    def array(self, view: Tensor) -> Array:
        if view.space is Space.GM:
            return self._operands.array(view)
        array = self._arrays.get(view)
        if array is None:
            key = view.space, view.sub_core
            if key not in self._storage:
                # All ones is NaN in every float type, so a read of unwritten bytes shows.
                size_bytes = self._product.capacity_bytes(view.space)
                self._storage[key] = np.full(size_bytes, 255, np.uint8)
            if len(self._arrays) > 1024:
                self._arrays.clear()
            array = self._arrays[view] = _array(self._storage[key], view.address, view)
        return array
