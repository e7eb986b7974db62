"""What the benchmarks share: timing, and a line for each ratio beside its target."""

import time
import tracemalloc
from collections.abc import Callable
from statistics import median


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """CPU time: the best of a few runs, as noise only ever adds time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def ratio(work: Callable[[], object], baseline: Callable[[], object], repeats: int = 5) -> float:
    """The median of runs taken in turn, so that a slow spell of the machine meets both."""
    return median(seconds(work, 1) / seconds(baseline, 1) for _ in range(repeats))


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def report(name: str, value: float, most: float) -> bool:
    print(f"{name}: {value:.3g} (at most {most:g}){'' if value <= most else '  MISSED'}")
    return value <= most
