"""The 80% interval of a sum of kernels' times."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import sqrt

# How far the errors of two different kernels are taken to go together.
_CORRELATION = 0.3


def interval_us(parts: Iterable[tuple[str, float, float]]) -> tuple[float, float]:
    """From each launch's kernel, duration and spread. Launches of one kernel err as one."""
    total_us = 0.0
    below_us: defaultdict[str, float] = defaultdict(float)
    above_us: defaultdict[str, float] = defaultdict(float)
    for kernel, duration_us, spread in parts:
        total_us += duration_us
        below_us[kernel] += duration_us * (1 - 1 / spread)
        above_us[kernel] += duration_us * (spread - 1)
    return total_us - _joined(below_us.values()), total_us + _joined(above_us.values())


def _joined(errors_us: Collection[float]) -> float:
    apart = sum(error_us**2 for error_us in errors_us)
    return sqrt((1 - _CORRELATION) * apart + _CORRELATION * sum(errors_us) ** 2)
