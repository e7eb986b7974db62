"""The three levels of a trace as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from npusim.base.dtypes import Array
from npusim.trace.records import INSTRUCTION_FIELDS, Call, KernelRun
from npusim.trace.summaries import (
    COUNTS,
    call_entry,
    kernel_entry,
    stretch,
    stretched_kernels,
    timed_kernels,
)

_PIPES = ("S", "MTE2", "V", "MTE3", "MTE1", "M", "FIX")
_TIMING = ("start_us", "duration_us", "cycles", "block_dim", "bound")
_BUSY = tuple(f"{pipe}_busy" for pipe in _PIPES)
_TEXTS = ("core", "pipe", "instruction", "source")


def _with_busy(entry: dict[str, Any]) -> dict[str, Any]:
    busy = entry["pipe_busy"]
    shares = (max(busy.get(pipe, 0.0), busy.get(f"vector.{pipe}", 0.0)) for pipe in _PIPES)
    return entry | dict(zip(_BUSY, shares, strict=True))


def ops_frame(calls: list[Call], clock_mhz: float) -> pd.DataFrame:
    rows = [_with_busy(call_entry(c, clock_mhz)) | {"kernels": len(c.kernels)} for c in calls]
    columns = ["op", *_TIMING, "basis", "values", "kernels", *COUNTS, *_BUSY]
    columns += ["module", "source", "low_us", "high_us", "calibrated"]
    columns += ["stream", "region", "end_us", "host_us", "peers_us"]
    return pd.DataFrame(rows, columns=columns).rename_axis("call")


def kernels_frame(calls: list[Call], clock_mhz: float) -> pd.DataFrame:
    rows = [
        _with_busy(kernel_entry(kernel, start_us, clock_mhz))
        | {"call": index, "op": call.op, "stream": call.stream, "region": call.region}
        | {"end_us": start_us + kernel.duration_us * stretch(call)}
        for index, call in enumerate(calls)
        for start_us, kernel in timed_kernels(call)
    ]
    columns = ["call", "op", "name", "unit", *_TIMING, "launch_us", "tiles", *COUNTS, *_BUSY]
    columns += ["sampled", "low_us", "high_us", "stream", "region", "end_us"]
    return pd.DataFrame(rows, columns=columns).rename_axis("kernel")


def instructions_frame(calls: list[Call]) -> pd.DataFrame:
    launches = [(n, *timed) for n, call in enumerate(calls) for timed in stretched_kernels(call)]
    runs = [kernel for _, _, kernel in launches]
    counts = np.array([len(run.instructions) for run in runs], int)
    rows = np.concatenate([np.empty(0, INSTRUCTION_FIELDS), *(run.instructions for run in runs)])
    starts_us = np.repeat([start_us for _, start_us, _ in launches], counts)
    firsts = np.repeat(np.cumsum(counts) - counts, counts)
    after = np.where(rows["after"] < 0, -1, rows["after"] + firsts)
    core, pipe, instruction, source = (_texts(runs, column) for column in range(len(_TEXTS)))
    stalled = (rows["wait_us"] > 0) & (after >= 0)
    waited_for = np.where(stalled, pipe.codes[after] + 1, 0)
    columns = {
        "call": np.repeat(np.array([index for index, _, _ in launches], int), counts),
        "kernel": np.repeat(np.arange(len(runs)), counts),
        "core": core,
        "pipe": pipe,
        "instruction": instruction,
        "start_us": rows["start_us"] + starts_us,
        "end_us": rows["end_us"] + starts_us,
        "wait_us": rows["wait_us"].astype(float),
        "waited_for": pd.Categorical.from_codes(waited_for, pd.Index(["", *pipe.categories])),
        "after": after,
        **{name: rows[name] for name in ("size_bytes", "hbm_read_bytes", "hbm_written_bytes")},
        "weight": rows["weight"],
        "source": source,
    }
    return pd.DataFrame(columns)


def _texts(runs: list[KernelRun], column: int) -> "pd.Categorical[str]":
    """One of `_TEXTS` for every row. Runs repeat, so each is coded once."""
    names: dict[str, int] = {}
    codes: dict[KernelRun, Array] = {}
    for run in dict.fromkeys(runs):
        table, field = (run.tracks, "track") if column < 2 else (run.labels, "label")
        lookup = [names.setdefault(entry[column % 2], len(names)) for entry in table]
        codes[run] = np.array(lookup, np.int32)[run.instructions[field]]
    joined = np.concatenate([np.empty(0, np.int32), *(codes[run] for run in runs)])
    return pd.Categorical.from_codes(joined, pd.Index(list(names), dtype=str))
