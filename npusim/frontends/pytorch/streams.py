"""Streams and events, as PyTorch's classes over the timelines of the cards."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from threading import local
from typing import Any, Self
from weakref import WeakKeyDictionary

from npusim.device import Device, current_device
from npusim.device.timeline import DEFAULT_STREAM, Mark
from npusim.frontends.capturing import check_wait, recorded
from npusim.frontends.pytorch.current_card import Which, card, set_device
from npusim.frontends.pytorch.tensor_storage import place_of

_US_PER_MS = 1000
# Each finishes a send or a receive that has not been waited for, and takes itself off the list.
unsettled: list[Callable[[], None]] = []


class Event:
    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._enable_timing = enable_timing
        self.mark: Mark | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        with stream or current_stream():
            _record(self)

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
        with stream or current_stream():
            wait_for(self)

    def synchronize(self) -> None:
        check_wait("waiting for a stream or an event")
        if self.mark:
            self.mark.timeline.synchronize(self.mark)


class ExternalEvent(Event):
    """A graph that waits for one stands still until it is recorded."""

    def __init__(self) -> None:
        super().__init__()

    def reset(self, stream: "Stream | None" = None) -> None:
        _reset(self)


@recorded
def _record(event: Event) -> None:
    device = current_device()
    event.mark = device.timeline.mark(device.stream)


@recorded
def wait_for(event: Event) -> None:
    if event.mark:
        device = current_device()
        device.timeline.wait(device.stream, event.mark)


@recorded
def _reset(event: Event) -> None:
    event.mark = None


class Stream:
    def __init__(self, device: Which = None, priority: int = 0) -> None:
        self.device, self.priority = place_of(card(device)), priority
        self.device_index: int = self.device.index
        self._ids: WeakKeyDictionary[Device, int] = WeakKeyDictionary()

    @property
    def stream_id(self) -> int:
        """On the device that now has its index, which numbers streams as they are first used."""
        device = card(self.device)
        if device not in self._ids:
            is_default = self is _defaults.get(self.device_index)
            self._ids[device] = DEFAULT_STREAM if is_default else device.timeline.new_stream()
        return self._ids[device]

    @property
    def npu_stream(self) -> int:
        """The runtime's handle, which scripts pass on to the kernels that they launch."""
        return self.stream_id

    def __enter__(self) -> Self:
        """Its card becomes the current one too."""
        _thread.outer.append((current_device().index, current_stream(self.device)))
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        index, outer = _thread.outer.pop()
        set_stream(outer)
        set_device(index)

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


class _Thread(local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self.outer: list[tuple[int, Stream]] = []


# By the index of the card.
_defaults: dict[int, Stream] = {}
_thread = _Thread()


def default_stream(device: Which = None) -> Stream:
    index = card(device).index
    return _defaults.get(index) or _defaults.setdefault(index, Stream(index))


def current_stream(device: Which = None) -> Stream:
    return _thread.streams.get(card(device).index) or default_stream(device)


def set_stream(stream: Stream) -> None:
    set_device(stream.device)
    _thread.streams[stream.device_index], current_device().stream = stream, stream.stream_id


def stream(stream: Stream | None) -> AbstractContextManager[Any]:
    return stream or nullcontext()


def synchronize(device: Which = None) -> None:
    check_wait("synchronize")
    while unsettled:
        unsettled[0]()
    card(device).synchronize()
