"""The outline of a user's kernel: all that decides its time, with none of its arithmetic."""

from typing import Literal, NamedTuple

# The name of the op with which each further instance of a Triton kernel starts.
PROLOGUE = "prologue"


class View(NamedTuple):
    """The bytes that an instruction reads or writes in a core's buffer."""

    space: str
    address: int
    size_bytes: int
    # From its first byte to its last, which is further if it has gaps.
    span_bytes: int


class Transfer(NamedTuple):
    """The end of a copy that lies in GM. `operand` indexes the outline's `operand_bytes`."""

    operand: int
    is_write: bool
    bursts: int
    burst_bytes: int
    # From one burst to the next, or zero for a single one.
    pitch_bytes: int
    # Each burst starts at a multiple of this, which is at most a memory line.
    alignment_bytes: int
    bypass_l2: bool

    @property
    def size_bytes(self) -> int:
        return self.bursts * self.burst_bytes


class Op(NamedTuple):
    """An instruction. `name` is its name in the rows, or the number of its flag."""

    kind: Literal["copy", "compute", "matmul", "set", "wait"]
    name: str
    pipe: tuple[str, int]
    source: str
    reads: tuple[View, ...] = ()
    writes: tuple[View, ...] = ()
    transfer: Transfer | None = None
    rate_bytes_per_cycle: float | None = None
    # Of a computation: each step's instruction, dtype, elements and calls.
    steps: tuple[tuple[str, str, int, int], ...] = ()
    registers: tuple[int, int] | None = None
    # Of a matmul: M, K, N, the dtype, and whether it is HF32.
    matmul: tuple[int, int, int, str, bool] | None = None
    # How far the first two transfers of its line lay apart in GM, if there were two.
    advance_bytes: int | None = None


class Tiles(NamedTuple):
    """A tile group: `name` is the line that made it, and `locks` has each tile's own."""

    name: str
    space: str
    size_bytes: int
    addresses: tuple[int, ...]
    locks: tuple[tuple[int, ...], ...]


class Outline(NamedTuple):
    """A stream lists numbers: those of `ops`, and after them those of `loops`.

    A loop has its count and its body, which names only earlier loops. The flags that
    stand for locks are left out, as they follow from the tiles.
    """

    ops: tuple[Op, ...]
    loops: tuple[tuple[int, tuple[int, ...]], ...]
    # For each kind of block: how many there are, and a stream for each of its cores.
    blocks: tuple[tuple[int, tuple[tuple[int, ...], ...]], ...]
    tile_groups: tuple[Tiles, ...]
    operand_bytes: tuple[int, ...]
    has_locks: bool
    # These choose the product's constants for it.
    kernel: str
    kernel_class: str
