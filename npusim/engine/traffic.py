"""What each transfer of a kernel meets in L2: how much misses, and how much it pushes out."""

import math
from collections.abc import Mapping
from itertools import pairwise

from npusim.base.tensor import Tensor
from npusim.engine.demand import Demand, operand_indices
from npusim.engine.l2 import L2Cache
from npusim.program import Program

# L2 is walked in steps of this share of its size, for a little more than one fill at either end.
_STEPS_PER_FILL = 8
_EDGE_STEPS = 10
# Shares are rounded up to this grid, so that launches that meet nearly the same L2 share a result.
_GRID = 512
_REFETCHED = -1
# A live run spreads each write-back over this share of L2.
_SPREAD_SHARE = 1 / 64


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
    ranges = {}
    for index, size_bytes in sorted(demand.touched_bytes.items()):
        origin = operands[index].origin
        widest = max((o for o in operands if o.origin == origin), key=lambda o: o.footprint_bytes)
        ranges[index] = *(end + moves.get(origin, 0) for end in widest.span), size_bytes
    missed = {index: float(demand.refetched_bytes[index]) for index in ranges}
    evicted_bytes = demand.rewritten_bytes
    # What is fetched again pushes other data out, as a stream from below all addresses would.
    if again_bytes := demand.refetched_bytes.total():
        ranges[_REFETCHED] = -again_bytes, 0, again_bytes
    total_bytes = sum(size_bytes for *_, size_bytes in ranges.values())
    # Each core stores a tile later than it loads.
    lag = min(0.5, program.block_dim / (program.tiles or math.inf))
    for step in pairwise(_cuts(total_bytes, cache.capacity_bytes)):
        for index, (low, high, size_bytes) in ranges.items():
            behind = lag * (index >= len(program.inputs))
            begin, end = (min(1.0, max(0.0, (at - behind) / (1 - lag))) for at in step)
            start = low + int(begin * (high - low))
            length = int(end * size_bytes) - int(begin * size_bytes)
            write = demand.written_bytes[index] > 0
            hit_bytes, pushed_bytes = cache.touch(start, start + length, write)
            evicted_bytes += pushed_bytes
            # An operand that is only an output is read, if at all, after it was written.
            if 0 <= index < len(program.inputs):
                missed[index] += length - hit_bytes
    cache.drop(-again_bytes, 0)
    return missed, evicted_bytes


def _cuts(total_bytes: int, capacity_bytes: int) -> list[float]:
    """Points of progress. Between the first fill and the last, one long step changes nothing."""
    steps = max(1, math.ceil(total_bytes * _STEPS_PER_FILL / max(1, capacity_bytes)))
    kept = {*range(min(steps, _EDGE_STEPS) + 1), *range(max(0, steps - _EDGE_STEPS), steps + 1)}
    return [step / steps for step in sorted(kept)]


class LiveTraffic:
    """L2 for a kernel whose transfers are known only as they are issued.

    Write-backs are owed, and paid off by the transfers that follow in proportion to what they bring
    in. Charging each to the transfer that happens to cause it would time one program in two ways.
    """

    def __init__(self, cache: L2Cache, moves: Mapping[int, int] = {}) -> None:
        self._cache, self._moves, self._owed_bytes = cache, moves, 0.0

    def access(self, view: Tensor, size_bytes: int, write: bool) -> tuple[float, float]:
        start = view.packed_address + self._moves.get(view.origin, 0)
        hit_bytes, evicted_bytes = self._cache.touch(start, start + size_bytes, write)
        self._owed_bytes += evicted_bytes
        filled_bytes = size_bytes - (0 if write else hit_bytes)
        share = filled_bytes / max(1, filled_bytes, self._cache.capacity_bytes * _SPREAD_SHARE)
        paid_bytes = self._owed_bytes * share
        self._owed_bytes -= paid_bytes
        return 0.0 if write or not size_bytes else 1 - hit_bytes / size_bytes, paid_bytes
