"""Profiles that a running job starts when its `profiler_config.json` is edited."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text, replacing
from npusim.frontends.pytorch.torch_npu.profiler.experimental_config import (
    AiCMetrics,
    _ExperimentalConfig,
    warn,
)
from npusim.frontends.pytorch.torch_npu.profiler.profiler import (
    ProfilerActivity,
    current_rank,
    profile,
    tensorboard_trace_handler,
)
from npusim.frontends.pytorch.torch_npu.profiler.scheduler import ProfilerAction, Schedule

_MOST_CONFIG_BYTES = 1 << 20


class _Detail(BaseModel):
    profiler_level: str = "Level0"
    aic_metrics: str = "AiCoreNone"


class _Config(BaseModel):
    """The vendor's other keys are accepted, with no effect."""

    activities: list[str] = ["CPU", "NPU"]
    prof_dir: str = "./"
    record_shapes: bool = False
    with_stack: bool = False
    with_modules: bool = False
    active: int = 1
    warmup: int = 0
    # -1 stands for the next step.
    start_step: int = 0
    is_rank: bool = False
    rank_list: list[int] = []
    experimental_config: _Detail = _Detail()


class _Job:
    def __init__(self) -> None:
        self.path: Path | None = None
        self.steps, self.edited_ns = 0, 0
        self.waiting: _Config | None = None
        self.profiler: profile | None = None

    def was_edited(self) -> bool:
        before_ns = self.edited_ns
        with suppress(OSError):
            self.edited_ns = self.path.stat().st_mtime_ns if self.path else 0
        return self.edited_ns != before_ns


_job = _Job()


def init(path: PathLike) -> None:
    _job.path = Path(path, "profiler_config.json").absolute()
    if not _job.path.exists():
        with replacing(_job.path) as file:
            file.write(_Config().model_dump_json(indent=4).encode())
    _job.was_edited()


def set_state(state_step: dict[str, int]) -> None:
    _job.steps = state_step.get("cur_step", 0)


def start(config_path: PathLike | None = None) -> None:
    """Begin now, whatever the file's `start_step`."""
    if not (path := config_path or _job.path):
        warn("dynamic_profile.start() needs a file, or init() before it")
    elif _job.profiler:
        warn("dynamic_profile.start() does nothing while a profile is being recorded")
    elif config := _read(path):
        _begin(config)


def step() -> None:
    _job.steps += 1
    if _job.path and _job.was_edited():
        _job.waiting = _read(_job.path)
    if profiler := _job.profiler:
        profiler.step()
        if profiler.current_action is ProfilerAction.NONE:
            profiler.stop()
            _job.profiler = None
    elif (config := _job.waiting) and config.start_step <= _job.steps:
        _job.waiting = None
        if config.start_step in (-1, _job.steps):
            _begin(config)
        else:
            warn(f"{_job.path}: start_step has passed; give one above {_job.steps}, or -1")


def _read(path: PathLike) -> _Config | None:
    try:
        return _Config.model_validate_json(read_text(path, _MOST_CONFIG_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        warn(": ".join(map(str, (path, *first["loc"], first["msg"]))))
    except InputError as error:
        warn(str(error))
    return None


def _begin(config: _Config) -> None:
    if config.is_rank and (current_rank() or 0) not in config.rank_list:
        return
    detail, steps = config.experimental_config, _job.steps
    metrics = AiCMetrics.__members__.get(detail.aic_metrics, detail.aic_metrics)
    options: dict[str, Any] = config.model_dump(
        include={"record_shapes", "with_stack", "with_modules"}
    )
    _job.profiler = profile(
        activities=[each for each in ProfilerActivity if each.name in config.activities],
        schedule=Schedule(0, config.active, config.warmup, repeat=1, skip_first=steps),
        on_trace_ready=tensorboard_trace_handler(config.prof_dir),
        experimental_config=_ExperimentalConfig(detail.profiler_level, metrics),
        **options,
    )
    # The steps are numbered as the job's.
    _job.profiler.step_num = steps
    _job.profiler.start()
