"""Streams and events: the order that they give to work, and the hazards where they give none.

Work is simulated as it is queued. It stays pending until the host waits for it, and whatever
touches the same bytes meanwhile must be ordered after it by its stream or by an event.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from npusim.base.errors import NpusimWarning, RefusedError, require
from npusim.base.tensor import Tensor, overlaps
from npusim.device import Device, current_device
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.state import current_state, report, returns_status
from npusim.trace.records import Hazard

__all__ = [
    "aclrtCreateEvent",
    "aclrtCreateStream",
    "aclrtDestroyEvent",
    "aclrtDestroyStream",
    "aclrtEventElapsedTime",
    "aclrtRecordEvent",
    "aclrtResetEvent",
    "aclrtStreamWaitEvent",
    "aclrtSynchronizeDevice",
    "aclrtSynchronizeEvent",
    "aclrtSynchronizeStream",
    "aclrtSynchronizeStreamWithTimeout",
]

# For each stream, how many of its pieces of work come first.
_Clock = dict["aclrtStream", int]
_US_PER_MS = 1000


class _Work(NamedTuple):
    name: str
    source: str
    # The trace's latest call when it was queued, which is its own if it is an op.
    call: int
    position: int = 0

    def __str__(self) -> str:
        return f"{self.name} ({self.source})" if self.source else self.name


@dataclass(eq=False)
class aclrtStream:
    clock: _Clock = field(default_factory=dict, repr=False)
    # The latest pending work to read (false) or to write (true) each view.
    pending: dict[tuple[Tensor, bool], _Work] = field(default_factory=dict, repr=False)
    download: _Work | None = field(default=None, repr=False)


@dataclass(eq=False)
class aclrtEvent:
    clock: _Clock = field(default_factory=dict, repr=False)
    time_us: float | None = None


@dataclass
class _Queues:
    # The default stream is under None.
    streams: dict[aclrtStream | None, aclrtStream] = field(
        default_factory=lambda: {None: aclrtStream()}
    )
    events: set[aclrtEvent] = field(default_factory=set)
    reported: set[str] = field(default_factory=set)


_by_device: WeakKeyDictionary[Device, _Queues] = WeakKeyDictionary()


def _queues() -> _Queues:
    return _by_device.setdefault(current_device(), _Queues())


def live_stream(
    stream: aclrtStream | None, status: int = c.ACL_ERROR_RT_STREAM_CONTEXT
) -> aclrtStream:
    """A null stream is the default one."""
    streams = _queues().streams
    require(stream in streams, "the stream was destroyed, or belongs to another device", status)
    return streams[stream]


def _live_event(event: aclrtEvent | None) -> aclrtEvent:
    if event is None:
        raise RefusedError("the event is null", c.ACL_ERROR_INVALID_PARAM)
    cause = "the event was destroyed, or belongs to another device"
    require(event in _queues().events, cause, c.ACL_ERROR_RT_PARAM_INVALID)
    return event


def submit(
    name: str,
    stream: aclrtStream | None,
    reads: Iterable[Tensor] = (),
    writes: Iterable[Tensor] = (),
    is_download: bool = False,
) -> None:
    """Queue work on a live stream. With None it is the host's own, and is done at once."""
    device = current_device()
    with device.lock:
        work = _Work(name, current_state().source, len(device.trace.calls) - 1)
        accesses = dict.fromkeys(reads, False) | dict.fromkeys(writes, True)
        for other in _queues().streams.values():
            done = stream.clock.get(other, 0) if stream else 0
            if done < other.clock.get(other, 0):
                _check(work, accesses, other, done, is_queued=stream is not None)
        if stream:
            stream.clock[stream] = stream.clock.get(stream, 0) + 1
            work = work._replace(position=stream.clock[stream])
            stream.pending.update(dict.fromkeys(accesses.items(), work))
            stream.download = work if is_download else stream.download


def _check(
    work: _Work, accesses: dict[Tensor, bool], other: aclrtStream, done: int, is_queued: bool
) -> None:
    for (theirs, wrote), earlier in other.pending.items():
        for view, writes in accesses.items() if earlier.position > done else ():
            if (wrote or writes) and _share_bytes(view, theirs):
                now, before = ("write" if each else "read" for each in (writes, wrote))
                fix = "aclrtStreamWaitEvent" if is_queued else "aclrtSynchronizeStream"
                message = (
                    f"{now}-after-{before} hazard: {work} touches memory that {earlier} may still "
                    f"{before}, as nothing waited for its stream. Call {fix} between them."
                )
                low, high = max(view.span[0], theirs.span[0]), min(view.span[1], theirs.span[1])
                sources = tuple(each.source for each in (earlier, work) if each.source)
                _report(earlier, Hazard(f"{now}-after-{before}", message, "GM", low, high, sources))


def _share_bytes(a: Tensor, b: Tensor) -> bool:
    """Exact for views that interleave. NumPy compares the addresses, and reads nothing there."""
    if not (a.elements and b.elements and overlaps(a, b)):
        return False
    layouts = (
        {
            "data": (t.address, True),
            "shape": t.shape,
            "strides": tuple(stride * t.dtype.size_bytes for stride in t.strides),
            "typestr": f"|V{t.dtype.size_bytes}",
        }
        for t in (a, b)
    )
    first, second = (np.asarray(SimpleNamespace(__array_interface__=each)) for each in layouts)
    return np.shares_memory(first, second)


def _report(work: _Work, hazard: Hazard) -> None:
    """Once for each pair of places, in the last kernel that had been launched with the work."""
    calls, reported = current_device().trace.calls, _queues().reported
    if hazard.message in reported:
        return
    reported.add(hazard.message)
    index = next((i for i in range(work.call, -1, -1) if calls[i].kernels), None)
    if index is None:
        warnings.warn(hazard.message, NpusimWarning, stacklevel=2)
        return
    *others, last = calls[index].kernels
    last = replace(last, hazards=(*last.hazards, hazard))
    calls[index] = replace(calls[index], kernels=(*others, last))


def _wait_for(clock: _Clock) -> None:
    with current_device().lock:
        for stream, done in clock.items():
            stream.pending = {k: work for k, work in stream.pending.items() if work.position > done}
            if stream.download and stream.download.position <= done:
                stream.download = None


def _drain(stream: aclrtStream) -> None:
    # The host's reads of its own memory cannot be seen, but a copy is made to be read.
    if work := stream.download:
        message = (
            f"read-after-write hazard: {work} copies to the host, and nothing waited for it. "
            "Call aclrtSynchronizeStream before reading the copy."
        )
        sources = (work.source,) if work.source else ()
        _report(work, Hazard("read-after-write", message, "host", 0, 0, sources))
    _wait_for(stream.clock)


def drain_streams() -> None:
    """Finish all work, as the end of a program does."""
    for stream in _queues().streams.values():
        _drain(stream)


def aclrtCreateStream() -> tuple[aclrtStream, int]:
    stream = aclrtStream()
    _queues().streams[stream] = stream
    return stream, c.ACL_SUCCESS


@returns_status
def aclrtDestroyStream(stream: aclrtStream | None) -> None:
    require(stream is not None, "the stream is null", c.ACL_ERROR_INVALID_PARAM)
    _drain(live_stream(stream))
    del _queues().streams[stream]


@returns_status
def aclrtSynchronizeStream(stream: aclrtStream | None) -> None:
    _wait_for(live_stream(stream).clock)


@returns_status
def aclrtSynchronizeStreamWithTimeout(stream: aclrtStream | None, timeout: int) -> None:
    """It never times out."""
    _wait_for(live_stream(stream).clock)


@returns_status
def aclrtSynchronizeDevice() -> None:
    for stream in _queues().streams.values():
        _wait_for(stream.clock)


def aclrtCreateEvent() -> tuple[aclrtEvent, int]:
    event = aclrtEvent()
    _queues().events.add(event)
    return event, c.ACL_SUCCESS


@returns_status
def aclrtDestroyEvent(event: aclrtEvent | None) -> None:
    _queues().events.remove(_live_event(event))


@returns_status
def aclrtRecordEvent(event: aclrtEvent | None, stream: aclrtStream | None) -> None:
    event = _live_event(event)
    event.clock, event.time_us = dict(live_stream(stream).clock), current_device().clock_us


@returns_status
def aclrtResetEvent(event: aclrtEvent | None, stream: aclrtStream | None) -> None:
    live_stream(stream)
    _live_event(event).clock = {}


@returns_status
def aclrtStreamWaitEvent(stream: aclrtStream | None, event: aclrtEvent | None) -> None:
    clock = live_stream(stream).clock
    for other, done in _live_event(event).clock.items():
        clock[other] = max(clock.get(other, 0), done)


@returns_status
def aclrtSynchronizeEvent(event: aclrtEvent | None) -> None:
    _wait_for(_live_event(event).clock)


def aclrtEventElapsedTime(
    startEvent: aclrtEvent | None, endEvent: aclrtEvent | None
) -> tuple[float | None, int]:
    """The milliseconds of device time between the two records."""
    try:
        start_us, end_us = _live_event(startEvent).time_us, _live_event(endEvent).time_us
        if start_us is None or end_us is None:
            raise RefusedError("an event was never recorded", c.ACL_ERROR_RT_PARAM_INVALID)
    except RefusedError as error:
        return None, report("aclrtEventElapsedTime", error)
    return (end_us - start_us) / _US_PER_MS, c.ACL_SUCCESS
