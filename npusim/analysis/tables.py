"""A user's questions about a trace, each answered by a DataFrame."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from npusim.analysis.cores import core_kind, cores_by_track, kernel_lines
from npusim.trace import Trace, groups
from npusim.trace.groups import NO_MODULE, NO_SOURCE, Group, grouped
from npusim.trace.summaries import region_entries

_TIME = {"calls": int, "time_us": float, "share": float, "bound": str, "basis": str}


def time_by_op(trace: Trace) -> pd.DataFrame:
    return _time_by(trace, "op", groups.by_op(trace.calls))


def time_by_module(trace: Trace, roll_up: bool = False) -> pd.DataFrame:
    if roll_up:
        return _time_by(trace, "module", groups.module_tree(trace.calls))
    return _time_by(trace, "module", grouped(trace.calls, lambda call: call.module or NO_MODULE))


def time_by_region(trace: Trace, roll_up: bool = False) -> pd.DataFrame:
    entries = region_entries(trace.queued, trace.product.host.spread, roll_up)
    times = ("elapsed_us", "elapsed_low_us", "elapsed_high_us", "device_us", "host_us")
    columns = {"region": str, "calls": int, **dict.fromkeys(times, float), "limit": str}
    return _frame((tuple(e[c] for c in columns) for e in entries), columns).set_index("region")


def time_by_source(trace: Trace) -> pd.DataFrame:
    """The lines that made calls, and then the lines inside users' kernels."""
    callers = grouped(trace.calls, lambda call: call.source or NO_SOURCE)
    rows = [(group.name, "call", "", len(group.calls), group.time_us) for group in callers]
    rows += [
        (k.source, "kernel", k.instruction, k.times, k.time_us) for k in kernel_lines(trace.calls)
    ]
    columns = {"source": str, "level": str, "instruction": str, "count": int, "time_us": float}
    frame = _frame(rows, columns).set_index("source")
    return frame.assign(share=frame["time_us"] / (trace.total_us or 1))


def pipe_utilisation(trace: Trace) -> pd.DataFrame:
    """How long each pipe of each kind of core was occupied, averaged over the cores in use."""
    busy_us: dict[tuple[str, str], float] = defaultdict(float)
    for run, launches in groups.launches(trace.calls).items():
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
    for run, launches in groups.launches(trace.calls).items():
        done = run.instructions
        stalled = (done["wait_us"] > 0) & (done["after"] >= 0)
        causes = done["track"][done["after"][stalled]]
        pairs = done["track"][stalled].astype(np.int64) * len(run.tracks) + causes
        found, inverse = np.unique(pairs, return_inverse=True)
        per_core = done["weight"] / cores_by_track(run)[done["track"]]
        sums_us = np.bincount(inverse, (done["wait_us"] * per_core)[stalled])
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
    total_us = sum(call.duration_us for call in trace.queued)
    for run, launches in groups.launches(trace.queued).items():
        flows: list[tuple[str, float, float]] = [("HBM", run.hbm_read_bytes, run.hbm_written_bytes)]
        if run.bound == "link":
            flows.append(("host", run.written_bytes, run.read_bytes))
        elif run.unit != "link":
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
        (level, *map(round, moved[level]), sum(moved[level]) / total_us / 1e3)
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


def _time_by(trace: Trace, name: str, found: Iterable[Group]) -> pd.DataFrame:
    total_us = trace.total_us or 1
    rows = [
        (g.name, len(g.calls), g.time_us, g.time_us / total_us, g.bound, g.basis) for g in found
    ]
    return _frame(rows, {name: str} | _TIME).set_index(name)


def _frame(rows: Iterable[tuple[Any, ...]], columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)
