"""The load, compute and store loop of a vector core."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from npusim.base.dtypes import DType
from npusim.base.tensor import Space, Tensor, ceil_div, round_down
from npusim.kernels.builder import Builder
from npusim.kernels.partition import Partition
from npusim.program import (
    Buffer,
    BufferAllocator,
    Compute,
    Copy,
    Instruction,
    Ring,
    SetFlag,
    Step,
    Stream,
    WaitFlag,
)
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import MTE2, MTE3, V


class Pipeline:
    """Passes tiles through rings of buffers. It counts slots, so make one per stream.

    With `serial`, a tile's loads wait for the store of the tile before. Two pipelines on one
    `sub_core` of a block need different names.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        serial: bool = False,
        sub_core: int = 0,
    ) -> None:
        self._name, self._inputs, self._outputs = name, inputs, outputs
        self._serial, self._sub_core = serial, sub_core
        self._mte2, self._v, mte3 = MTE2.on(sub_core), V.on(sub_core), MTE3.on(sub_core)
        self._loaded = Ring(f"{name} in", inputs[0].copies if inputs else 1, self._mte2, self._v)
        self._computed = Ring(f"{name} out", outputs[0].copies if outputs else 1, self._v, mte3)
        self._stored = Ring(f"{name} serial", 1, self._mte2, mte3)
        self._tiles: dict[object, list[Tensor]] = {}

    def open(self) -> Iterator[Instruction]:
        yield from self._loaded.open()
        yield from self._computed.open()
        if self._serial:
            yield from self._stored.open()

    def keep(self, tile: Tensor, view: Tensor) -> list[Instruction]:
        """Load what every later tile reads, such as a weight. Call it once for each `tile`."""
        flag = "kept", self._sub_core
        return [Copy(tile, view), SetFlag(self._mte2, flag), WaitFlag(self._v, flag)]

    def tile(
        self,
        loads: Sequence[Tensor],
        stores: Sequence[Tensor],
        function: Callable[..., Any],
        steps: tuple[Step, ...],
        reads: Sequence[Tensor] = (),
        writes: Sequence[Tensor] = (),
    ) -> list[Instruction]:
        """`function` maps the GM views `loads`, then `reads`, to `stores`, then `writes`.

        `reads` and `writes` stay in the unified buffer from tile to tile. A tile may use only the
        first few buffers of each ring, or none.
        """
        loaded, computed = self._loaded, self._computed
        srcs = self._slots(self._inputs, loads, loaded)
        dsts = self._slots(self._outputs, stores, computed)
        serial = self._serial and bool(loads and stores)
        program: list[Instruction] = [self._stored.acquire] if serial else []
        if loads:
            program += [loaded.acquire, *map(Copy, srcs, loads), loaded.publish, loaded.receive]
        if stores:
            program.append(computed.acquire)
        program.append(
            Compute(self._name, function, (*dsts, *writes), (*srcs, *reads), steps, self._v)
        )
        if loads:
            program.append(loaded.release)
        if stores:
            program += [computed.publish, computed.receive, *map(Copy, stores, dsts)]
            program.append(computed.release)
        if serial:
            program.append(self._stored.release)
        return program

    def _slots(
        self, buffers: Sequence[Buffer], views: Sequence[Tensor], ring: Ring
    ) -> list[Tensor]:
        slot = ring.next() if views else 0
        key = (ring, slot, *[view.shape for view in views])
        if key not in self._tiles:
            pairs = zip(buffers, views, strict=False)
            self._tiles[key] = [b.tile(view.shape, slot, self._sub_core) for b, view in pairs]
        return self._tiles[key]


class TileWork(NamedTuple):
    """One tile: `function` maps the GM views `loads`, then `reads`, to the GM views `stores`."""

    loads: Sequence[Tensor]
    stores: Sequence[Tensor]
    function: Callable[..., Any]
    steps: tuple[Step, ...]
    reads: Sequence[Tensor] = ()


class TileLoop:
    """A whole vector kernel that is one pipeline. Give it its buffers, and then `finish` it."""

    def __init__(self, build: Builder, partition: Partition) -> None:
        self._build, self._partition, self._allocator = build, partition, BufferAllocator()
        self._inputs: list[Buffer] = []
        self._outputs: list[Buffer] = []
        self._kept: list[tuple[Tensor, Tensor]] = []

    def rings(
        self, inputs: Sequence[DType], outputs: Sequence[DType], elements: int, copies: int = 0
    ) -> None:
        """Room for the tiles of some inputs and outputs."""
        sides = ("input", self._inputs, inputs), ("output", self._outputs, outputs)
        for role, rings, dtypes in sides:
            for dtype in dtypes:
                name = f"{role} {len(rings)}"
                rings.append(self.scratch(dtype, elements, copies or self._build.copies, name))

    def scratch(self, dtype: DType, elements: int, copies: int, name: str = "scratch") -> Buffer:
        return self._allocator.add(name, Space.UB, dtype, elements, copies)

    def keep(self, view: Tensor) -> Tensor:
        """The place of a tensor that each core loads once, for its tiles to read."""
        self._kept.append(
            (self.scratch(view.dtype, view.elements, 1, "kept").tile(view.shape), view)
        )
        return self._kept[-1][0]

    def finish(
        self,
        work: Callable[..., TileWork],
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        serial: bool = False,
    ) -> None:
        """Add the program. `work` gets the start, the shape and the piece of each tile."""
        build, partition = self._build, self._partition

        def stream(core: int) -> Stream:
            pipeline = Pipeline(build.label, self._inputs, self._outputs, serial)
            yield from pipeline.open()
            for tile, view in self._kept:
                yield from pipeline.keep(tile, view)
            yield from partition.loops(core, lambda *tile: pipeline.tile(*work(*tile)))

        groups, buffers = partition.groups(stream), self._allocator.buffers
        build.add("vector", groups, inputs, outputs, buffers, partition.tiles)


def even_split(
    build: Builder, out: Tensor, room_bytes: int, bytes_per_element: int
) -> tuple[int, int]:
    """The elements of a tile, and the cores, for a kernel that writes `out`."""
    cores = build.cores()
    if not build.tiling.cores:
        cores = min(cores, ceil_div(out.size_bytes, build.product.tiling.least_share_bytes))
    fitting = round_down(room_bytes // bytes_per_element, BLOCK_BYTES)
    return build.tiling.tile_elements or min(fitting, ceil_div(out.elements, cores)), cores
