"""What a keyed program asks of L2, and how much of that L2 cannot keep until it is read again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice
from math import inf
from operator import itemgetter

import numpy as np

from npusim.base.tensor import Space, Tensor
from npusim.engine.l2 import L2Cache
from npusim.program import Compute, Copy, Loop, Program, Stream

# How many transfers a walk takes, where L2 is ample and where it is tight.
_SHORT_WALK, _LONG_WALK = 1500, 25_000
_MOST_TIMED_TRANSFERS = 150_000
# A launch this short gains nothing from a settled L2.
_FEW_INSTRUCTIONS = 1000
# Re-reads of less than this share of the traffic are taken to hit.
_TRIFLING_SHARE = 0.02


@dataclass
class Demand:
    """Bytes over all the cores, by operand (its index in the program)."""

    read_bytes: Counter[int] = field(default_factory=Counter)
    written_bytes: Counter[int] = field(default_factory=Counter)
    # How many distinct bytes that is.
    touched_bytes: dict[int, int] = field(default_factory=dict)
    # What is fetched from HBM again, and written back again, because L2 lost it in between.
    refetched_bytes: Counter[int] = field(default_factory=Counter)
    rewritten_bytes: float = 0.0
    # The cores' timing decides what is lost, and the program is short enough to find that out.
    needs_timing: bool = False
    # It also does so once this many bytes belong to operands that are partly in L2.
    most_mixed_bytes: float = inf
    # And once it pushes dirty bytes out, which puts unlike blocks out of step.
    may_drift: bool = False


def operand_indices(program: Program) -> dict[int, int]:
    """Each operand's index by its origin. Operands that start at one address count as one."""
    indices: dict[int, int] = {}
    reach = program.traced or program
    for index, operand in enumerate((*reach.inputs, *reach.outputs)):
        indices.setdefault(operand.origin, index)
    return indices


def measure_demand(program: Program, capacity_bytes: int) -> Demand:
    """Totals come from one block of each group and one iteration of each loop."""
    demand, indices, count = Demand(), operand_indices(program), 0
    for group in program.groups:
        for view, write, times in _transfers(group.stream(group.blocks[0]), len(group.blocks)):
            totals = demand.written_bytes if write else demand.read_bytes
            totals[indices[view.origin]] += times * view.footprint_bytes
            count += times
    reach = program.traced or program
    for operand in (*reach.inputs, *reach.outputs):
        index = indices[operand.origin]
        asked_bytes = max(demand.read_bytes[index], demand.written_bytes[index])
        if size_bytes := min(asked_bytes, operand.footprint_bytes):
            demand.touched_bytes[index] = max(size_bytes, demand.touched_bytes.get(index, 0))
    touched_bytes = sum(demand.touched_bytes.values())
    again_bytes = sum(
        max(0, demand.read_bytes[index] - size_bytes * (index < len(reach.inputs)))
        for index, size_bytes in demand.touched_bytes.items()
    )
    loses = touched_bytes > capacity_bytes and again_bytes > _TRIFLING_SHARE * touched_bytes
    if program.traced:
        # The reference meets L2 transfer by transfer, so only an even outcome may stand for it.
        spanned = {t.origin: t.size_bytes for t in (*reach.inputs, *reach.outputs)}
        has_gaps = sum(spanned.values()) > (1 + _TRIFLING_SHARE) * touched_bytes
        demand.needs_timing = loses or has_gaps or program.traced.instructions <= _FEW_INSTRUCTIONS
        if count <= _MOST_TIMED_TRANSFERS:
            demand.most_mixed_bytes = _TRIFLING_SHARE * touched_bytes
        demand.may_drift = len(program.groups) > 1 and count <= _LONG_WALK
    elif loses:
        # How many times over L2 holds the tiles that are under way on all the cores.
        room = capacity_bytes // max(1, program.block_dim * sum(program.buffer_bytes.values()))
        lost_share = _walk(program, demand, capacity_bytes, max(1, room)) / touched_bytes
        most = _MOST_TIMED_TRANSFERS if room < 2 else _SHORT_WALK * (lost_share > _TRIFLING_SHARE)
        demand.needs_timing = count <= most
    return demand


def _transfers(stream: Stream, times: int, stride: int = 0) -> Iterator[tuple[Tensor, bool, int]]:
    """Each view of GM that passes through L2, whether it is written, and how many it stands for.

    A loop's first iteration stands for all, or with a `stride`, one in that many of a sweep does.
    """
    for item in stream:
        if type(item) is Loop:
            count = 0 if item.is_on_chip else item.count
            step = max(1, (stride if item.is_sweep else 1) if stride else count)
            for index in range(0, count, step):
                yield from _transfers(item.body(index), times * min(step, count - index), stride)
        elif type(item) is Compute or (type(item) is Copy and not item.bypass_l2):
            reads = (item.src,) if type(item) is Copy else item.reads
            for views, write in ((reads, False), (item.writes, True)):
                yield from ((view, write, times) for view in views if view.space is Space.GM)


def _walk(program: Program, demand: Demand, capacity_bytes: int, stride: int) -> float:
    """Take the transfers through an empty L2, untimed, with the cores in step by bytes moved.

    A second L2, which loses nothing, tells first touches from the rest. What a long program does
    after the walk has stopped is taken from the walk's second half. Gives the bytes that are lost.
    """

    def timed(stream: Stream) -> Iterator[tuple[int, int, int, int, bool]]:
        moved_bytes = 0
        for view, write, times in _transfers(stream, 1, stride):
            # Addresses are spread out to make room for the iterations that one stands for.
            start = view.packed_address * (stride if times > 1 else 1)
            size_bytes = view.footprint_bytes * times
            yield moved_bytes, start, size_bytes, indices[view.origin], write
            moved_bytes += size_bytes

    streams = sorted((b, n, g.stream(b)) for n, g in enumerate(program.groups) for b in g.blocks)
    real, endless, indices = L2Cache(capacity_bytes), L2Cache(1 << 62), operand_indices(program)
    transfers, rows = merge(*(timed(s) for *_, s in streams), key=itemgetter(0)), []
    for _, start, size, index, write in islice(
        transfers, _SHORT_WALK if stride > 1 else _LONG_WALK
    ):
        hit, seen = (cache.touch(start, start + size, write)[0] for cache in (real, endless))
        rows.append((index, write, size, size - seen, seen - hit))
    table = np.array(rows)
    for write, totals in ((False, demand.read_bytes), (True, demand.written_bytes)):
        for index, asked_bytes in totals.items():
            own = table[(table[:, 0] == index) & (table[:, 1] == write) & (table[:, 2] > 0), 2:]
            if len(own) < 2:
                continue
            walked, recent = own.sum(0), own[len(own) // 2 :].sum(0)
            _, fresh, lost = walked + recent * max(0, asked_bytes - walked[0]) / recent[0]
            # An operand that is larger than L2 has left it by the time that it is swept again.
            if demand.touched_bytes[index] > capacity_bytes:
                lost += max(0, fresh - demand.touched_bytes[index])
            if write:
                demand.rewritten_bytes += lost
            else:
                demand.refetched_bytes[index] = round(lost)
    return demand.refetched_bytes.total() + demand.rewritten_bytes
