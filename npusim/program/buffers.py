"""Placing tiles in a core's buffers, and passing them from pipe to pipe."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, Space, Tensor, round_up, row_major
from npusim.program.instructions import SetFlag, WaitFlag
from npusim.program.pipes import Pipe

ALIGNMENT_BYTES = {Space.L0A: 512, Space.L0B: 512, Space.L0C: 64, Space.BIAS: 64}
BLOCK_BYTES = 32


class TileGroup(NamedTuple):
    """Tiles of `size_bytes` that are used in turn. `name` is best the line that made them."""

    name: str
    space: Space
    size_bytes: int
    addresses: tuple[int, ...]
    # The locks of each tile, if it has any.
    locks: tuple[tuple[int, ...], ...] = ()


class Buffer(NamedTuple):
    """Room for `copies` tiles of `size_bytes` each."""

    name: str
    space: Space
    dtype: DType
    address: int
    size_bytes: int
    copies: int

    def tile(self, shape: Shape, copy: int = 0, sub_core: int = 0) -> Tensor:
        address = self.address + copy * self.size_bytes
        return Tensor(address, self.dtype, shape, row_major(shape), self.space, address, sub_core)

    @property
    def group(self) -> TileGroup:
        addresses = tuple(self.address + copy * self.size_bytes for copy in range(self.copies))
        return TileGroup(self.name, self.space, self.size_bytes, addresses)


class BufferAllocator:
    """Hands out buffers end to end. The engine checks at launch that they fit."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._used_bytes: Counter[Space] = Counter()

    def add(self, name: str, space: Space, dtype: DType, elements: int, copies: int = 1) -> Buffer:
        size_bytes = round_up(elements * dtype.size_bytes, ALIGNMENT_BYTES.get(space, BLOCK_BYTES))
        buffer = Buffer(name, space, dtype, self._used_bytes[space], size_bytes, copies)
        self._used_bytes[space] += size_bytes * copies
        self.buffers.append(buffer)
        return buffer


class Ring:
    """The sync for slots that one pipe fills and another drains, in turn.

    Start with `open()`. Then, for each tile: `slot = next()`, `acquire`, fill it, `publish`;
    `receive`, use it, `release`. A ring counts its slots, so make one per stream.
    """

    def __init__(self, name: str, depth: int, producer: Pipe, consumer: Pipe) -> None:
        self.depth = depth
        self._slot = -1
        # Text, which keeps its hash; a flag is looked up far more often than it is made.
        pipes = " to ".join(f"{pipe.name} of core {pipe.core}" for pipe in (producer, consumer))
        free, full = f"{name} free, {pipes}", f"{name} full, {pipes}"
        self.acquire, self.publish = WaitFlag(producer, free), SetFlag(producer, full)
        self.receive, self.release = WaitFlag(consumer, full), SetFlag(consumer, free)

    def open(self) -> Iterator[SetFlag]:
        for _ in range(self.depth):
            yield self.release

    def next(self) -> int:
        self._slot = (self._slot + 1) % self.depth
        return self._slot
