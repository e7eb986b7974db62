"""A user's questions about a trace, each answered by a DataFrame.

Identical launches share one run, so each run is read once and counted as often as it ran.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
import pandas as pd

from npusim.base.dtypes import Array
from npusim.trace import Trace
from npusim.trace.records import Call, KernelRun

NO_MODULE, NO_SOURCE = "(no module)", "(no source)"
_TIME = {"calls": int, "time_us": float, "share": float, "bound": str, "basis": str}


def time_by_op(trace: Trace) -> pd.DataFrame:
    return _time_by(trace, "op", lambda call: call.op)


def time_by_module(trace: Trace) -> pd.DataFrame:
    return _time_by(trace, "module", lambda call: call.module or NO_MODULE)


def time_by_source(trace: Trace) -> pd.DataFrame:
    """The lines that made calls, and then the lines inside users' kernels.

    A kernel line's time is how long it keeps its pipe busy, averaged over the cores that run it.
    """
    callers = _time_by(trace, "source", lambda call: call.source or NO_SOURCE)
    rows = [(at, "call", "", row.calls, row.time_us, row.share) for at, row in callers.iterrows()]
    busy_us: dict[tuple[str, str], float] = defaultdict(float)
    counts: Counter[tuple[str, str]] = Counter()
    for run, launches in _launches(trace.calls).items():
        done = run.instructions
        for index, (instruction, source) in enumerate(run.labels):
            if source and len(own := done[done["label"] == index]):
                spans_us = (own["end_us"] - own["start_us"]) * own["weight"]
                cores = _cores_by_track(run)[own["track"]]
                # Only some of the cores may run a line.
                pipes = {run.tracks[track] for track in np.unique(own["track"])}
                sharing = cores if run.sampled else len(pipes)
                busy_us[source, instruction] += launches * float((spans_us / sharing).sum())
                counts[source, instruction] += launches * round(own["weight"].sum())
    rows += [
        (line[0], "kernel", line[1], counts[line], time_us, time_us / trace.total_us)
        for line, time_us in sorted(busy_us.items(), key=lambda item: -item[1])
    ]
    columns = {"source": str, "level": str, "instruction": str, "count": int}
    return _frame(rows, columns | {"time_us": float, "share": float}).set_index("source")


def pipe_utilisation(trace: Trace) -> pd.DataFrame:
    """How long each pipe of each kind of core was occupied, averaged over the cores in use."""
    busy_us: dict[tuple[str, str], float] = defaultdict(float)
    for run, launches in _launches(trace.calls).items():
        for kind, pipe in {(core_kind(c), p) for c, own in run.tracks for p in (own, "S")}:
            beside_cube = run.unit == "mixed" and kind == "vector" and pipe in ("S", "MTE2")
            if share := run.pipe_busy.get(f"vector.{pipe}" if beside_cube else pipe):
                busy_us[kind, pipe] += launches * share * run.duration_us
    rows = [(*pipe, time_us, time_us / trace.total_us) for pipe, time_us in sorted(busy_us.items())]
    frame = _frame(rows, {"unit": str, "pipe": str, "busy_us": float, "utilisation": float})
    return frame.set_index(["unit", "pipe"]).sort_values("busy_us", ascending=False)


def stalls(trace: Trace) -> pd.DataFrame:
    """How long each pipe waited on flags, averaged over cores, by the pipe that it waited for."""
    waits_us: dict[tuple[str, str, str], float] = defaultdict(float)
    for run, launches in _launches(trace.calls).items():
        done = run.instructions
        stalled = (done["wait_us"] > 0) & (done["after"] >= 0)
        causes = done["track"][done["after"][stalled]]
        pairs = done["track"][stalled].astype(np.int64) * len(run.tracks) + causes
        found, inverse = np.unique(pairs, return_inverse=True)
        sums_us = np.bincount(inverse, (done["wait_us"] * _per_core(run))[stalled])
        for pair, time_us in zip(found.tolist(), sums_us, strict=True):
            (core, pipe), (other, cause) = (run.tracks[t] for t in divmod(pair, len(run.tracks)))
            if other != core:
                cause = f"{cause} of another core ({core_kind(other)})"
            waits_us[core_kind(core), pipe, cause] += launches * time_us
    rows = [(*key, time_us, time_us / trace.total_us) for key, time_us in waits_us.items()]
    keys = ["unit", "pipe", "waited_for"]
    frame = _frame(rows, dict.fromkeys(keys, str) | {"wait_us": float, "share": float})
    return frame.set_index(keys).sort_values("wait_us", ascending=False)


def bytes_by_level(trace: Trace) -> pd.DataFrame:
    """What copies read from each memory and wrote to it. L2 sees all that cores load or store."""
    moved: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for run, launches in _launches(trace.calls).items():
        flows: list[tuple[str, float, float]] = [("HBM", run.hbm_read_bytes, run.hbm_written_bytes)]
        if run.bound == "link":
            flows.append(("host", run.written_bytes, run.read_bytes))
        else:
            flows.append(("L2", run.read_bytes, run.written_bytes))
        done = run.instructions
        sizes = np.bincount(done["label"], done["size_bytes"] * done["weight"], len(run.labels))
        for (name, _), size_bytes in zip(run.labels, sizes, strict=True):
            source, is_copy, target = name.upper().partition("_TO_")
            if is_copy:
                flows += [(source, size_bytes, 0), (target, 0, size_bytes)]
        for level, read_bytes, written_bytes in flows:
            if level != "GM":
                moved[level][0] += launches * read_bytes
                moved[level][1] += launches * written_bytes
    far = [level for level in ("host", "HBM", "L2", "UB", "L1") if level in moved]
    rows = [
        (level, *map(round, moved[level]), sum(moved[level]) / trace.total_us / 1e3)
        for level in dict.fromkeys([*far, *sorted(moved)])
    ]
    columns = {"level": str, "read_bytes": int, "written_bytes": int, "mean_gb_per_s": float}
    return _frame(rows, columns).set_index("level")


def compare(trace: Trace, other: Trace) -> pd.DataFrame:
    """Each op in both traces, the largest change first. `speedup` is above 1 where `other` wins."""
    ours, theirs = (time_by_op(t)[["calls", "time_us", "bound"]] for t in (trace, other))
    frame = ours.join(theirs.add_prefix("other_"), how="outer")
    frame["speedup"] = frame["time_us"] / frame["other_time_us"]
    for prefix in ("", "other_"):
        frame = frame.fillna({f"{prefix}calls": 0, f"{prefix}time_us": 0.0, f"{prefix}bound": ""})
    frame["change_us"] = frame["other_time_us"] - frame["time_us"]
    frame = frame.astype({"calls": int, "other_calls": int})
    columns = ["time_us", "other_time_us", "change_us", "speedup", "calls", "other_calls"]
    frame = frame[[*columns, "bound", "other_bound"]]
    return frame.sort_values("change_us", key=abs, ascending=False, kind="stable")


def core_kind(core: str) -> str:
    return core.rstrip("0123456789")


def _launches(calls: Iterable[Call]) -> Counter[KernelRun]:
    return Counter(run for call in calls for run in call.kernels)


def _cores_by_track(run: KernelRun) -> Array:
    """For each track, how many cores of its kind the run used, folded ones included."""
    kinds = [core_kind(core) for core, _ in run.tracks]
    cores = Counter(core_kind(core) for core in {core for core, _ in run.tracks})
    if run.sampled:
        # Cores are folded only where each block has its own. A block may hold two vector cores.
        blocks = cores["cube"] if run.unit == "mixed" and cores["cube"] else max(cores.values())
        cores = Counter({k: run.block_dim * -(-count // blocks) for k, count in cores.items()})
    return np.array([cores[kind] for kind in kinds], float)


def _per_core(run: KernelRun) -> Array:
    """How many instructions each row stands for, per core."""
    return cast(Array, run.instructions["weight"] / _cores_by_track(run)[run.instructions["track"]])


def _time_by(trace: Trace, name: str, key: Callable[[Call], str]) -> pd.DataFrame:
    groups = defaultdict(list)
    for call in trace.calls:
        groups[key(call)].append(call)
    total_us, rows = trace.total_us or 1, []
    for group, calls in groups.items():
        bounds_us: dict[str, float] = defaultdict(float)
        for run, launches in _launches(calls).items():
            bounds_us[run.bound] += launches * run.duration_us
        time_us = sum(bounds_us.values())
        bound = max(bounds_us, key=bounds_us.__getitem__, default="none")
        bases = ", ".join(dict.fromkeys(call.basis for call in calls))
        rows.append((group, len(calls), time_us, time_us / total_us, bound, bases))
    frame = _frame(rows, {name: str} | _TIME).set_index(name)
    return frame.sort_values("time_us", ascending=False, kind="stable")


def _frame(rows: Iterable[tuple[Any, ...]], columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)
