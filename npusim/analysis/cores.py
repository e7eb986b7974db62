"""Reading a kernel's instructions where cores were folded and iterations skipped."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.trace.groups import launches
from npusim.trace.records import Call, KernelRun


class KernelLine(NamedTuple):
    """Its time is how long it keeps its pipe busy, averaged over the cores that run it."""

    source: str
    instruction: str
    times: int
    time_us: float


def core_kind(core: str) -> str:
    return core.rstrip("0123456789")


def core_order(core: str) -> tuple[str, int]:
    kind = core_kind(core)
    return kind, int(core.removeprefix(kind) or 0)


def cores_by_track(run: KernelRun) -> Array:
    """For each track, how many cores of its kind the run used, folded ones included."""
    used = Counter(map(core_kind, stand_ins(run)))
    return np.array([used[core_kind(core)] for core, _ in run.tracks], float)


def stand_ins(run: KernelRun) -> dict[str, str]:
    """Each core that the run used, and the recorded core that did as it did."""
    found = {core: core for core, _ in run.tracks}
    if not run.sampled:
        return found
    # Cores are folded only where each block has its own. A block may hold two vector cores.
    recorded = Counter(map(core_kind, found))
    blocks = (run.unit == "mixed" and recorded["cube"]) or max(recorded.values())
    for kind, count in recorded.items():
        step = -(-count // blocks)
        first = min(core for core in found if core_kind(core) == kind)
        for index in range(run.block_dim * step):
            # The first block of a group is the one that is recorded.
            found.setdefault(f"{kind}{index}", found.get(f"{kind}{index - step}", first))
    return found


def skipped_spans(done: Array) -> tuple[Array, Array]:
    """The starts and ends of the iterations that one core skipped, from its instructions in order.

    Some instructions before a skip carry its weight, so it is the widest gap after a drop in that.
    """
    drops = np.flatnonzero(done["weight"][:-1] > done["weight"][1:])
    gaps_us = done["start_us"][1:] - done["end_us"][:-1]
    pieces = zip(drops, np.split(gaps_us, drops)[1:], strict=True)
    before = np.array([first + piece.argmax() for first, piece in pieces], np.intp)
    starts_us = done["end_us"][before]
    return starts_us, np.maximum(starts_us, done["start_us"][before + 1])


def kernel_lines(calls: Iterable[Call]) -> list[KernelLine]:
    """The lines inside users' kernels, the costliest first."""
    busy_us: dict[tuple[str, str], float] = defaultdict(float)
    counts: Counter[tuple[str, str]] = Counter()
    for run, count in launches(calls).items():
        done = run.instructions
        for index, (instruction, source) in enumerate(run.labels):
            if source and len(own := done[done["label"] == index]):
                spans_us = (own["end_us"] - own["start_us"]) * own["weight"]
                # Only some of the cores may run a line.
                pipes = {run.tracks[track] for track in np.unique(own["track"])}
                sharing = cores_by_track(run)[own["track"]] if run.sampled else len(pipes)
                busy_us[source, instruction] += count * float((spans_us / sharing).sum())
                counts[source, instruction] += count * round(own["weight"].sum())
    lines = (KernelLine(*line, counts[line], time_us) for line, time_us in busy_us.items())
    return sorted(lines, key=lambda line: -line.time_us)
