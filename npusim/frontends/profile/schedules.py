"""When a profile's rows would run, once they take their estimated times."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from npusim.device.timeline import DEFAULT_STREAM, HostClock, Timeline
from npusim.frontends.profile.profile_row import Row
from npusim.product import Product
from npusim.trace.records import KernelRun

_MEASURED_NOTE = (
    "The elapsed time keeps the profile's measured idle gaps, which are those of its own host, "
    "and the share of each row that overlapped others."
)


class Schedule(NamedTuple):
    basis: Literal["start times", "host cost"]
    note: str
    # For each row: when its first launch starts, when its last ends, and the host's time for one.
    places_us: list[tuple[float, float, float]]
    elapsed_us: float
    idle_us: float
    # The 80% interval of the idle time reaches this factor either way.
    idle_spread: float


class _Launches(NamedTuple):
    """All that a timeline of one stream asks of a kernel. A carried row has no other."""

    duration_us: float


def schedule_of(rows: Sequence[Row], durations_us: Sequence[float], product: Product) -> Schedule:
    """Start times say nothing of a row that stands for several launches."""
    if all(row.start_us is not None and row.count in (0, 1) for row in rows):
        return _stretched(rows, durations_us)
    return _queued(rows, durations_us, product)


def _stretched(rows: Sequence[Row], durations_us: Sequence[float]) -> Schedule:
    """Each stretch between two measured moments scales as the slowest row that runs in it."""
    spans = [((start_us := row.start_us or 0.0), start_us + (row.measured_us or 0)) for row in rows]
    starting = defaultdict(list)
    for row, (start_us, end_us), duration_us in zip(rows, spans, durations_us, strict=True):
        if row.count:
            starting[start_us].append((end_us, duration_us))
    moved: dict[float, float] = {}
    running: list[tuple[float, float]] = []
    now_us = idle_us = 0.0
    moments = sorted({moment for span in spans for moment in span})
    for moment, following in zip(moments, [*moments[1:], moments[-1]], strict=True):
        moved[moment] = now_us
        running = [(end_us, scale) for end_us, scale in running if end_us > moment]
        for end_us, duration_us in starting.get(moment, ()):
            if end_us > moment:
                running.append((end_us, duration_us / (end_us - moment)))
            else:
                # A row with no measured time has no room of its own.
                now_us += duration_us
        now_us += (following - moment) * max((scale for _, scale in running), default=1.0)
        idle_us += 0.0 if running else following - moment
    places_us = [
        (moved[start_us], max(moved[end_us], moved[start_us] + duration_us * row.count), 0.0)
        for row, (start_us, end_us), duration_us in zip(rows, spans, durations_us, strict=True)
    ]
    return Schedule("start times", _MEASURED_NOTE, places_us, now_us, idle_us, 1.0)


def _queued(rows: Sequence[Row], durations_us: Sequence[float], product: Product) -> Schedule:
    timeline, costs = Timeline(product, host := HostClock()), product.host
    places_us, end_us, busy_us = [], 0.0, 0.0
    for row, duration_us in zip(rows, durations_us, strict=True):
        if not row.count:
            places_us.append((end_us, end_us, 0.0))
            continue
        launches = _Launches(row.count * duration_us)
        placed = timeline.queue(DEFAULT_STREAM, [cast(KernelRun, launches)], is_in_model=False)
        end_us = placed["start_us"] + launches.duration_us
        if row.count > 1:
            host.now_us += (row.count - 1) * placed["host_us"]
            end_us = max(end_us, host.now_us + duration_us)
            timeline.hold(DEFAULT_STREAM, end_us)
        places_us.append((placed["start_us"], end_us, placed["host_us"]))
        busy_us += launches.duration_us
    note = (
        "Without a start time for every launch, the elapsed time queues the rows on one stream, at "
        f"{costs.dispatch_us:g} us of the host's time each, as in a plain loop. "
        f"A call from a model's Python takes {costs.model_dispatch_us:g} us."
    )
    return Schedule("host cost", note, places_us, end_us, max(0.0, end_us - busy_us), costs.spread)
