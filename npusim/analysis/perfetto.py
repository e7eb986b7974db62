"""A trace as Trace Event JSON, which ui.perfetto.dev and chrome://tracing open."""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from npusim.analysis.calls import stream_name
from npusim.analysis.cores import core_order
from npusim.base.files import PathLike, replacing
from npusim.trace import Trace
from npusim.trace.groups import launches, region_spans
from npusim.trace.records import Call, KernelRun
from npusim.trace.summaries import call_entry, stretched_kernels

Event = dict[str, Any]

SAMPLE_NOTE = (
    "The instructions are a sample: a timing-only run folds cores that are alike and skips steady "
    "loops. The weight of a slice is the number of instructions that it stands for."
)
# Each takes about 150 bytes of a file that a browser must hold.
_MOST_INSTRUCTIONS = 1_000_000
_FIRST_ONLY_NOTE = "The run is long, so of equal launches only the first shows its instructions."
_ROUNDING_US = 1e-6
_PIPE_ORDER = ("S", "MTE2", "MTE1", "M", "FIX", "V", "MTE3")


def is_sample(trace: Trace) -> bool:
    return any(kernel.sampled for call in trace.calls for kernel in call.kernels)


def _is_long(trace: Trace) -> bool:
    counts = launches(trace.calls).items()
    return sum(count * len(run.instructions) for run, count in counts) > _MOST_INSTRUCTIONS


def write_perfetto(trace: Trace, path: PathLike) -> None:
    about = {"product": trace.product.name, "sampled": is_sample(trace)}
    if about["sampled"]:
        about["note"] = SAMPLE_NOTE
    if _is_long(trace):
        about["instructions"] = _FIRST_ONLY_NOTE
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
    title = f"{trace.product}{' (instructions are a sample)' * is_sample(trace)}"
    streams: dict[int, list[Call]] = {}
    for call in trace.queued:
        streams.setdefault(call.stream, []).append(call)
    groups = {title: ["host"]}
    for stream, calls in sorted(streams.items()):
        kinds = ["regions"] * any(call.region for call in calls) + ["calls", "kernels"]
        groups[title] += [f"{stream_name(stream)} {kind}" for kind in kinds]
        groups |= _pipes_by_core(stream, calls)
    tracks: dict[tuple[str, str], _Track] = {}
    for pid, (group, names) in enumerate(groups.items(), 1):
        yield from _naming("process", {"pid": pid, "tid": 0}, group, pid)
        for name in names:
            track = tracks[group, name] = _Track(pid, len(tracks) + 1)
            yield from _naming("thread", track.ids, name, len(tracks))
    yield from _host(trace.queued, tracks[title, "host"])
    is_long, drawn = _is_long(trace), set()
    for stream, calls in streams.items():
        name = stream_name(stream)
        for region, start_us, end_us in region_spans(calls):
            yield tracks[title, f"{name} regions"].slice(region, "region", start_us, end_us, {})
        of_calls, of_kernels = tracks[title, f"{name} calls"], tracks[title, f"{name} kernels"]
        for call in calls:
            if call.peers_us:
                waits_us = call.start_us - call.peers_us, call.start_us
                yield of_calls.slice("waiting for other ranks", "wait", *waits_us, {})
            entry = call_entry(call, trace.product.clock_mhz)
            kernels = zip(call.kernels, stretched_kernels(call), entry.pop("kernels"), strict=True)
            kind = "call" if call.is_listed else "copy"
            yield of_calls.slice(call.op, kind, call.start_us, call.end_us, entry)
            for shared, (start_us, run), args in kernels:
                end_us = start_us + run.duration_us
                yield of_kernels.slice(run.name, "kernel", start_us, end_us, args)
                if not (is_long and shared in drawn):
                    pipes = [tracks[_core_name(core, stream), pipe] for core, pipe in run.tracks]
                    yield from _instructions(run, start_us, pipes)
                drawn.add(shared)


def _host(calls: Sequence[Call], track: _Track) -> Iterator[Event]:
    for before, call in pairwise([*calls[:1], *calls]):
        free_us = before.issued_us + before.host_us
        if call.number == before.number + 1 and call.issued_us > free_us + _ROUNDING_US:
            yield track.slice("waiting", "wait", free_us, call.issued_us, {})
        if call.host_us:
            name, args = "graph" if call.dispatch == "graph" else call.op, {"source": call.source}
            yield track.slice(name, "host", call.issued_us, call.issued_us + call.host_us, args)


def _core_name(core: str, stream: int) -> str:
    """Streams overlap, and each numbers its cores from zero, so each has tracks of its own."""
    return f"{core} ({stream_name(stream)})" if stream else core


def _pipes_by_core(stream: int, calls: Sequence[Call]) -> dict[str, list[str]]:
    def order(track: tuple[str, str]) -> tuple[str, int, int]:
        core, pipe = track
        position = _PIPE_ORDER.index(pipe) if pipe in _PIPE_ORDER else len(_PIPE_ORDER)
        return *core_order(core), position

    cores: dict[str, list[str]] = {}
    for core, pipe in sorted({t for run in launches(calls) for t in run.tracks}, key=order):
        cores.setdefault(_core_name(core, stream), []).append(pipe)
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
