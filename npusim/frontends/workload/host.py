"""Whether a full run fits the memory of the machine that simulates it."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.units import format_bytes
from npusim.device import Device
from npusim.frontends.workload.model import Workload
from npusim.frontends.workload.running import run_workload
from npusim.product import Product

# Where Linux states a limit: the file, the figure in it, and the bytes in one unit of it.
_LIMITS = (
    ("/proc/meminfo", r"MemAvailable:\s+(\d+)", 1024),
    ("/proc/self/limits", r"Max address space\s+(\d+)", 1),
    ("/sys/fs/cgroup/memory.max", r"(\d+)", 1),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", r"(\d+)", 1),
)


def check_host_memory(workload: Workload, product: Product) -> None:
    """Rehearse the run without data, which also finds a refused op before any data is made."""
    rehearsal = Device(product, timing_only=True)
    with warnings.catch_warnings(action="ignore"):
        written = run_workload(workload, rehearsal)
    # Loading or saving a tensor takes a copy of it beside the device's own.
    files = (d.layout for d in workload.tensors.values() if d.contents is not None)
    copy_bytes = max((tensor.size_bytes for tensor in (*files, *written.values())), default=0)
    needed_bytes = rehearsal.memory.peak_bytes + copy_bytes
    limit_bytes = _available_bytes()
    if limit_bytes is not None and needed_bytes > limit_bytes:
        raise InputError(
            f"{workload.name}: a full run needs about {format_bytes(needed_bytes)} of memory, and "
            f"this machine has {format_bytes(limit_bytes)} free. --timing-only needs none for "
            "the tensors."
        )


def _available_bytes() -> int | None:
    limits_bytes = []
    for path, pattern, unit_bytes in _LIMITS:
        with suppress(OSError):
            if match := re.search(pattern, Path(path).read_text()):
                limits_bytes.append(int(match[1]) * unit_bytes)
    with suppress(AttributeError, ValueError, OSError):
        limits_bytes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits_bytes, default=None)
