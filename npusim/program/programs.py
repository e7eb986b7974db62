"""A program: the instructions of every core in one launch, and the tensors that they work on."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from npusim.base.hazard import Hazard
from npusim.base.tensor import Space, Tensor
from npusim.program.buffers import Buffer, TileGroup
from npusim.program.instructions import Stream

# A mixed block is a cube core with its vector cores; any other block is one core. A "link" kernel
# has no blocks, only hops.
Unit = Literal["vector", "cube", "mixed", "aicpu", "link"]


class BlockGroup(NamedTuple):
    """Blocks whose programs differ only in addresses, so one may be timed for all.

    `stream(block)` may be called more than once, and starts afresh each time.
    """

    blocks: Sequence[int]
    stream: Callable[[int], Stream]
    # The same without its flags, where that is quicker to make.
    works: Callable[[int], Stream] | None = None


def group_blocks(
    signatures: Iterable[Hashable], stream: Callable[[int], Stream]
) -> tuple[BlockGroup, ...]:
    """Groups from one signature per block; equal signatures promise equal work."""
    members: dict[Hashable, list[int]] = {}
    for block, signature in enumerate(signatures):
        members.setdefault(signature, []).append(block)
    return tuple(BlockGroup(blocks, stream) for blocks in members.values())


class Hop(NamedTuple):
    """One step of a "link" kernel: a wait, and then the bytes that this chip sends or takes."""

    # "host", "hbm", or the "card", "server" or "network" link to other chips.
    link: str
    latency_us: float
    size_bytes: float
    bytes_per_s: float

    @property
    def duration_us(self) -> float:
        return self.latency_us + self.size_bytes / self.bytes_per_s * 1e6


class Traced(NamedTuple):
    """What tracing showed of a user's kernel, whose groups and loops keep the same promises."""

    # The stretch of each argument that it reads, and that it writes.
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    instructions: int
    # No block waits for another, or touches what another writes.
    blocks_are_apart: bool
    # No iteration meets another's bytes in GM, and a block has only one stream.
    can_skip: bool


@dataclass(frozen=True, eq=False)
class Program:
    """One launch. Every GM view in its streams is cut from one of `inputs` or `outputs`.

    `key` holds all that decides the timing, other than the name and the operands' layouts. With a
    key the program is fixed in advance: L2 is settled for the whole launch, and the engine may
    take its shortcuts. Without one (a user's kernel), every instruction runs and meets L2 at its
    own address, unless it is `traced`; several groups may then name the same blocks, to give each
    of their cores a stream.
    """

    name: str
    unit: Unit
    groups: Sequence[BlockGroup]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    buffers: Sequence[Buffer] = ()
    key: Hashable | None = None
    # Tiles over all cores, for the trace.
    tiles: int = 0
    # The library kernel that built it, whose constants it takes. Empty for a user's own.
    kernel: str = ""
    kernel_class: str = "user"
    # Faults that the streams themselves notice. They may add to it as they are read.
    findings: Collection[Hazard] = ()
    # What the user calls the operands, by origin, for messages.
    operand_names: Mapping[int, str] = field(default_factory=dict)
    traced: Traced | None = None
    hops: Sequence[Hop] = ()
    # The pipes on which two writes to the same bytes need a sync, as they do between pipes.
    loose_pipes: Collection[str] = ()
    # Tiles that a user placed, for advice on tuning. The streams may add to it as they are read.
    tile_groups: Collection[TileGroup] = ()
    # The streams give timing alone, and their addresses in GM may be samples. The front end
    # supplies the values, and looks for races in GM.
    has_host_values: bool = False

    @cached_property
    def block_dim(self) -> int:
        return len({block for group in self.groups for block in group.blocks})

    @property
    def buffer_bytes(self) -> dict[Space, int]:
        """How far its buffers reach into each memory."""
        ends: dict[Space, int] = {}
        for buffer in self.buffers:
            end = buffer.address + buffer.size_bytes * buffer.copies
            ends[buffer.space] = max(end, ends.get(buffer.space, 0))
        return ends
