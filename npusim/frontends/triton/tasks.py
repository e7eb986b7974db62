"""Work for one pipe, on tiles that have no addresses yet."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, Space
from npusim.frontends.triton.recording import Access
from npusim.program import Step
from npusim.program.pipes import Pipe


class Home(NamedTuple):
    """A value's buffer in one memory. In GM it is workspace between the cores of a block."""

    value: int
    space: Space


class Tile(NamedTuple):
    home: Home
    dtype: DType
    shape: Shape

    @property
    def size_bytes(self) -> int:
        return prod(self.shape) * self.dtype.size_bytes


class Task(NamedTuple):
    """A "copy", a "matmul", or a computation by any other name."""

    name: str
    source: str
    pipe: Pipe
    reads: tuple[Tile, ...] = ()
    writes: tuple[Tile, ...] = ()
    steps: tuple[Step, ...] = ()
    # What it reads of an operand, or else what it stores there.
    loaded: Access | None = None
    stored: Access | None = None
    is_atomic: bool = False
    # Each vector core beside a cube does it, on its own part.
    is_split: bool = False
    # Its result may overwrite an input of the same size; it adds to what its tile holds.
    is_in_place: bool = False
    continues: bool = False
    uses_hf32: bool = False


class Turns(NamedTuple):
    """Each turn moves on by `accesses` among the instance's addresses."""

    turns: int
    schedule: "Schedule"
    accesses: int


# Tasks by number, and loops; each with the place of its first address among those of its turn.
Schedule = tuple[tuple[int, int | Turns], ...]


def unrolled(schedule: Schedule, most_turns: int) -> Iterator[int]:
    for _, item in schedule:
        if isinstance(item, Turns):
            for _ in range(min(item.turns, most_turns)):
                yield from unrolled(item.schedule, most_turns)
        else:
            yield item
