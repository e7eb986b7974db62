"""The pipes of a block: one cube core, and the two vector cores (sub-cores) beside it."""

from typing import NamedTuple

from npusim.base.errors import ProgramError
from npusim.base.tensor import Space, Tensor

CUBE_CORE = 2


class Pipe(NamedTuple):
    """An in-order queue of instructions. `core` is a vector sub-core (0 or 1) or `CUBE_CORE`."""

    name: str
    core: int

    def on(self, sub_core: int) -> "Pipe":
        """The same pipe of another vector core."""
        return Pipe(self.name, sub_core)


S, MTE2, V, MTE3 = (Pipe(name, 0) for name in ("S", "MTE2", "V", "MTE3"))
CUBE_S, CUBE_MTE2, MTE1, M, FIX = (
    Pipe(name, CUBE_CORE) for name in ("S", "MTE2", "MTE1", "M", "FIX")
)

_COPY_PIPES = {
    (Space.GM, Space.UB): MTE2,
    (Space.UB, Space.GM): MTE3,
    (Space.UB, Space.L1): MTE3,
    (Space.UB, Space.UB): V,
    (Space.L1, Space.UB): V,
    (Space.GM, Space.L1): CUBE_MTE2,
    (Space.GM, Space.L0A): CUBE_MTE2,
    (Space.GM, Space.L0B): CUBE_MTE2,
    (Space.L1, Space.L0A): MTE1,
    (Space.L1, Space.L0B): MTE1,
    (Space.L1, Space.L0A_SCALE): MTE1,
    (Space.L1, Space.L0B_SCALE): MTE1,
    (Space.L1, Space.BIAS): MTE1,
    (Space.L1, Space.SCALING): FIX,
    (Space.L1, Space.GM): FIX,
    (Space.L0C, Space.GM): FIX,
    (Space.L0C, Space.L1): FIX,
    (Space.L0C, Space.UB): FIX,
}


def pipes_of(core: int) -> tuple[Pipe, ...]:
    """A core's pipes, the scalar one first."""
    if core == CUBE_CORE:
        return CUBE_S, CUBE_MTE2, MTE1, M, FIX
    return tuple(pipe.on(core) for pipe in (S, MTE2, V, MTE3))


def copy_pipe(dst: Tensor, src: Tensor) -> Pipe:
    """The pipe that moves data between two memories."""
    pipe = _COPY_PIPES.get((src.space, dst.space))
    if pipe is None:
        raise ProgramError(f"no pipe copies from {src.space.upper()} to {dst.space.upper()}")
    sub_core = src.sub_core or dst.sub_core
    return pipe.on(sub_core) if sub_core and pipe.core != CUBE_CORE else pipe
