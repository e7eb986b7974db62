"""Streams and events, as handles to the device's timeline."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from npusim.base.errors import RefusedError, require
from npusim.base.hazard import Hazard
from npusim.device import Device, current_device
from npusim.device.timeline import DEFAULT_STREAM, HOST_STREAM, Mark
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.state import current_state, report, returns_status
from npusim.frontends.cards import cards
from npusim.trace.records import Call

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

_US_PER_MS = 1000


@dataclass(eq=False)
class aclrtStream:
    number: int
    # The latest copy to the host that it was given.
    download: Call | None = field(default=None, repr=False)


@dataclass(eq=False)
class aclrtEvent:
    mark: Mark | None = field(default=None, repr=False)


@dataclass
class _Queues:
    # The default stream is under None.
    streams: dict[aclrtStream | None, aclrtStream] = field(
        default_factory=lambda: {None: aclrtStream(DEFAULT_STREAM)}
    )
    events: set[aclrtEvent] = field(default_factory=set)


_by_device: WeakKeyDictionary[Device, _Queues] = WeakKeyDictionary()


def _queues() -> _Queues:
    return _by_device.setdefault(current_device(), _Queues())


def _events() -> set[aclrtEvent]:
    """A stream may wait for an event of another card."""
    return _by_device.setdefault(cards()[0], _Queues()).events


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
    require(event in _events(), cause, c.ACL_ERROR_RT_PARAM_INVALID)
    return event


def submit(stream: aclrtStream | None, op: str, /, *args: Any, **kwargs: Any) -> Any:
    """Queue an op on a live stream. With None the host does it, and waits for no stream first."""
    device = current_device()
    with device.lock, device.on_stream(stream.number if stream else HOST_STREAM):
        result = device.call(op, *args, source=current_state().source, **kwargs)
        if stream is None:
            device.synchronize(HOST_STREAM)
        elif op == "aclrtMemcpy" and not result:
            stream.download = device.last_call
    return result


def _drain(stream: aclrtStream) -> None:
    device, call, stream.download = current_device(), stream.download, None
    # The host's reads of its own memory cannot be seen, but a copy is made to be read.
    if call and call.number > device.timeline.finished.get(stream.number, -1):
        place = f" ({call.source})" if call.source else ""
        message = (
            f"read-after-write hazard: aclrtMemcpyAsync{place} copies to the host, and nothing "
            "waited for it. Call aclrtSynchronizeStream before reading the copy."
        )
        sources = (call.source,) if call.source else ()
        device.report([Hazard("read-after-write", message, "host", 0, 0, sources)])
    device.synchronize(stream.number)


def drain_streams() -> None:
    """Finish all work, as the end of a program does."""
    for stream in _queues().streams.values():
        _drain(stream)


def aclrtCreateStream() -> tuple[aclrtStream, int]:
    stream = aclrtStream(current_device().timeline.new_stream())
    _queues().streams[stream] = stream
    return stream, c.ACL_SUCCESS


@returns_status
def aclrtDestroyStream(stream: aclrtStream | None) -> None:
    require(stream is not None, "the stream is null", c.ACL_ERROR_INVALID_PARAM)
    _drain(live_stream(stream))
    del _queues().streams[stream]


@returns_status
def aclrtSynchronizeStream(stream: aclrtStream | None) -> None:
    current_device().synchronize(live_stream(stream).number)


@returns_status
def aclrtSynchronizeStreamWithTimeout(stream: aclrtStream | None, timeout: int) -> None:
    """It never times out."""
    current_device().synchronize(live_stream(stream).number)


@returns_status
def aclrtSynchronizeDevice() -> None:
    current_device().synchronize()


def aclrtCreateEvent() -> tuple[aclrtEvent, int]:
    event = aclrtEvent()
    _events().add(event)
    return event, c.ACL_SUCCESS


@returns_status
def aclrtDestroyEvent(event: aclrtEvent | None) -> None:
    _events().remove(_live_event(event))


@returns_status
def aclrtRecordEvent(event: aclrtEvent | None, stream: aclrtStream | None) -> None:
    event = _live_event(event)
    event.mark = current_device().timeline.mark(live_stream(stream).number)


@returns_status
def aclrtResetEvent(event: aclrtEvent | None, stream: aclrtStream | None) -> None:
    live_stream(stream)
    _live_event(event).mark = None


@returns_status
def aclrtStreamWaitEvent(stream: aclrtStream | None, event: aclrtEvent | None) -> None:
    number = live_stream(stream).number
    if mark := _live_event(event).mark:
        current_device().timeline.wait(number, mark)


@returns_status
def aclrtSynchronizeEvent(event: aclrtEvent | None) -> None:
    if mark := _live_event(event).mark:
        mark.timeline.synchronize(mark)


def aclrtEventElapsedTime(
    startEvent: aclrtEvent | None, endEvent: aclrtEvent | None
) -> tuple[float | None, int]:
    """The milliseconds between the two records."""
    try:
        start, end = _live_event(startEvent).mark, _live_event(endEvent).mark
        if start is None or end is None:
            raise RefusedError("an event was never recorded", c.ACL_ERROR_RT_PARAM_INVALID)
    except RefusedError as error:
        return None, report("aclrtEventElapsedTime", error)
    return (end.time_us - start.time_us) / _US_PER_MS, c.ACL_SUCCESS
