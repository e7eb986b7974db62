"""Skipping the iterations of steady loops, in a timing-only run.

A skip drops iterations that are not yet issued and adds their time to the block's own clock.
Blocks contend for bandwidth, so all skip the same stretch of time together, and no further than
the first of them can: a block that leaves its loop changes the pace of the rest.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from npusim.engine.block import Block
    from npusim.engine.launch import Launch

# Lengths of the pattern that is looked for, in iterations. Rings of two or three slots give the
# short ones; the long ones average over contention that never repeats exactly.
_WINDOWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_TOLERANCE = 0.002
_SETTLED_ITERATIONS = 256
# Over this many instructions, what stands in the queues hardly matters, and jitter evens out.
_LONG_WINDOW_ROWS = 1500
_LONG_TOLERANCE = 0.01


class _Sample(NamedTuple):
    time_us: float
    backlog: tuple[int, ...]
    row: int


class _Pace(NamedTuple):
    period_us: float
    iterations: int
    first_row: int
    end_row: int


class Skip(NamedTuple):
    """Each of a block's rows in a range stands for `factor` times as many instructions."""

    block: int
    first_row: int
    end_row: int
    factor: float


class LoopState:
    def __init__(self, count: int, issued_before: dict[int, int]) -> None:
        self.left = self.count = count
        # For each track, the instructions issued before the loop, until they have all retired.
        self.issued_before = issued_before
        self.samples: list[_Sample] = []
        self.pace: _Pace | None = None

    @property
    def steady_us(self) -> float:
        return self.left * self.pace.period_us if self.pace else 0.0


class Skipper:
    MIN_ITERATIONS = 5

    def __init__(self, launch: "Launch") -> None:
        self.skips: list[Skip] = []
        self._launch = launch

    def enter(self, block: "Block", count: int) -> LoopState:
        issued = {r.track: r.retired + len(r.queue) for r in block.runners.values()}
        block.loops.append(LoopState(count, issued))
        return block.loops[-1]

    def next_iteration(self, block: "Block", loop: LoopState) -> int | None:
        runners = block.runners.values()
        is_due = loop.left and self._launch.pricer.traffic.is_steady
        if is_due and all(r.retired >= loop.issued_before.get(r.track, 0) for r in runners):
            time_us = self._launch.clock.now_us + block.skipped_us
            backlog = tuple(len(runner.queue) for runner in runners)
            loop.samples.append(_Sample(time_us, backlog, self._launch.row_count))
            loop.pace = _find_pace(loop.samples)
            if loop.pace:
                self._try_skip()
        if not loop.left:
            block.loops.pop()
            return None
        loop.left -= 1
        return loop.count - loop.left - 1

    def forget(self) -> None:
        """The contention has changed, so no pace seen so far still holds."""
        for block in self._launch.running:
            for loop in block.loops:
                loop.samples, loop.pace = [], None

    def _try_skip(self) -> None:
        blocks = self._launch.running
        reaches_us = [max((loop.steady_us for loop in b.loops), default=0.0) for b in blocks]
        if not (reach_us := min(reaches_us)):
            return
        target_us = min(b.skipped_us + reach for b, reach in zip(blocks, reaches_us, strict=True))
        # In each block, the innermost loop that lasts long enough gives the finest steps.
        loops = [next(x for x in reversed(b.loops) if x.steady_us >= reach_us) for b in blocks]
        if any(loop.pace and loop.pace.period_us > reach_us * 1.01 for loop in loops):
            return
        for block, loop in zip(blocks, loops, strict=True):
            assert loop.pace is not None
            period_us, window, first_row, end_row = loop.pace
            count = max(0, min(loop.left, round((target_us - block.skipped_us) / period_us)))
            loop.left -= count
            block.skipped_us += count * period_us
            self.skips.append(Skip(block.index, first_row, end_row, 1 + count / window))
            # The skip falls inside the current iteration of this loop and of any loop within it.
            for stale in block.loops[block.loops.index(loop) :]:
                stale.samples, stale.pace = [], None


def _find_pace(samples: list[_Sample]) -> _Pace | None:
    """The time per iteration, once two windows in a row take the same time and end alike."""
    last = samples[-1]
    for window in _WINDOWS:
        if len(samples) <= 2 * window:
            return None
        first, middle = samples[-1 - 2 * window], samples[-1 - window]
        earlier_us, later_us = middle.time_us - first.time_us, last.time_us - middle.time_us
        if last.row - middle.row >= _LONG_WINDOW_ROWS:
            if abs(later_us - earlier_us) < _LONG_TOLERANCE * later_us:
                return _Pace((earlier_us + later_us) / 2 / window, 2 * window, first.row, last.row)
            continue
        alike = window > 1 and first.backlog == middle.backlog == last.backlog
        if alike and abs(later_us - earlier_us) < _TOLERANCE * later_us:
            return _Pace(later_us / window, window, middle.row, last.row)
    window = len(samples) * 3 // 4
    first = samples[-1 - window]
    if len(samples) < _SETTLED_ITERATIONS or last.time_us <= first.time_us:
        return None
    return _Pace((last.time_us - first.time_us) / window, window, first.row, last.row)
