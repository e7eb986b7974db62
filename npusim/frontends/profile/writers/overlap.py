"""The profiler's Overlap Analysis: when the chip computes, communicates, or does neither."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from npusim.frontends.profile.writers.tasks import Task

# When each track has a slice, given whether a kernel and a collective are running.
_TRACKS = {
    "Communication": {(False, True), (True, True)},
    "Communication(Not Overlapped)": {(False, True)},
    "Computing": {(True, False), (True, True)},
    "Free": {(False, False)},
}


def overlap(tasks: Iterable[Task], begin_ns: int, end_ns: int) -> dict[str, list[tuple[int, int]]]:
    """The start and the end of each track's slices. A copy leaves the chip free."""
    changes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for task in tasks:
        changes[task.start_ns][task.kind] += 1
        changes[task.end_ns][task.kind] -= 1
    running: Counter[str] = Counter()
    tracks: dict[str, list[tuple[int, int]]] = {name: [] for name in _TRACKS}
    for start_ns, stop_ns in pairwise(sorted({begin_ns, end_ns, *changes})):
        running.update(changes[start_ns])
        for name, slices in tracks.items():
            if (running["compute"] > 0, running["collective"] > 0) in _TRACKS[name]:
                goes_on = slices and slices[-1][1] == start_ns
                slices.append((slices.pop()[0] if goes_on else start_ns, stop_ns))
    return tracks
