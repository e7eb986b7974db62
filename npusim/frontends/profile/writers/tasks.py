"""A trace's kernels as the profiler's tasks. Times are whole nanoseconds, so that they add up."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from npusim.frontends.profile.profile_row import GROUP_ATTRIBUTES
from npusim.frontends.profile.writers.operands import UNKNOWN
from npusim.trace.records import Call, KernelRun
from npusim.trace.summaries import timed_kernels

Kind = Literal["compute", "collective", "copy"]
STEP_PREFIX = "ProfilerStep#"
_STEP = re.compile(rf"(?<![^/]){STEP_PREFIX}(\d+)(?![^/])")
_CORES = {"vector": "AI_VECTOR_CORE", "cube": "AI_CORE", "mixed": "MIX_AIC", "aicpu": "AI_CPU"}
# The types that collectives have in a profile of eager PyTorch.
_HCCL_TYPES = {
    "HcomAllReduce": "hcom_allReduce_",
    "HcomAllGather": "hcom_allGather_",
    "HcomReduceScatter": "hcom_reduceScatter_",
    "HcomAllToAll": "hcom_alltoall_",
    "HcomBroadcast": "hcom_broadcast_",
    "HcomSend": "hcom_send_",
    "HcomReceive": "hcom_receive_",
}


class Task(NamedTuple):
    number: int
    call: Call
    kernel: KernelRun
    kind: Kind
    start_ns: int
    end_ns: int
    # For this long from its start, a collective waits for its last rank.
    peers_ns: int

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    @property
    def type(self) -> str:
        return _HCCL_TYPES.get(self.kernel.name, self.kernel.name)

    @property
    def core(self) -> str:
        is_collective = self.kind == "collective"
        return "COMMUNICATION" if is_collective else _CORES.get(self.kernel.unit, UNKNOWN)

    @property
    def group(self) -> str:
        """Stands where a real name has a hash of the group, and tells `estimate` what it is."""
        arguments = self.call.arguments or {}
        return "".join(f"{key}{arguments[key]}" for key in GROUP_ATTRIBUTES if key in arguments)

    @property
    def name(self) -> str:
        if self.kind == "collective":
            return f"{self.type.removesuffix('_')}__{self.group}_{self.number}_1"
        op = self.call.op
        return op if op == self.type else f"{op}_{self.type}_{self.type}"

    @property
    def step(self) -> int | None:
        steps = _STEP.findall(self.call.region)
        return int(steps[-1]) if steps else None


def in_ns(time_us: float) -> int:
    return round(time_us * 1000)


def in_us(time_ns: int) -> Decimal:
    """With the profiler's three decimals."""
    return Decimal(time_ns).scaleb(-3)


def tasks_of(calls: Iterable[Call], alone: bool = False) -> list[Task]:
    """As on a chip, a duration includes what other streams and ranks add to it, unless `alone`."""
    tasks: list[Task] = []
    for call in calls:
        timed = list(timed_kernels(call))
        edges_ns = [*(in_ns(start_us) for start_us, _ in timed), in_ns(call.end_us)]
        for at, (_, kernel) in enumerate(timed):
            kind, (start_ns, end_ns), peers_ns = _kind(call, kernel), edges_ns[at : at + 2], 0
            if alone:
                end_ns = start_ns + in_ns(kernel.duration_us)
            elif kind == "collective" and not at:
                peers_ns = start_ns - in_ns(call.start_us - call.peers_us)
            tasks.append(
                Task(len(tasks), call, kernel, kind, start_ns - peers_ns, end_ns, peers_ns)
            )
    return tasks


def _kind(call: Call, kernel: KernelRun) -> Kind:
    if kernel.bound == "interconnect" and not kernel.name.startswith("Memcpy"):
        return "collective"
    return "copy" if kernel.unit == "link" or not call.is_listed else "compute"


def waits_ns(tasks: Sequence[Task]) -> list[int]:
    """For each, the gap since the end of the one that started before it, on any stream."""
    waits, before = [0] * len(tasks), None
    for at, task in sorted(enumerate(tasks), key=lambda pair: pair[1].start_ns):
        waits[at], before = max(0, task.start_ns - before.end_ns) if before else 0, task
    return waits
