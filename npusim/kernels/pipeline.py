"""The load, compute and store loop of a vector core."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from npusim.base.tensor import Tensor
from npusim.program import Buffer, Compute, Copy, Instruction, Ring, SetFlag, Step, WaitFlag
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
