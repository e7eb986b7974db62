"""Hazards between streams: two calls touch the same bytes, one writes, and no event orders them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from npusim.base.hazard import Hazard
from npusim.base.tensor import Tensor, overlaps
from npusim.device.timeline import HOST_STREAM, Timeline
from npusim.engine.memory import DeviceMemory

# Of one stream's calls that the host has not waited for, this many are remembered.
_MOST_PENDING = 1 << 16
_FIXES = {
    False: "Order them with wait_stream, wait_event or aclrtStreamWaitEvent.",
    True: "Synchronise the stream first, as with aclrtSynchronizeStream.",
}


class Work(NamedTuple):
    """`reads` and `writes` hold tensors at any depth of lists and mappings."""

    name: str
    source: str
    number: int
    reads: Any
    writes: Any
    # How many blocks had been allocated. A later block is another tensor, even at one address.
    allocations: int

    def __str__(self) -> str:
        return f"{self.name} ({self.source})" if self.source else self.name


class Races:
    def __init__(self, memory: DeviceMemory, timeline: Timeline) -> None:
        self._memory, self._timeline = memory, timeline
        # Speed trick: a stream's work is sorted by block only once another stream needs that.
        self._unsorted: defaultdict[int, deque[Work]] = defaultdict(
            lambda: deque(maxlen=_MOST_PENDING)
        )
        # By stream and by the start of a block: the last work to read or to write each view.
        self._latest: defaultdict[tuple[int, int], dict[tuple[Tensor, bool], Work]] = defaultdict(
            dict
        )
        self._reported: set[str] = set()

    def add(self, stream: int, work: Work) -> tuple[Hazard, ...]:
        """Each hazard is given once for its two places."""
        timeline = self._timeline
        found: list[Hazard] = []
        for other in self._unsorted:
            if other != stream:
                known = max(
                    timeline.order_of(stream).get(other, -1), timeline.finished.get(other, -1)
                )
                if known < timeline.order_of(other).get(other, -1):
                    found += self._against(other, known, work, stream == HOST_STREAM)
        if stream != HOST_STREAM:
            own = self._unsorted[stream]
            if own and own[-1].number <= timeline.finished.get(stream, -1):
                own.clear()
            own.append(work)
        return tuple(found)

    def _against(self, stream: int, known: int, work: Work, is_host: bool) -> Iterator[Hazard]:
        while self._unsorted[stream]:
            earlier = self._unsorted[stream].popleft()
            for block, view, writes in self._accesses(earlier):
                self._latest[stream, block][view, writes] = earlier
        for block, view, writes in self._accesses(work):
            theirs, born = self._latest[stream, block], self._memory.serial_of(block)
            for (other, wrote), earlier in list(theirs.items()):
                if earlier.allocations < born or earlier.number <= self._timeline.finished.get(
                    stream, -1
                ):
                    del theirs[other, wrote]
                elif earlier.number > known and (wrote or writes) and _share_bytes(view, other):
                    now, before = ("write" if each else "read" for each in (writes, wrote))
                    message = (
                        f"{now}-after-{before} hazard: {work} touches memory that {earlier} may "
                        f"still {before}, as nothing waited for its stream. {_FIXES[is_host]}"
                    )
                    if message not in self._reported:
                        self._reported.add(message)
                        low, high = (
                            max(view.span[0], other.span[0]),
                            min(view.span[1], other.span[1]),
                        )
                        sources = tuple(each.source for each in (earlier, work) if each.source)
                        yield Hazard(f"{now}-after-{before}", message, "GM", low, high, sources)

    def _accesses(self, work: Work) -> Iterator[tuple[int, Tensor, bool]]:
        views = dict.fromkeys(_tensors(work.reads), False) | dict.fromkeys(
            _tensors(work.writes), True
        )
        for view, writes in views.items():
            if view.elements and (block := self._memory.block_of(view.span[0])):
                yield block[0], view, writes


def _tensors(value: Any) -> Iterator[Tensor]:
    if type(value) is Tensor:
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _share_bytes(a: Tensor, b: Tensor) -> bool:
    """Exact for views that interleave. NumPy compares the addresses, and reads nothing there."""
    if not overlaps(a, b):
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
