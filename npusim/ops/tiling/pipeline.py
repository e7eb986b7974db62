"""The load, compute and store loop of a vector core."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from npusim.base.tensor import Tensor
from npusim.program import Buffer, Compute, Copy, Instruction, Ring, SetFlag, Step, WaitFlag
from npusim.program.pipes import MTE2, MTE3, V


class Pipeline:
    """Passes tiles through rings of buffers. It counts slots, so make one per stream.

    With `serial`, a tile's loads wait for the store of the tile before.
    """

    def __init__(
        self, name: str, inputs: Sequence[Buffer], outputs: Sequence[Buffer], serial: bool = False
    ) -> None:
        self._name, self._inputs, self._outputs, self._serial = name, inputs, outputs, serial
        self._loaded = Ring("in", inputs[0].copies if inputs else 1, MTE2, V)
        self._computed = Ring("out", outputs[0].copies if outputs else 1, V, MTE3)
        self._stored = Ring("serial", 1, MTE2, MTE3)

    def open(self) -> Iterator[Instruction]:
        yield from self._loaded.open()
        yield from self._computed.open()
        if self._serial:
            yield from self._stored.open()

    def keep(self, tile: Tensor, view: Tensor) -> list[Instruction]:
        """Load what every later tile reads, such as a weight. Call it once for each `tile`."""
        return [Copy(tile, view), SetFlag(MTE2, "kept"), WaitFlag(V, "kept")]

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
        srcs = _slots(self._inputs, loads, loaded)
        dsts = _slots(self._outputs, stores, computed)
        serial = self._serial and bool(loads and stores)
        program: list[Instruction] = [self._stored.acquire] if serial else []
        if loads:
            program += [loaded.acquire, *map(Copy, srcs, loads), loaded.publish, loaded.receive]
        if stores:
            program.append(computed.acquire)
        program.append(Compute(self._name, function, (*dsts, *writes), (*srcs, *reads), steps))
        if loads:
            program.append(loaded.release)
        if stores:
            program += [computed.publish, computed.receive, *map(Copy, stores, dsts)]
            program.append(computed.release)
        if serial:
            program.append(self._stored.release)
        return program


def _slots(buffers: Sequence[Buffer], views: Sequence[Tensor], ring: Ring) -> list[Tensor]:
    slot = ring.next() if views else 0
    return [buffer.tile(view.shape, slot) for buffer, view in zip(buffers, views, strict=False)]
