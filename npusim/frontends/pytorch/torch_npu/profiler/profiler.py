"""The profiler. A device traces all its calls anyway, so recording is choosing some of them."""

import json
import os
import platform
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import torch

from npusim.base.errors import InputError
from npusim.base.files import PathLike
from npusim.device import Device, current_device
from npusim.frontends.lacking import lacking_attribute
from npusim.frontends.profile.writers.folder import OUTPUT, write_folder
from npusim.frontends.profile.writers.settings import Settings
from npusim.frontends.profile.writers.tasks import STEP_PREFIX
from npusim.frontends.profile.writers.trace_view import write_trace_view
from npusim.frontends.pytorch import npu
from npusim.frontends.pytorch.annotations import close_range
from npusim.frontends.pytorch.torch_npu.profiler.experimental_config import (
    AiCMetrics,
    ProfilerLevel,
    _ExperimentalConfig,
    warn,
)
from npusim.frontends.pytorch.torch_npu.profiler.scheduler import ProfilerAction
from npusim.trace import Trace

_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


class ProfilerActivity(Enum):
    CPU = 0
    NPU = 1


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity)


def current_rank() -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else None


class _Start(NamedTuple):
    """The card that is being recorded, and how much its trace held before."""

    device: Device
    device_id: int
    calls: int
    copies: int


class profile:
    """Records the card that is current when the recording starts."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[["profile"], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        execution_trace_observer: object = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        config = experimental_config or _ExperimentalConfig()
        # By name, as a script that was written for CUDA passes PyTorch's own.
        sides = {getattr(each, "name", each) for each in activities or ProfilerActivity}
        if profile_memory:
            warn("npusim writes no memory records; see torch.npu.max_memory_allocated")
        self.metadata: dict[str, Any] = {}
        self._settings = Settings(
            level=config.profiler_level,
            with_host="CPU" in sides,
            with_device=sides != {"CPU"} and config.profiler_level != ProfilerLevel.Level_none,
            with_counters=config.aic_metrics != AiCMetrics.AiCoreNone,
            record_shapes=bool(record_shapes),
            with_stack=bool(with_stack),
            with_modules=bool(with_modules),
            metadata=self.metadata,
        )
        self.record_steps, self.on_trace_ready = schedule is not None, on_trace_ready
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.step_num, self.current_action = 0, self.schedule(0)
        self._is_running, self._step_label = False, ""
        self._start: _Start | None = None
        self._recorded: tuple[Trace, Settings] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __getattr__(self, name: str) -> NoReturn:
        lacking_attribute("torch_npu.profiler.profile", name)

    def start(self) -> None:
        self._is_running, self.current_action = True, self.schedule(self.step_num)
        self._begin_step()

    def step(self) -> None:
        if not self._is_running:
            return warn("step() does nothing before start() or after stop()")
        action = self.schedule(self.step_num + 1)
        if self.current_action is ProfilerAction.RECORD_AND_SAVE or action not in _RECORDING:
            self._finish()
        self.step_num, self.current_action = self.step_num + 1, action
        self._begin_step()

    def stop(self) -> None:
        close_range(self._step_label)
        self._is_running, self._step_label = False, ""
        self._finish()

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[str(key)] = str(value)

    def add_metadata_json(self, key: str, value: str) -> None:
        try:
            self.metadata[str(key)] = json.loads(value)
        except (TypeError, ValueError):
            warn(f"the metadata {key!r} is not JSON text, and is left out")

    def export_chrome_trace(self, output_path: PathLike) -> None:
        """The latest recording that has ended, as its `trace_view.json`."""
        if self._recorded is None:
            return warn(f"no recording has ended, so {output_path} is not written")
        write_trace_view(output_path, *self._recorded)

    def _begin_step(self) -> None:
        if self.record_steps:
            label = f"{STEP_PREFIX}{self.step_num}"
            close_range(self._step_label, following=label)
            self._step_label = label
        if self.current_action in _RECORDING and self._start is None:
            trace = (device := current_device()).trace
            self._start = _Start(device, npu.current_device(), len(trace.calls), len(trace.copies))

    def _finish(self) -> None:
        start, self._start = self._start, None
        if start is None:
            return
        if self._settings.with_device:
            start.device.synchronize()
        whole = start.device.trace
        calls = whole.calls[start.calls :] + whole.copies[start.copies :]
        settings = replace(self._settings, rank=current_rank() or 0, device_id=start.device_id)
        self._recorded = Trace(whole.product, whole.timing_only, calls), settings
        if self.on_trace_ready:
            self.on_trace_ready(self)


def tensorboard_trace_handler(
    dir_name: PathLike | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Each recording becomes a new folder. There is no raw data, so it is analysed at once."""
    work = os.environ.get("ASCEND_WORK_PATH")
    parent = Path(dir_name or (Path(work, "profiling_data") if work else ".")).absolute()

    def handler(profiler: profile) -> None:
        if profiler._recorded is None:
            return warn(f"no recording has ended, so nothing is written to {parent}")
        rank, now = current_rank(), datetime.now()
        worker = worker_name or platform.node() + ("" if rank is None else f"_rank{rank}")
        while os.path.exists(folder := parent / _folder_name(worker, now)):
            now += timedelta(milliseconds=1)
        trace, settings = profiler._recorded
        write_folder(trace, folder, settings)

    return handler


def _folder_name(worker: str, now: datetime) -> str:
    moment = f"{now:%Y%m%d%H%M%S}{now.microsecond // 1000:03}"
    return f"{worker}_{os.getpid()}_{moment}_ascend_pt".replace(os.sep, "_")


def analyse(
    profiler_path: PathLike, max_process_number: int = 1, export_type: str | list[str] | None = None
) -> None:
    """The handler has left nothing to do, so this checks that the path holds its results."""
    if not any(Path(profiler_path).rglob(OUTPUT)):
        raise InputError(
            f"{profiler_path}: holds no {OUTPUT}. Name a folder of tensorboard_trace_handler; "
            "npusim cannot analyse the raw data of a real chip"
        )
