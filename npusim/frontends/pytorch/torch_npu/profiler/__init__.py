"""`torch_npu.profiler`. It writes a part of the device's trace as the vendor's folder."""

from functools import partial

from npusim.frontends.lacking import lacking_attribute
from npusim.frontends.pytorch.torch_npu.profiler.experimental_config import (
    AiCMetrics,
    ExportType,
    HostSystem,
    ProfilerLevel,
    _ExperimentalConfig,
    supported_ai_core_metrics,
    supported_export_type,
    supported_profiler_level,
)
from npusim.frontends.pytorch.torch_npu.profiler.profiler import (
    ProfilerActivity,
    profile,
    supported_activities,
    tensorboard_trace_handler,
)
from npusim.frontends.pytorch.torch_npu.profiler.scheduler import ProfilerAction
from npusim.frontends.pytorch.torch_npu.profiler.scheduler import Schedule as schedule

__all__ = [
    "AiCMetrics",
    "ExportType",
    "HostSystem",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "profile",
    "schedule",
    "supported_activities",
    "supported_ai_core_metrics",
    "supported_export_type",
    "supported_profiler_level",
    "tensorboard_trace_handler",
]
__getattr__ = partial(lacking_attribute, "torch_npu.profiler")
