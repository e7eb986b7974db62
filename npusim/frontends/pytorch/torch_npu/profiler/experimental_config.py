"""How much the profiler records."""

import warnings
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from npusim.base.errors import NpusimWarning


class ProfilerLevel(StrEnum):
    Level0 = "Level0"
    Level1 = "Level1"
    Level2 = "Level2"
    Level_none = "Level_none"


class AiCMetrics(StrEnum):
    PipeUtilization = "ACL_AICORE_PIPE_UTILIZATION"
    ArithmeticUtilization = "ACL_AICORE_ARITHMETIC_UTILIZATION"
    Memory = "ACL_AICORE_MEMORY_BANDWIDTH"
    MemoryL0 = "ACL_AICORE_L0B_AND_WIDTH"
    MemoryUB = "ACL_AICORE_MEMORY_UB"
    ResourceConflictRatio = "ACL_AICORE_RESOURCE_CONFLICT_RATIO"
    L2Cache = "ACL_AICORE_L2_CACHE"
    MemoryAccess = "ACL_AICORE_MEMORY_ACCESS"
    AiCoreNone = "ACL_AICORE_NONE"


class ExportType(StrEnum):
    Db = "db"
    Text = "text"


class HostSystem(StrEnum):
    CPU = "cpu"
    MEM = "mem"
    DISK = "disk"
    NETWORK = "network"
    OSRT = "osrt"
    NUMA = "numa"


def supported_profiler_level() -> set[ProfilerLevel]:
    return set(ProfilerLevel)


def supported_ai_core_metrics() -> set[AiCMetrics]:
    return set(AiCMetrics)


def supported_export_type() -> set[ExportType]:
    return set(ExportType)


def warn(message: str) -> None:
    """The vendor's profiler, too, goes on after a bad argument, so that the job is not lost."""
    warnings.warn(f"torch_npu.profiler: {message}", NpusimWarning, stacklevel=3)


@dataclass
class _ExperimentalConfig:
    """Only the level and the metrics change what is written."""

    profiler_level: str = ProfilerLevel.Level0
    aic_metrics: str = AiCMetrics.PipeUtilization
    l2_cache: bool = False
    msprof_tx: bool = False
    mstx: bool = False
    data_simplification: bool = True
    record_op_args: bool = False
    op_attr: bool = False
    gc_detect_threshold: float | None = None
    export_type: str | list[str] = ExportType.Text
    host_sys: list[Any] | None = None
    mstx_domain_include: list[str] | None = None
    mstx_domain_exclude: list[str] | None = None
    sys_io: bool = False
    sys_interconnection: bool = False

    def __post_init__(self) -> None:
        if self.profiler_level not in list(ProfilerLevel):
            warn(f"{self.profiler_level!r} is no ProfilerLevel, so Level0 is recorded")
            self.profiler_level = ProfilerLevel.Level0
        if self.profiler_level in (ProfilerLevel.Level0, ProfilerLevel.Level_none):
            self.aic_metrics = AiCMetrics.AiCoreNone
        if self.aic_metrics not in (AiCMetrics.PipeUtilization, AiCMetrics.AiCoreNone):
            warn(f"npusim has no counters for {self.aic_metrics}, and records PipeUtilization")
            self.aic_metrics = AiCMetrics.PipeUtilization
        if not isinstance(self.export_type, list):
            self.export_type = [self.export_type]
        if ExportType.Text not in self.export_type:
            warn("npusim writes no database, and exports text in its place")
