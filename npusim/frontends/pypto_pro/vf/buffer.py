"""The unified buffer as one call of a vector function sees it, with a record of what it touched."""

from collections.abc import Callable

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.errors import BufferOverflowError, ProgramError
from npusim.base.tensor import Space, Tensor
from npusim.frontends.pypto_pro.vf.values import Pointer

_ONES = memoryview(b"\x01" * 1024)


class ByteSet:
    def __init__(self, capacity_bytes: int) -> None:
        # A bytearray is quick for one range, and its array for many.
        self.flags = bytearray(capacity_bytes)
        self.array = np.frombuffer(self.flags, np.bool_)

    def views(self, sub_core: int, low: int = 0, high: int | None = None) -> tuple[Tensor, ...]:
        """The bytes as few views: runs of one length at one pitch make a matrix."""
        low, high = self.flags.find(1, low, high), self.flags.rfind(1, low, high) + 1
        if low < 0:
            return ()
        window = self.array[low:high]
        edges = [low, *(np.flatnonzero(window[1:] != window[:-1]) + low + 1).tolist(), high]
        groups: list[list[int]] = []
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if groups:
                first, rows, length, pitch = groups[-1]
                if end - start == length and (rows == 1 or start == first + rows * pitch):
                    groups[-1] = [first, rows + 1, length, (start - first) // rows]
                    continue
            groups.append([start, 1, end - start, end - start])
        return tuple(
            Tensor.at(first, UINT8, (rows, length), (pitch, 1), Space.UB, sub_core)
            for first, rows, length, pitch in groups
        )


class Buffer:
    """`on_unfenced` gets the address of a load, and the store whose bytes it may miss."""

    def __init__(self, data: Array, on_unfenced: Callable[[int, str, object], None]) -> None:
        self._data, self.capacity_bytes, self._on_unfenced = data, len(data), on_unfenced
        self.read, self.written = ByteSet(len(data)), ByteSet(len(data))
        self.loads = self.stores = 0
        # The bytes of the latest load or store, and whether it was a store.
        self.last_access: tuple[slice | Array, bool] | None = None
        self._extents: dict[tuple[int, int], None] = {}
        # The stores since the last barrier: their bytes, their line and their register.
        self._unfenced: list[tuple[range | Array, str, object]] = []
        self._recent = ByteSet(len(data))

    def load(self, pointer: Pointer, address: int, size_bytes: int, alignment: int) -> Array:
        if address % alignment or not 0 <= address < self.capacity_bytes:
            raise self._refusal(address, size_bytes, alignment)
        self.loads += 1 + (size_bytes > 256)
        end = address + size_bytes
        self.last_access = slice(address, end), False
        # Lanes past the tile are loaded only because a register has a fixed size.
        low, high = max(address, pointer.extent[0]), min(end, pointer.extent[1])
        if low < high:
            self._extents[pointer.extent] = None
            if self.written.flags.find(1, low, high) < 0:
                self.read.flags[low:high] = _ONES[: high - low]
            else:
                self.read.array[low:high] |= ~self.written.array[low:high]
                self._check_fence(low)
        values = self._data[address:end].copy()
        return values if end <= self.capacity_bytes else np.pad(values, (0, end - len(self._data)))

    def gather(self, pointer: Pointer, places: Array) -> Array:
        """The bytes at each of `places`."""
        self._check_places(places)
        self.loads, self.last_access = self.loads + 1, (places, False)
        inside = places[(places >= pointer.extent[0]) & (places < pointer.extent[1])]
        self.read.array[inside] |= ~self.written.array[inside]
        if inside.size:
            self._extents[pointer.extent] = None
            self._check_fence(int(inside[0]))
        return self._data[places]

    def store(self, address: int, values: Array, alignment: int, by: tuple[str, object]) -> None:
        end = address + len(values)
        if address % alignment or address < 0 or end > self.capacity_bytes:
            raise self._refusal(address, len(values), alignment)
        self.stores += 1 + (len(values) > 256)
        self._data[address:end], self.last_access = values, (slice(address, end), True)
        self.written.flags[address:end] = self._recent.flags[address:end] = _ONES[: len(values)]
        self._unfenced.append((range(address, end), *by))

    def scatter(self, places: Array, values: Array, by: tuple[str, object], count: int = 1) -> None:
        self._check_places(places)
        self.stores += count
        self._data[places], self.last_access = values, (places, True)
        self.written.array[places] = self._recent.array[places] = True
        self._unfenced.append((places, *by))

    def sources(self, sub_core: int) -> tuple[Tensor, ...]:
        """What was read, tile by tile, so that an unwritten tile is not hidden by its neighbour."""
        return tuple(
            view for extent in self._extents for view in self.read.views(sub_core, *extent)
        )

    def fence(self) -> None:
        if self._unfenced:
            self._unfenced.clear()
            self._recent.array.fill(False)

    def check_alignment(self, address: int, alignment: int) -> None:
        if address % alignment:
            raise self._refusal(address, 0, alignment)

    def _check_fence(self, address: int) -> None:
        # Only a load's first byte counts, as a mask may later drop the other lanes.
        if self._recent.flags[address]:
            for places, source, register in reversed(self._unfenced):
                if address in places:
                    self._on_unfenced(address, source, register)
                    return

    def _check_places(self, places: Array) -> None:
        if places.size:
            low, high = int(places.min()), int(places.max()) + 1
            if low < 0 or high > self.capacity_bytes:
                raise self._refusal(low, high - low, 1)

    def _refusal(self, address: int, size_bytes: int, alignment: int) -> Exception:
        if address % alignment:
            return ProgramError(
                f"the address {address:#x} is misaligned: it must be a multiple of {alignment}. "
                "Change the offset, or use vf.load or vf.store, which take any address."
            )
        return BufferOverflowError(
            f"this reaches bytes {address} to {address + size_bytes} of UB, which holds "
            f"{self.capacity_bytes}. Check the offset, the stride and the indices."
        )
