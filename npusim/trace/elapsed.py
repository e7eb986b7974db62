"""What a stopwatch would show for some calls, and whether the host or the device decides it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from npusim.trace.records import Call, calls_interval_us

_ROUNDING_US = 1e-6


class Elapsed(NamedTuple):
    time_us: float
    low_us: float
    high_us: float
    # For how long some stream was at work, and for how long the host was.
    device_us: float
    host_us: float
    limit: Literal["host", "device"]


def elapsed(calls: Sequence[Call], host_spread: float) -> Elapsed:
    """The time of other calls that lie between these is left out."""
    time_us = sum(map(_span_us, _unbroken(calls)))
    paced_us = min(_paced_us(calls), time_us)
    total_us, ends_us = sum(call.duration_us for call in calls), calls_interval_us(calls)
    low_us, high_us = (
        paced_us * host_factor + (time_us - paced_us) * end_us / (total_us or 1)
        for host_factor, end_us in zip((1 / host_spread, host_spread), ends_us, strict=True)
    )
    host_us = sum(call.host_us for call in calls)
    limit: Literal["host", "device"] = "host" if paced_us > time_us / 2 else "device"
    return Elapsed(time_us, low_us, high_us, busy_us(calls), host_us, limit)


def busy_us(calls: Sequence[Call]) -> float:
    """For how long at least one of the calls was running."""
    return covered_us((call.start_us, call.end_us) for call in calls)


def covered_us(spans_us: Iterable[tuple[float, float]]) -> float:
    total_us = reached_us = 0.0
    for start_us, end_us in sorted(spans_us):
        total_us += max(0.0, end_us - max(start_us, reached_us))
        reached_us = max(reached_us, end_us)
    return total_us


def _paced_us(calls: Sequence[Call]) -> float:
    """For how long the host sets the pace, as calls start the moment that it has queued them."""
    total_us = ahead_us = free_us = reached_us = 0.0
    for call in calls:
        if call.issued_us > free_us + _ROUNDING_US:
            ahead_us = 0.0
        free_us = call.issued_us + call.host_us
        if call.start_us > free_us + _ROUNDING_US:
            ahead_us += call.host_us
        elif call.start_us >= reached_us:
            # The device has caught up, so the host's lead since it last waited gained nothing.
            total_us, ahead_us = total_us + ahead_us + call.host_us, 0.0
        else:
            total_us += call.host_us
        reached_us = max(reached_us, call.end_us)
    return total_us


def _unbroken(calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
    first = 0
    for at in range(1, len(calls) + 1):
        if at == len(calls) or calls[at].number != calls[at - 1].number + 1:
            yield calls[first:at]
            first = at


def _span_us(calls: Sequence[Call]) -> float:
    def begin_us(call: Call) -> float:
        """A host that runs ahead queues a call while the device is still at earlier ones."""
        ready_us = call.start_us - call.peers_us
        is_ahead = ready_us > call.issued_us + call.host_us + _ROUNDING_US
        return ready_us if is_ahead else call.issued_us

    return max(call.end_us for call in calls) - min(map(begin_us, calls))
