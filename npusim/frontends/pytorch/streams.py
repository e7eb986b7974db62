"""Streams and events, as PyTorch's classes over the device's timeline."""

from contextlib import AbstractContextManager, nullcontext
from threading import local
from typing import Any, Self
from weakref import WeakKeyDictionary

from npusim.device import Device, current_device
from npusim.device.timeline import DEFAULT_STREAM, Mark
from npusim.frontends.pytorch.tensor_storage import NPU

_US_PER_MS = 1000


class Event:
    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._enable_timing = enable_timing
        self.mark: Mark | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        self.mark = current_device().timeline.mark((stream or current_stream()).stream_id)

    def elapsed_time(self, end_event: "Event") -> float:
        """Simulated milliseconds."""
        if not (self._enable_timing and end_event._enable_timing):
            raise RuntimeError("Both events must be created with argument 'enable_timing=True'.")
        if self.mark is None or end_event.mark is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event.mark.time_us - self.mark.time_us) / _US_PER_MS

    def query(self) -> bool:
        """A script would ask until the answer is yes, so the host waits for that."""
        self.synchronize()
        return True

    def wait(self, stream: "Stream | None" = None) -> None:
        if self.mark:
            current_device().timeline.wait((stream or current_stream()).stream_id, self.mark)

    def synchronize(self) -> None:
        if self.mark:
            self.mark.timeline.synchronize(self.mark)


class ExternalEvent(Event):
    def __init__(self) -> None:
        super().__init__()

    def reset(self, stream: "Stream | None" = None) -> None:
        self.mark = None


class Stream:
    device = NPU

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.priority = priority
        self._ids: WeakKeyDictionary[Device, int] = WeakKeyDictionary()

    @property
    def stream_id(self) -> int:
        """On the current device, which numbers streams as they are first used."""
        device = current_device()
        if device not in self._ids:
            self._ids[device] = DEFAULT_STREAM if self is _DEFAULT else device.timeline.new_stream()
        return self._ids[device]

    def __enter__(self) -> Self:
        _thread.streams.append(self)
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.streams.pop()
        set_stream(current_stream())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        self.record_event().synchronize()

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        stream.record_event().wait(self)


_DEFAULT = Stream()


class _Thread(local):
    def __init__(self) -> None:
        self.streams = [_DEFAULT]


_thread = _Thread()


def default_stream(device: Any = None) -> Stream:
    return _DEFAULT


def current_stream(device: Any = None) -> Stream:
    return _thread.streams[-1]


def set_stream(stream: Stream) -> None:
    _thread.streams[-1], current_device().stream = stream, stream.stream_id


def stream(stream: Stream | None) -> AbstractContextManager[Any]:
    return stream or nullcontext()
