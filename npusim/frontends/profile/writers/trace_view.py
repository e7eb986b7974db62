"""The vendor's `trace_view.json`: a list of trace events, under the names that its tools seek."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any

from npusim.base.files import PathLike, replacing
from npusim.base.tensor import Tensor
from npusim.frontends.profile.writers.overlap import overlap
from npusim.frontends.profile.writers.settings import Settings
from npusim.frontends.profile.writers.tasks import Task, in_ns, in_us, tasks_of
from npusim.trace import Trace
from npusim.trace.records import Call

Event = dict[str, Any]
# A process and a thread.
_Track = tuple[int, int]
_HOST, _HARDWARE, _COMMUNICATION, _OVERLAP = range(1, 5)
_HOST_TRACK = _HOST, 1


def write_trace_view(path: PathLike, trace: Trace, settings: Settings) -> None:
    with replacing(path) as file:
        file.write(b"[")
        for count, event in enumerate(_events(trace, settings)):
            file.write(f"{',' if count else ''}\n{json.dumps(event)}".encode())
        file.write(b"\n]\n")


def _events(trace: Trace, settings: Settings) -> Iterator[Event]:
    calls = trace.queued
    heads = list(accumulate(calls, _head))
    if settings.with_host:
        yield from _process(_HOST, "Python", "CPU")
        yield from _thread(_HOST_TRACK, "Thread 1")
        yield from _host_slices(list(dict.fromkeys(heads)), 0, settings)
    if settings.with_device and calls:
        links = dict(zip(calls, heads, strict=True)) if settings.with_host else {}
        yield from _device_events(trace, links, f"NPU {settings.device_id}")


def _head(earlier: Call, call: Call) -> Call:
    """The call with which the host queued this one: itself, or the first of its graph."""
    return earlier if call.dispatch == "within" else call


def _device_events(trace: Trace, heads: dict[Call, Call], label: str) -> Iterator[Event]:
    tasks = tasks_of(calls := trace.queued)
    yield from _process(_HARDWARE, "Ascend Hardware", label)
    for stream in sorted({task.call.stream for task in tasks if task.kind != "collective"}):
        yield from _thread((_HARDWARE, stream), f"Stream {stream}")
    groups = dict.fromkeys((t.call.stream, t.group) for t in tasks if t.kind == "collective")
    if groups:
        yield from _process(_COMMUNICATION, "Communication", label)
    # Each group has a thread of collectives, and under it a thread of their waits.
    threads = {group: 2 * at for at, group in enumerate(groups)}
    for (stream, group), thread in threads.items():
        yield from _thread((_COMMUNICATION, thread), f"Group {group}_{stream} Communication")
        yield from _thread((_COMMUNICATION, thread + 1), "Plane 0")
    for task in tasks:
        track = _HARDWARE, task.call.stream
        if task.kind == "collective":
            track = _COMMUNICATION, threads[task.call.stream, task.group]
        yield from _task(task, track, heads.get(task.call))
    yield from _process(_OVERLAP, "Overlap Analysis", label)
    # It spans the trace's elapsed time, which begins with the host.
    end_us = max(call.end_us for call in calls)
    tracks = overlap(tasks, in_ns(end_us - trace.elapsed_us), in_ns(end_us))
    for thread, (name, slices) in enumerate(tracks.items()):
        yield from _thread((_OVERLAP, thread), name)
        yield from (_slice(name, (_OVERLAP, thread), *span, {}) for span in slices)


def _task(task: Task, track: _Track, head: Call | None) -> Iterator[Event]:
    name, kind = task.name, task.core
    if task.kind == "copy":
        name, kind = "MEMCPY_ASYNC", "PCIE_DMA_SQE" if "Host" in task.type else "SDMA_SQE"
    arguments = {"Task Type": kind, "Stream Id": task.call.stream, "Task Id": task.number}
    yield _slice(name, track, task.start_ns, task.end_ns, arguments)
    if task.peers_ns:
        plane = track[0], track[1] + 1
        yield _slice("Notify_Wait", plane, task.start_ns, task.start_ns + task.peers_ns, {})
    if head:
        flow = {"cat": "async_npu", "bp": "e", "id": task.number}
        issued_ns = in_ns(head.issued_us) + len(_regions(head))
        yield _event("s", "torch_to_npu", _HOST_TRACK, issued_ns) | flow
        yield _event("f", "torch_to_npu", track, task.start_ns) | flow


def _regions(call: Call) -> list[str]:
    return call.region.split("/") if call.region else []


def _host_slices(calls: Sequence[Call], depth: int, settings: Settings) -> Iterator[Event]:
    """A region lasts for as long as the host queues its calls."""
    for names, group in groupby(calls, lambda call: _regions(call)[depth : depth + 1]):
        inside = list(group)
        if names:
            yield _host_slice(names[0], inside, depth, {})
            yield from _host_slices(inside, depth + 1, settings)
            continue
        for call in inside:
            if call.dispatch == "eager":
                yield _host_slice(call.op, [call], depth, _host_arguments(call, settings))
            else:
                yield _host_slice("graph replay", [call], depth, {})


def _host_arguments(call: Call, settings: Settings) -> Event:
    arguments = {}
    if settings.record_shapes:
        tensors = [t for t in (call.arguments or {}).values() if isinstance(t, Tensor)]
        arguments["Input Dims"] = ";".join(",".join(map(str, t.shape)) for t in tensors)
        arguments["Input type"] = ";".join(t.dtype.name for t in tensors)
    if settings.with_stack and call.source:
        arguments["Call stack"] = call.source
    if settings.with_modules and call.module:
        arguments["Module Hierarchy"] = call.module
    return arguments


def _host_slice(name: str, calls: Sequence[Call], depth: int, arguments: Event) -> Event:
    """The vendor's tools nest slices that touch, and give a kernel to all that start with its call.

    So each slice is inset by a nanosecond for each level.
    """
    start_ns = in_ns(calls[0].issued_us) + depth
    end_ns = max(start_ns, in_ns(calls[-1].issued_us + calls[-1].host_us) - 1)
    return _slice(name, _HOST_TRACK, start_ns, end_ns, arguments) | {"cat": "cpu_op"}


def _slice(name: str, track: _Track, start_ns: int, end_ns: int, arguments: Event) -> Event:
    duration_us = float(in_us(end_ns - start_ns))
    return _event("X", name, track, start_ns) | {"dur": duration_us, "args": arguments}


def _event(phase: str, name: str, track: _Track, time_ns: int) -> Event:
    """The profiler writes a moment as text, which keeps all its digits."""
    return {"ph": phase, "name": name, "pid": track[0], "tid": track[1], "ts": str(in_us(time_ns))}


def _process(process: int, name: str, label: str) -> Iterator[Event]:
    yield _about("process_name", (process, 0), name=name)
    yield _about("process_labels", (process, 0), labels=label)
    yield _about("process_sort_index", (process, 0), sort_index=process)


def _thread(track: _Track, name: str) -> Iterator[Event]:
    yield _about("thread_name", track, name=name)
    yield _about("thread_sort_index", track, sort_index=track[1])


def _about(what: str, track: _Track, /, **arguments: object) -> Event:
    return {"ph": "M", "name": what, "pid": track[0], "tid": track[1], "args": arguments}
