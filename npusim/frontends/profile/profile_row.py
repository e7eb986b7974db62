"""One row of a profile: a kernel that ran, and what was recorded of it."""

import re
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape

_COLLECTIVE = re.compile(
    r"hcom|hccl|(aclnn)?(MoeDistribute(Dispatch|Combine)|DispatchFFNCombine)", re.IGNORECASE
)
_COLLECTIVE_TASKS = ("HCCL", "COMMUNICATION", "CCU", "DPU")
# What the name of a collective may tell, if npusim wrote it: `hcom_allReduce__ranks8_5_1`.
GROUP_ATTRIBUTES = ("ranks", "rank", "peer")


class Operand(NamedTuple):
    """`shape` is as recorded, which in a format such as FRACTAL_NZ is not the logical one."""

    shape: Shape
    dtype: DType
    format: str

    @property
    def size_bytes(self) -> int:
        return prod(self.shape) * self.dtype.size_bytes


@dataclass(frozen=True)
class Row:
    """An operand is None where an optional one was left out."""

    line: int
    name: str
    type: str
    # The profiler's task type, such as AI_VECTOR_CORE; empty if the file has none.
    task: str
    inputs: tuple[Operand | None, ...]
    outputs: tuple[Operand | None, ...]
    measured_us: float | None
    # What is wrong with the row, if it cannot be estimated as it stands.
    problem: str = ""
    # A benchmark table also gives these. `cache` is None for a row that follows the one before.
    attrs: dict[str, Any] = field(default_factory=dict)
    cache: Literal["cold", "warm", "unknown"] | None = None
    soc: str = ""
    group: str = ""
    kernels: str = ""
    # How many launches it stands for, and the time of each pipe of a vector core, if recorded.
    count: float = 1
    pipes_us: dict[str, float] = field(default_factory=dict)
    # The tokens of each sequence, which no profile records, if they are known otherwise.
    context: int | None = None
    # What had to be assumed to read the row.
    notes: tuple[str, ...] = ()
    # Since the first row's start, if every row has one. A row that names no stream is on stream 0.
    start_us: float | None = None
    stream: int = 0

    @property
    def is_collective(self) -> bool:
        return self.task in _COLLECTIVE_TASKS or bool(_COLLECTIVE.match(self.type))

    @property
    def size_bytes(self) -> int:
        return sum(operand.size_bytes for operand in (*self.inputs, *self.outputs) if operand)
