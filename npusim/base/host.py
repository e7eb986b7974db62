"""The memory of the machine that runs the simulator."""

import os
import re
from contextlib import suppress
from pathlib import Path

from npusim.base.errors import InputError
from npusim.base.units import format_bytes

# Less than this is not worth the reads that a check takes.
_TRIFLING_BYTES = 32 << 20
_TIMING_ONLY = "--timing-only (in Python, timing_only=True) needs none for the tensors."


def require_memory(needed_bytes: int, what: str, advice: str = _TIMING_ONLY) -> None:
    """Refuse now, as the system would grant the memory and kill the process once it is used."""
    if needed_bytes < _TRIFLING_BYTES:
        return
    free_bytes = _available_bytes()
    if free_bytes is not None and needed_bytes > free_bytes:
        raise InputError(
            f"{what} needs about {format_bytes(needed_bytes)} of memory, and this machine has "
            f"{format_bytes(free_bytes)} free. {advice}"
        )


def _available_bytes() -> int | None:
    free_bytes = []
    if available_kib := _figure("/proc/meminfo", "MemAvailable:"):
        free_bytes.append(available_kib << 10)
    # Each limit that Linux may set, with the figure of this process that counts towards it.
    for limit_bytes, used in (
        (_figure("/proc/self/limits", "Max address space"), "VmSize:"),
        (_figure("/sys/fs/cgroup/memory.max"), "VmRSS:"),
        (_figure("/sys/fs/cgroup/memory/memory.limit_in_bytes"), "VmRSS:"),
    ):
        if limit_bytes:
            free_bytes.append(max(0, limit_bytes - (_figure("/proc/self/status", used) << 10)))
    with suppress(AttributeError, ValueError, OSError):
        free_bytes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(free_bytes, default=None)


def _figure(path: str, label: str = "") -> int:
    """The number after a label in a system file, or zero."""
    with suppress(OSError):
        if match := re.search(rf"{label}\s*(\d+)", Path(path).read_text()):
            return int(match[1])
    return 0
