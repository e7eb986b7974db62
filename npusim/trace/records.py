"""What a trace is made of: calls, the kernels of each, and the instructions of each kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple

from npusim.base.dtypes import Array
from npusim.base.hazard import Hazard
from npusim.base.tensor import Tensor
from npusim.trace.intervals import interval_us
from npusim.trace.outline import Outline

Basis = Literal["modelled", "generic", "carried"]
Values = Literal["schedule", "host"]
# The host queues a "graph" with its first call, and pays nothing for those "within" it.
Dispatch = Literal["eager", "graph", "within"]

# One row per instruction that did work, with times from the start of its kernel.
INSTRUCTION_FIELDS = [
    ("track", "<i4"),
    ("label", "<i4"),
    ("start_us", "<f8"),
    ("end_us", "<f8"),
    # How long the pipe waited on flags before it, and the row that it waited for (-1 for none).
    ("wait_us", "<f4"),
    ("after", "<i4"),
    ("size_bytes", "<i8"),
    ("hbm_read_bytes", "<f4"),
    ("hbm_written_bytes", "<f4"),
    # How many instructions the row stands for, where cores were folded or iterations skipped.
    ("weight", "<f8"),
]


class Operand(NamedTuple):
    """A tensor as a kernel sees it. It has no address, as launches share their record."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Operand":
        shape, strides = tuple(map(int, tensor.shape)), tuple(map(int, tensor.strides))
        return cls(tensor.dtype.name, shape, strides)

    @property
    def elements(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True, eq=False)
class KernelRun:
    """One run of a kernel. Identical launches share one."""

    name: str
    unit: str
    block_dim: int
    tiles: int
    duration_us: float
    launch_us: float
    bound: str
    # The share of the duration for which each pipe was occupied, as a mean over the cores used.
    pipe_busy: dict[str, float]
    # How long each resource would be busy with no contention or stalls.
    loads_us: dict[str, float]
    read_bytes: int
    written_bytes: int
    hbm_read_bytes: int
    hbm_written_bytes: int
    # A multiply-add on the cube counts as two; an instruction on one element elsewhere, as one.
    cube_flops: int
    vector_operations: int
    buffer_bytes: dict[str, int]
    sampled: bool
    hazards: tuple[Hazard, ...]
    # What the `track` and `label` of a row index: (core, pipe) and (instruction, source line).
    tracks: tuple[tuple[str, str], ...]
    labels: tuple[tuple[str, str], ...]
    instructions: Array
    # For each label, the share of its transfer time that was limited by shared bandwidth.
    link_shares: tuple[float, ...] = ()
    inputs: tuple[Operand, ...] = ()
    outputs: tuple[Operand, ...] = ()
    # After the launch, before the first instruction: fetching the code, and the prologue.
    startup_us: float = 0.0
    # The 80% interval reaches this factor either way. The default is for what nobody has measured.
    spread: float = 2.0
    # Whether measurements of this very kernel stand behind it.
    calibrated: bool = False
    # Of a user's own kernel: enough to time it again with a change.
    outline: Outline | None = None


@dataclass(frozen=True, eq=False)
class Call:
    """What the user asked for. Its kernels ran one after another from `start_us`.

    It holds enough to plan the call again, at the same addresses, on another product;
    `arguments` is None for a user's own kernel, which a trace does not hold.
    """

    op: str
    start_us: float
    kernels: tuple[KernelRun, ...]
    arguments: dict[str, Any] | None
    outputs: tuple[Any, ...]
    tiling: dict[str, int]
    basis: Basis
    values: Values
    module: str
    source: str
    # What the estimate assumes.
    notes: tuple[str, ...]
    # The address and the size of each temporary, in order.
    workspace: tuple[tuple[int, int], ...] = ()
    # Ranges that the host warmed in L2 (true) or wrote, bypassing L2 (false), since the last call.
    prepared: tuple[tuple[int, int, bool], ...] = ()
    # Its place among all the calls of its device, its stream, and its regions as "outer/inner".
    number: int = 0
    stream: int = 0
    region: str = ""
    # When the host began to queue it, and how long that took.
    issued_us: float = 0.0
    host_us: float = 0.0
    dispatch: Dispatch = "eager"
    # By number, the calls that its stream waited for, and those that the host did before it.
    after: tuple[int, ...] = ()
    host_after: tuple[int, ...] = ()
    # How long it waited to start for other devices, and how much other streams slowed it.
    peers_us: float = 0.0
    slowed_us: float = 0.0
    # Between it and the work of other streams, or of the host.
    hazards: tuple[Hazard, ...] = ()
    # The runtime's copies and fills take time, but are no rows of `ops`.
    is_listed: bool = True

    @property
    def duration_us(self) -> float:
        return sum((kernel.duration_us for kernel in self.kernels), 0.0)

    @property
    def all_hazards(self) -> list[Hazard]:
        return [*(hazard for kernel in self.kernels for hazard in kernel.hazards), *self.hazards]

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us + self.slowed_us

    @property
    def interval_us(self) -> tuple[float, float]:
        """Four in five measured times should lie between these."""
        return calls_interval_us([self])


def calls_interval_us(calls: Iterable[Call]) -> tuple[float, float]:
    """The 80% interval of the calls' total."""
    return interval_us((k.name, k.duration_us, k.spread) for call in calls for k in call.kernels)
