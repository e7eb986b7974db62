"""Streams and events. All work runs in the order of its calls, on the device's one clock."""

from contextlib import AbstractContextManager, nullcontext
from threading import local
from typing import Any, Self

from npusim.device import current_device
from npusim.frontends.pytorch.tensor_storage import NPU


class Event:
    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._enable_timing = enable_timing
        self._time_us: float | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        self._time_us = current_device().clock_us

    def elapsed_time(self, end_event: "Event") -> float:
        """Simulated milliseconds."""
        if not (self._enable_timing and end_event._enable_timing):
            raise RuntimeError("Both events must be created with argument 'enable_timing=True'.")
        if self._time_us is None or end_event._time_us is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time_us - self._time_us) / 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: "Stream | None" = None) -> None:
        """The event has always happened already."""

    def synchronize(self) -> None:
        """The event has always happened already."""


class ExternalEvent(Event):
    def __init__(self) -> None:
        super().__init__()

    def reset(self, stream: "Stream | None" = None) -> None:
        self._time_us = None


class Stream:
    device = NPU

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.priority = priority

    def __enter__(self) -> Self:
        _thread.streams.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.streams.pop()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """A call has finished when it returns."""

    def wait_event(self, event: Event) -> None:
        """A call has finished when it returns."""

    def wait_stream(self, stream: "Stream") -> None:
        """A call has finished when it returns."""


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
    _thread.streams[-1] = stream


def stream(stream: Stream | None) -> AbstractContextManager[Any]:
    return stream or nullcontext()
