"""What each transfer of a kernel meets in L2: how much misses, and how much it pushes out."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from npusim.base.tensor import Space, Tensor, bursts
from npusim.engine.l2 import L2Cache
from npusim.program import Compute, Copy, Loop, Program, Stream

# L2 is walked in steps of this share of its size, for a little more than one fill at either end.
_STEPS_PER_FILL = 8
_EDGE_STEPS = 10
# Shares are rounded up to this grid, so that launches that meet nearly the same L2 share a result.
_GRID = 512


@dataclass
class Demand:
    """Bytes that a kernel asks of L2 over all its cores, by operand (its index in the kernel)."""

    read_bytes: Counter[int] = field(default_factory=Counter)
    written_bytes: Counter[int] = field(default_factory=Counter)


def operand_indices(program: Program) -> dict[int, int]:
    """Each operand's index by its origin. Operands that start at one address count as one."""
    indices: dict[int, int] = {}
    for index, operand in enumerate((*program.inputs, *program.outputs)):
        indices.setdefault(operand.origin, index)
    return indices


def measure_demand(program: Program) -> Demand:
    """Count a keyed kernel's traffic from one block of each group and one turn of each loop."""
    demand, indices = Demand(), operand_indices(program)

    def walk(stream: Stream, times: int) -> None:
        for item in stream:
            if isinstance(item, Loop):
                if item.count > 0:
                    walk(item.body(0), times * item.count)
            elif isinstance(item, Copy) and not item.bypass_l2:
                count((item.src,), demand.read_bytes, times)
                count((item.dst,), demand.written_bytes, times)
            elif isinstance(item, Compute):
                count(item.srcs, demand.read_bytes, times)
                count(item.dsts, demand.written_bytes, times)

    def count(views: tuple[Tensor, ...], totals: Counter[int], times: int) -> None:
        for view in views:
            if view.space is Space.GM:
                totals[indices[view.origin]] += times * view.footprint_bytes

    for group in program.groups:
        walk(group.stream(group.blocks[0]), len(group.blocks))
    return demand


class SettledTraffic:
    """L2 for a keyed kernel, settled before it runs and spread evenly over its transfers.

    Every operand is swept once, all in step. As the outcome does not depend on the order in which
    cores happen to arrive, a run that skips meets the same L2 as one that does not.
    """

    def __init__(
        self, cache: L2Cache, program: Program, demand: Demand, moves: Mapping[int, int]
    ) -> None:
        missed, evicted_bytes = _sweep(cache, program, demand, moves)
        shares = {
            index: _on_grid(min(1.0, missed[index] / size_bytes))
            for index, size_bytes in demand.read_bytes.items()
            if size_bytes
        }
        self._miss_shares = {o: shares.get(i, 0.0) for o, i in operand_indices(program).items()}
        filled_bytes = demand.written_bytes.total() + sum(
            share * demand.read_bytes[index] for index, share in shares.items()
        )
        self._evicted_per_byte = _on_grid(evicted_bytes / filled_bytes) if filled_bytes else 0.0
        self.outcome = (*shares.values(), self._evicted_per_byte)

    def access(self, view: Tensor, size_bytes: int, write: bool) -> tuple[float, float]:
        """The share of a transfer that misses, and the bytes that it causes to be written back."""
        if write:
            return 0.0, size_bytes * self._evicted_per_byte
        miss_share = self._miss_shares[view.origin]
        return miss_share, size_bytes * miss_share * self._evicted_per_byte


def _on_grid(share: float) -> float:
    return math.ceil(share * _GRID - 1e-6) / _GRID


def _sweep(
    cache: L2Cache, program: Program, demand: Demand, moves: Mapping[int, int]
) -> tuple[dict[int, float], float]:
    operands = (*program.inputs, *program.outputs)
    touched = {}
    for index in sorted(demand.read_bytes.keys() | demand.written_bytes.keys()):
        asked_bytes = max(demand.read_bytes[index], demand.written_bytes[index])
        origin = operands[index].origin
        widest = max((o for o in operands if o.origin == origin), key=lambda o: o.footprint_bytes)
        span = tuple(end + moves.get(origin, 0) for end in widest.span)
        touched[index] = span, min(asked_bytes, widest.footprint_bytes)
    missed = dict.fromkeys(touched, 0.0)
    evicted_bytes = 0.0
    total_bytes = sum(size_bytes for _, size_bytes in touched.values())
    for begin, end in pairwise(_cuts(total_bytes, cache.capacity_bytes)):
        for index, ((low, high), size_bytes) in touched.items():
            start = low + int(begin * (high - low))
            length = int(end * size_bytes) - int(begin * size_bytes)
            hit_bytes, pushed_bytes = cache.touch(
                start, start + length, demand.written_bytes[index] > 0
            )
            evicted_bytes += pushed_bytes
            # An operand that is only an output is read, if at all, after it was written.
            if index < len(program.inputs):
                missed[index] += length - hit_bytes
    for index, sweeps in program.sweeps.items():
        if index in touched:
            missed[index] += (sweeps - 1) * touched[index][1]
    return missed, evicted_bytes


def _cuts(total_bytes: int, capacity_bytes: int) -> list[float]:
    """Points of progress. Between the first fill and the last, one long step changes nothing."""
    steps = max(1, math.ceil(total_bytes * _STEPS_PER_FILL / max(1, capacity_bytes)))
    kept = {*range(min(steps, _EDGE_STEPS) + 1), *range(max(0, steps - _EDGE_STEPS), steps + 1)}
    return [step / steps for step in sorted(kept)]


class LiveTraffic:
    """L2 for a kernel whose transfers are known only as they are issued.

    Write-backs are spread evenly, as for a keyed kernel, at the rate of the latest step through L2.
    Charging each to the transfer that happens to cause it would time one program in two ways.
    """

    def __init__(self, cache: L2Cache) -> None:
        self._cache = cache
        self._evicted_per_byte: float | None = None
        self._step_filled_bytes = self._step_evicted_bytes = 0.0

    def _spread(self, filled_bytes: int, evicted_bytes: float) -> float:
        rate = self._evicted_per_byte
        self._step_filled_bytes += filled_bytes
        self._step_evicted_bytes += evicted_bytes
        if self._step_filled_bytes > self._cache.capacity_bytes / _STEPS_PER_FILL:
            self._evicted_per_byte = self._step_evicted_bytes / self._step_filled_bytes
            self._step_filled_bytes = self._step_evicted_bytes = 0.0
        return evicted_bytes if rate is None else rate * filled_bytes

    def access(self, view: Tensor, size_bytes: int, write: bool) -> tuple[float, float]:
        start = view.address
        _, outer = bursts(view.shape, view.strides)
        if outer:
            # Pack a band of rows tile by tile, so that a tile is one range and not one per row.
            pitch, rows = outer[0]
            start += (start - view.origin) % (pitch * view.dtype.size_bytes) * (rows - 1)
        hit_bytes, evicted_bytes = self._cache.touch(start, start + size_bytes, write)
        evicted_bytes = self._spread(size_bytes - (0 if write else hit_bytes), evicted_bytes)
        return 0.0 if write or not size_bytes else 1 - hit_bytes / size_bytes, evicted_bytes
