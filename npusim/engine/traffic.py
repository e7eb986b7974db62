"""What each transfer of a kernel meets in L2: how much misses, and how much it pushes out."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from npusim.base.tensor import Tensor
from npusim.engine.demand import Demand, operand_indices
from npusim.engine.l2 import L2Cache
from npusim.program import Program

if TYPE_CHECKING:
    from npusim.engine.block import Block

# L2 is walked in steps of this share of its size, for a little more than one fill at either end.
_STEPS_PER_FILL = 8
_EDGE_STEPS = 10
# Shares are rounded up to this grid, so that launches that meet nearly the same L2 share a result.
_GRID = 512
_REFETCHED = -1
# A live run spreads each write-back over this share of L2.
_SPREAD_SHARE = 1 / 64
# The bytes that a step brings into L2, and the dirty bytes that it pushes out.
_Fill = tuple[int, float]
# The share of a transfer that misses, and the bytes that it causes to be written back.
_Met = tuple[float, float]


class _Range(NamedTuple):
    """The bytes of one operand that a launch touches, spread from `low` to `high`."""

    operand: int
    origin: int
    low: int
    high: int
    size_bytes: int
    is_input: bool
    is_written: bool


class Footprint:
    """A demand at one program's addresses."""

    def __init__(self, program: Program, demand: Demand, capacity_bytes: int) -> None:
        self.demand, self.indices = demand, operand_indices(program)
        reach = program.traced or program
        operands = (*reach.inputs, *reach.outputs)
        self.ranges = []
        for index, size_bytes in sorted(demand.touched_bytes.items()):
            origin = operands[index].origin
            own = (operand for operand in operands if operand.origin == origin)
            span = max(own, key=lambda operand: operand.footprint_bytes).span
            roles = index < len(reach.inputs), demand.written_bytes[index] > 0
            self.ranges.append(_Range(index, origin, *span, size_bytes, *roles))
        # What is fetched again pushes other data out, as a stream from below all addresses would.
        if again := demand.refetched_bytes.total():
            self.ranges.append(_Range(_REFETCHED, 0, -again, 0, again, False, False))
        # Each core stores a tile later than it loads.
        self.lag = min(0.5, program.block_dim / (program.tiles or math.inf))
        self.is_traced = program.traced is not None
        # For each step of the sweep, the stretches of the operands that it takes.
        self._steps = list(self._cut(capacity_bytes))

    def sweep(self, cache: L2Cache, moves: Mapping[int, int]) -> tuple[dict[int, int], list[_Fill]]:
        """Take every operand through L2, all in step. Gives the misses, and each step's effect."""
        missed, fills = dict(self.demand.refetched_bytes), []
        for step in self._steps:
            filled_bytes, evicted_bytes = 0, 0.0
            for index, origin, start, length, is_input, is_written in step:
                start += moves.get(origin, 0)
                hit_bytes, pushed_bytes = cache.touch(start, start + length, is_written)
                evicted_bytes += pushed_bytes
                # An operand that is only an output is read, if at all, after it was written.
                if is_input:
                    missed[index] = missed.get(index, 0) + length - hit_bytes
                filled_bytes += is_input * (length - hit_bytes) + is_written * length
            fills.append((filled_bytes, evicted_bytes))
        if self.ranges and self.ranges[-1].operand == _REFETCHED:
            cache.drop(self.ranges[-1].low, 0)
        return missed, fills

    def _cut(self, capacity_bytes: int) -> Iterator[list[tuple[int, int, int, int, bool, bool]]]:
        lag, total_bytes = self.lag, sum(each.size_bytes for each in self.ranges)
        for step in pairwise(_cuts(total_bytes, capacity_bytes)):
            stretches = []
            for index, origin, low, high, size_bytes, is_input, is_written in self.ranges:
                behind = lag * (not is_input and index != _REFETCHED)
                begin, end = (min(1.0, max(0.0, (at - behind) / (1 - lag))) for at in step)
                start = low + int(begin * (high - low))
                if length := int(end * size_bytes) - int(begin * size_bytes):
                    stretches.append((index, origin, start, length, is_input, is_written))
            yield stretches


class SettledTraffic:
    """L2 for a kernel that is fixed in advance, settled before it runs and spread evenly.

    As the outcome does not depend on the order in which cores happen to arrive, a run that skips
    meets the same L2 as one that does not.
    """

    def __init__(self, cache: L2Cache, footprint: Footprint, moves: Mapping[int, int]) -> None:
        demand, self._indices = footprint.demand, footprint.indices
        missed, fills = footprint.sweep(cache, moves)
        evicted_bytes = demand.rewritten_bytes + sum([pushed for _, pushed in fills])
        self._shares: dict[int, float] = {}
        filled_bytes, mixed_bytes = float(demand.written_bytes.total()), 0.0
        for index, size_bytes in demand.read_bytes.items():
            share = self._shares[index] = _on_grid(min(1, missed.get(index, 0) / (size_bytes or 1)))
            filled_bytes += share * size_bytes
            mixed_bytes += min(share, 1 - share) * size_bytes
        # The first fill of L2 pushes out what was there before. For a user's kernel, whose
        # reference meets that as it comes, it has phases of its own: their bytes and their rates.
        self._phases: deque[tuple[float, float]] = deque()
        if footprint.is_traced and evicted_bytes:
            for filled, pushed in fills[: _STEPS_PER_FILL + 1]:
                self._phases.append((filled, _on_grid(pushed / (filled or 1))))
                filled_bytes, evicted_bytes = filled_bytes - filled, evicted_bytes - pushed
        self._evicted_per_byte = _on_grid(evicted_bytes / filled_bytes) if filled_bytes > 0 else 0.0
        self.outcome = (*self._shares.values(), self._evicted_per_byte, *self._phases)
        self.needs_timing = demand.needs_timing or mixed_bytes > demand.most_mixed_bytes

    @property
    def is_steady(self) -> bool:
        return not self._phases

    def access(self, view: Tensor, size_bytes: int, write: bool, block: "Block") -> _Met:
        miss_share = 0.0 if write else self._shares.get(self._indices[view.origin], 0.0)
        filled_bytes = size_bytes * (1.0 if write else miss_share)
        if not self._phases:
            return miss_share, filled_bytes * self._evicted_per_byte
        left_bytes, evicted_bytes = filled_bytes * block.weight, 0.0
        while self._phases and left_bytes:
            phase_bytes, rate = self._phases.popleft()
            taken_bytes = min(left_bytes, phase_bytes)
            left_bytes, evicted_bytes = left_bytes - taken_bytes, evicted_bytes + taken_bytes * rate
            if phase_bytes > taken_bytes:
                self._phases.appendleft((phase_bytes - taken_bytes, rate))
        return miss_share, (evicted_bytes + left_bytes * self._evicted_per_byte) / block.weight


def _on_grid(share: float) -> float:
    return math.ceil(share * _GRID - 1e-6) / _GRID


def _cuts(total_bytes: int, capacity_bytes: int) -> list[float]:
    """Points of progress. Between the first fill and the last, one long step changes nothing."""
    steps = max(1, math.ceil(total_bytes * _STEPS_PER_FILL / max(1, capacity_bytes)))
    kept = {*range(min(steps, _EDGE_STEPS) + 1), *range(max(0, steps - _EDGE_STEPS), steps + 1)}
    return [step / steps for step in sorted(kept)]


class LiveTraffic:
    """L2 for a kernel whose transfers are known only as they are issued.

    Write-backs are owed, and paid off by the transfers that follow in proportion to what they bring
    in. Charging each to the transfer that happens to cause it would time one program in two ways.
    In a user's kernel, transfers that start together pay alike. The order of the calls would
    otherwise put cores out of step that a folded run keeps in step.
    """

    is_steady = False

    def __init__(self, cache: L2Cache, moves: Mapping[int, int] = {}) -> None:
        self.cache, self._moves, self._owed_bytes = cache, moves, 0.0
        self._spread_bytes = max(1.0, cache.capacity_bytes * _SPREAD_SHARE)
        # The latest instant at which transfers filled L2, their bytes, and what each byte paid.
        self._now_us, self._batch_bytes, self._rate = -1.0, 0, 0.0

    def access(self, view: Tensor, size_bytes: int, write: bool, block: "Block") -> _Met:
        start = view.packed_address + self._moves.get(view.origin, 0)
        hit_bytes, evicted_bytes = self.cache.touch(start, start + size_bytes, write)
        self._owed_bytes += evicted_bytes
        if filled_bytes := size_bytes - (0 if write else hit_bytes):
            now_us = block.launch.clock.now_us
            is_together = now_us == self._now_us and not block.launch.keyed
            self._batch_bytes = filled_bytes + self._batch_bytes * is_together
            self._spread_bytes = max(self._spread_bytes, self._batch_bytes)
            if not is_together:
                self._now_us, self._rate = now_us, max(0.0, self._owed_bytes / self._spread_bytes)
        self._owed_bytes -= filled_bytes * self._rate
        miss_share = 0.0 if write or not size_bytes else 1 - hit_bytes / size_bytes
        return miss_share, filled_bytes * self._rate


Traffic = SettledTraffic | LiveTraffic
