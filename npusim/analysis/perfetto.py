"""A trace as Trace Event JSON, which ui.perfetto.dev and chrome://tracing open."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.base.files import PathLike, replacing
from npusim.trace import Trace
from npusim.trace.records import KernelRun
from npusim.trace.summaries import call_entry, timed_kernels

Event = dict[str, Any]

SAMPLE_NOTE = (
    "The instructions are a sample: a timing-only run folds cores that are alike and skips steady "
    "loops. The weight of a slice is the number of instructions that it stands for."
)
_PIPE_ORDER = ("S", "MTE2", "MTE1", "M", "FIX", "V", "MTE3")


def is_sample(trace: Trace) -> bool:
    return any(kernel.sampled for call in trace.calls for kernel in call.kernels)


def write_perfetto(trace: Trace, path: PathLike) -> None:
    about = {"product": trace.product.name, "sampled": is_sample(trace)}
    if about["sampled"]:
        about["note"] = SAMPLE_NOTE
    with replacing(path) as file:
        # Written event by event, as a long trace would not fit memory as one document.
        head = f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},"traceEvents":['
        file.write(head.encode())
        for count, event in enumerate(_events(trace)):
            text = json.dumps(event, separators=(",", ":"), allow_nan=False)
            file.write(f"{',' if count else ''}\n{text}".encode())
        file.write(b"\n]}\n")


class _Track:
    """A track in the viewer. Slices must be added in order of time."""

    def __init__(self, pid: int, tid: int) -> None:
        self.ids = {"pid": pid, "tid": tid}
        self._free_ns = 0

    def slice(self, name: str, kind: str, start_us: float, end_us: float, args: Event) -> Event:
        # Viewers round the start and the duration to nanoseconds separately, which would make
        # neighbours overlap. So both edges are put on whole nanoseconds here.
        start_ns = max(round(start_us * 1000), self._free_ns)
        self._free_ns = end_ns = max(round(end_us * 1000), start_ns)
        ts, dur = start_ns / 1000, (end_ns - start_ns) / 1000
        if ts + dur > end_ns / 1000:
            # The same must hold for a reader that adds the two as floats.
            dur -= math.ulp(end_ns / 1000)
        span = {"ph": "X", "ts": ts, "dur": dur}
        return {"name": name, "cat": kind, **span, **self.ids, "args": args}


def _events(trace: Trace) -> Iterator[Event]:
    title = trace.product.name + (" (instructions are a sample)" if is_sample(trace) else "")
    groups = {title: ["calls", "kernels"]} | _pipes_by_core(trace)
    tracks: dict[tuple[str, str], _Track] = {}
    for pid, (group, names) in enumerate(groups.items(), 1):
        yield from _naming("process", {"pid": pid, "tid": 0}, group, pid)
        for name in names:
            track = tracks[group, name] = _Track(pid, len(tracks) + 1)
            yield from _naming("thread", track.ids, name, len(tracks))
    for call in trace.calls:
        entry = call_entry(call, trace.product.clock_mhz)
        kernel_entries = entry.pop("kernels")
        end_us = call.start_us + call.duration_us
        yield tracks[title, "calls"].slice(call.op, "call", call.start_us, end_us, entry)
        for (start_us, kernel), args in zip(timed_kernels(call), kernel_entries, strict=True):
            end_us = start_us + kernel.duration_us
            yield tracks[title, "kernels"].slice(kernel.name, "kernel", start_us, end_us, args)
            yield from _instructions(kernel, start_us, [tracks[key] for key in kernel.tracks])


def _pipes_by_core(trace: Trace) -> dict[str, list[str]]:
    def order(track: tuple[str, str]) -> tuple[str, int, int]:
        core, pipe = track
        position = _PIPE_ORDER.index(pipe) if pipe in _PIPE_ORDER else len(_PIPE_ORDER)
        return re.sub(r"\d", "", core), int(re.sub(r"\D", "", core) or 0), position

    used = {track for call in trace.calls for kernel in call.kernels for track in kernel.tracks}
    cores: dict[str, list[str]] = {}
    for core, pipe in sorted(used, key=order):
        cores.setdefault(core, []).append(pipe)
    return cores


def _naming(level: str, ids: dict[str, int], name: str, position: int) -> Iterator[Event]:
    common = {"ph": "M", "ts": 0, **ids}
    yield {"name": f"{level}_name", **common, "args": {"name": name}}
    yield {"name": f"{level}_sort_index", **common, "args": {"sort_index": position}}


def _instructions(kernel: KernelRun, origin_us: float, tracks: list[_Track]) -> Iterator[Event]:
    table = kernel.instructions
    columns = ["track", "label", "start_us", "end_us", "wait_us", "after", "size_bytes", "weight"]
    rows = table[np.lexsort((table["end_us"], table["start_us"]))][columns].tolist()
    for track, label, start_us, end_us, wait_us, after, size_bytes, weight in rows:
        name, source = kernel.labels[label]
        args: Event = {"size_bytes": size_bytes}
        if wait_us > 0 and after >= 0:
            cause = " ".join(kernel.tracks[table["track"][after]])
            args |= {"wait_us": round(wait_us, 4), "waited_for": cause}
        if source:
            args["source"] = source
        if weight != 1:
            args["weight"] = weight
        span_us = origin_us + start_us, origin_us + end_us
        yield tracks[track].slice(name, "instruction", *span_us, args)
