"""When each call runs: the host queues it, its stream keeps the order, and streams overlap.

A call's times are settled as it is queued, so an event or another rank can ask for them at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from npusim.device.contention import Stretch, share
from npusim.product import Product
from npusim.trace.records import Dispatch, KernelRun

DEFAULT_STREAM = 0
# Copies that the host makes itself, which wait for no stream.
HOST_STREAM = -1
# For each stream, the number of its last call that is known to come first.
Order = dict[int, int]


@dataclass
class HostClock:
    """The devices of one script share it."""

    now_us: float = 0.0


class Mark(NamedTuple):
    """A point in a stream, which is what an event records."""

    time_us: float
    order: Order
    timeline: "Timeline"


@dataclass
class _Stream:
    free_us: float = 0.0
    order: Order = field(default_factory=dict)
    stretches: list[Stretch] = field(default_factory=list)
    # For its next call: the calls of other streams, and the time of another device, to wait for.
    after: list[int] = field(default_factory=list)
    held_us: float = 0.0


class Timeline:
    def __init__(self, product: Product, host: HostClock) -> None:
        self.host, self._product = host, product
        self.dispatch: Dispatch = "eager"
        # The calls that the host has waited for.
        self.finished: Order = {}
        self._streams: defaultdict[int, _Stream] = defaultdict(_Stream)
        self._numbers, self._new_streams = count(), count(DEFAULT_STREAM + 1)
        self._host_after: list[int] = []

    def new_stream(self) -> int:
        return next(self._new_streams)

    def order_of(self, stream: int) -> Order:
        return self._streams[stream].order

    def mark(self, stream: int) -> Mark:
        own = self._streams[stream]
        return Mark(max(own.free_us, own.held_us, self.host.now_us), dict(own.order), self)

    def wait(self, stream: int, mark: Mark) -> None:
        """Later calls of the stream start after the mark, which may be another device's."""
        if mark.timeline is not self:
            return self.hold(stream, mark.time_us)
        own = self._streams[stream]
        own.after += _merge(own.order, mark.order)
        own.free_us = max(own.free_us, mark.time_us)

    def hold(self, stream: int, until_us: float) -> None:
        """The stream's next call starts no sooner, as a collective waits for its last rank."""
        own = self._streams[stream]
        own.held_us = max(own.held_us, until_us)

    def ready_us(self, stream: int) -> float:
        """When a call that is queued now could start."""
        return max(self._streams[stream].free_us, self.host.now_us + self._product.host.dispatch_us)

    def synchronize(self, mark: Mark | None = None) -> None:
        """The host waits for a mark of this device, or for all its streams."""
        for each in [mark] if mark else list(map(self.mark, self._streams)):
            self._host_after += _merge(self.finished, each.order)
            self.host.now_us = max(self.host.now_us, each.time_us)
        for own in self._streams.values():
            if own.free_us <= self.host.now_us:
                own.stretches.clear()

    def queue(self, stream: int, kernels: Sequence[KernelRun], is_in_model: bool) -> dict[str, Any]:
        """Gives the fields of the call's record that tell where it lies."""
        own, host, number = self._streams[stream], self.host, next(self._numbers)
        issued_us, host_us = host.now_us, self._host_us(len(kernels), is_in_model)
        host.now_us += host_us
        ready_us = max(own.free_us, host.now_us)
        start_us = end_us = max(ready_us, own.held_us)
        placed = {"number": number, "stream": stream, "issued_us": issued_us, "host_us": host_us}
        placed["peers_us"] = start_us - ready_us
        others = [s.stretches for s in self._streams.values() if s.free_us > end_us and s.stretches]
        if others and kernels:
            first = len(own.stretches)
            for run in kernels:
                own.stretches += share(self._product, run, end_us, others)
                end_us = own.stretches[-1][1]
            start_us = own.stretches[first][0]
            placed["slowed_us"] = max(0.0, end_us - start_us - sum(k.duration_us for k in kernels))
        else:
            for run in kernels:
                own.stretches.append((end_us, (end_us := end_us + run.duration_us), run, 1.0))
        own.free_us, own.order[stream] = end_us, number
        return placed | {"start_us": start_us} | self._waits(own)

    def _host_us(self, kernels: int, is_in_model: bool) -> float:
        costs = self._product.host
        if self.dispatch != "eager":
            return costs.graph_us if self.dispatch == "graph" else 0.0
        own_us = costs.model_dispatch_us if is_in_model else costs.dispatch_us
        return own_us + costs.kernel_us * (kernels - 1) if kernels > 1 else own_us

    def _waits(self, own: _Stream) -> dict[str, Any]:
        if not (own.after or self._host_after) and self.dispatch == "eager":
            return {}
        waits = {"after": tuple(own.after), "host_after": tuple(self._host_after)}
        dispatch, own.after, self._host_after = self.dispatch, [], []
        if dispatch == "graph":
            self.dispatch = "within"
        return {**waits, "dispatch": dispatch}


def _merge(order: Order, other: Order) -> list[int]:
    """Gives the numbers that were news."""
    later = {stream: n for stream, n in other.items() if n > order.get(stream, -1)}
    order.update(later)
    return list(later.values())
