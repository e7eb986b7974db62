"""The folder that the vendor's profiler writes, and its analysis tools read."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from npusim.base.errors import InputError
from npusim.base.files import PathLike, read_text
from npusim.frontends.profile.writers import kernel_details
from npusim.frontends.profile.writers.settings import Settings
from npusim.frontends.profile.writers.tasks import tasks_of
from npusim.frontends.profile.writers.trace_view import write_trace_view
from npusim.trace import Trace

OUTPUT = "ASCEND_PROFILER_OUTPUT"
_OWN_ENTRY = re.compile(
    rf"profiler_(info_\d+|metadata)\.json"
    rf"|{OUTPUT}(/(kernel_details\.csv|op_statistic\.csv|trace_view\.json))?"
)
# The key of the information file that tells a simulated profile from a measured one.
_MARK = "npusim"
_MOST_INFO_BYTES = 1 << 20


def write_folder(trace: Trace, path: PathLike, settings: Settings | None = None) -> None:
    """It may replace an earlier export, and nothing else. No file appears until all are written."""
    target = Path(os.path.realpath(path))
    try:
        is_new = not target.exists()
        stale = set() if is_new else _earlier_files(path, target)
        place = target.parent if is_new else target
        place.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", place) as scratch:
            _fill(staged := Path(scratch, "profile"), trace, settings or Settings())
            if is_new:
                staged.rename(target)
                return
            (target / OUTPUT).mkdir(exist_ok=True)
            for file in [each for each in staged.rglob("*") if each.is_file()]:
                stale.discard(file.replace(target / file.relative_to(staged)))
        for file in stale:
            file.unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


def _earlier_files(path: PathLike, folder: Path) -> set[Path]:
    if not folder.is_dir():
        raise InputError(f"{path} is a file; name a new or empty folder")
    entries = [*folder.iterdir(), *(folder / OUTPUT).glob("*")]
    is_export = any(map(_is_marked, folder.glob("profiler_info_*.json")))
    for entry in sorted(entries):
        name = entry.relative_to(folder).as_posix()
        if not (is_export and _OWN_ENTRY.fullmatch(name)):
            message = f"holds {name}, which npusim did not write; name a new or empty folder"
            raise InputError(f"{path} {message}")
    return {entry for entry in entries if entry.is_file()}


def _is_marked(path: Path) -> bool:
    with suppress(ValueError, TypeError, RecursionError):
        return _MARK in json.loads(read_text(path, _MOST_INFO_BYTES))
    return False


def _fill(folder: Path, trace: Trace, settings: Settings) -> None:
    write_trace_view(folder / OUTPUT / "trace_view.json", trace, settings)
    documents = {f"profiler_info_{settings.rank}.json": _information(trace, settings)}
    documents |= {"profiler_metadata.json": settings.metadata} if settings.metadata else {}
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=4) + "\n")
    if not settings.with_device:
        return
    tasks = [task for task in tasks_of(trace.queued) if task.kind != "copy"]
    tasks.sort(key=lambda task: task.start_ns)
    columns: tuple[str, ...] = kernel_details.LEVEL0_COLUMNS
    if settings.level != "Level0":
        with_counters = settings.with_counters
        columns = kernel_details.PIPE_COLUMNS if with_counters else kernel_details.LEVEL1_COLUMNS
        path = folder / OUTPUT / "op_statistic.csv"
        kernel_details.write_op_statistic(path, tasks, settings.device_id)
    if any(task.step is not None for task in tasks):
        columns = kernel_details.STEP_COLUMN, *columns
    path = folder / OUTPUT / "kernel_details.csv"
    kernel_details.write_tasks(path, tasks, columns, trace.product, settings.device_id)


def _information(trace: Trace, settings: Settings) -> dict[str, Any]:
    sides = {"CPU": settings.with_host, "NPU": settings.with_device}
    common: dict[str, Any] = {
        "activities": [f"ProfilerActivity.{side}" for side, is_on in sides.items() if is_on],
        **{key: getattr(settings, key) for key in ("record_shapes", "with_stack", "with_modules")},
    }
    metrics = "ACL_AICORE_PIPE_UTILIZATION" if settings.with_counters else "ACL_AICORE_NONE"
    experimental = {"_profiler_level": settings.level, "_aic_metrics": metrics}
    low_us, high_us = trace.interval_us
    return {
        "config": {"common_config": common, "experimental_config": experimental},
        "rank_id": settings.rank,
        _MARK: {
            "note": "These times are simulated, not measured.",
            "product": trace.product.name,
            "evidence": trace.product.evidence,
            "total_us": trace.total_us,
            "total_low_us": low_us,
            "total_high_us": high_us,
            "elapsed_us": trace.elapsed_us,
        },
    }
