"""Timing a sketch with the engine."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from math import lcm
from typing import NamedTuple, cast

import numpy as np

from npusim.analysis.tuning.rolling import Repeat, leaves
from npusim.analysis.tuning.sketch import Body, Sketch, Statement, local_flags
from npusim.base.dtypes import UINT8, DType, dtype_of
from npusim.base.errors import InputError
from npusim.base.tensor import Space, Tensor
from npusim.engine.costs import Costs
from npusim.engine.demand import measure_demand
from npusim.engine.l2 import L2Cache
from npusim.engine.launch import Launch, Shortcuts
from npusim.engine.summary import summarise
from npusim.engine.traffic import Footprint, SettledTraffic
from npusim.product import Product
from npusim.program import (
    BlockGroup,
    Compute,
    Copy,
    Instruction,
    Loop,
    Matmul,
    Program,
    SetFlag,
    Step,
    Stream,
    WaitFlag,
)
from npusim.program.pipes import Pipe
from npusim.program.programs import Traced, Unit
from npusim.trace.outline import Op, View
from npusim.trace.records import KernelRun

# Over all the simulations of one kernel, which bounds them to some seconds.
_MOST_INSTRUCTIONS = 400_000
_LONGEST_ROUND = 12
_OPERAND_SPACING_BYTES = 1 << 48


class TooLong(InputError):
    def __init__(self) -> None:
        super().__init__(f"trying changes takes more than {_MOST_INSTRUCTIONS:,} instructions")


class Misses(NamedTuple):
    """The share of each operand's reads that miss L2, and the bytes that are written back."""

    shares: tuple[float, ...]
    written_back_bytes: float


class _RecordedTraffic(SettledTraffic):
    """No edit changes which bytes are moved, so each meets L2 as the launch did."""

    is_steady = True

    def __init__(self, sketch: Sketch, misses: Misses) -> None:
        self._missed = misses.shares
        filled_bytes = sum(
            size_bytes * (1.0 if is_write else misses.shares[operand])
            for (operand, is_write), size_bytes in _moved_bytes(sketch).items()
        )
        self._rate = misses.written_back_bytes / (filled_bytes or 1)

    def access(
        self, view: Tensor, size_bytes: int, write: bool, block: object
    ) -> tuple[float, float]:
        share = 0.0 if write else self._missed[view.origin // _OPERAND_SPACING_BYTES]
        return share, size_bytes * (1.0 if write else share) * self._rate


class Simulator:
    def __init__(self, run: KernelRun, product: Product) -> None:
        self.run, self.product, self.cores = run, product, product.blocks(run.unit)
        self.misses = _recorded_misses(run)
        self._costs, self._instructions = Costs(product), 0
        self._times_us: dict[tuple[Sketch, Misses], float] = {}

    def time_us(self, sketch: Sketch, misses: Misses | None = None) -> float:
        key = sketch, misses or self.misses
        if key not in self._times_us:
            self._count(0)
            # Loops are skipped only where a block has a single stream.
            shortcuts = Shortcuts(True, len(sketch.streams) == len(sketch.blocks), "none")
            traffic = _RecordedTraffic(*key)
            launch = Launch(
                self._program(sketch), self._costs, traffic, None, shortcuts, self._count
            )
            self._times_us[key] = summarise(launch, launch.run()).duration_us
            self._instructions += launch.row_count
        return self._times_us[key]

    def _count(self, instructions: int) -> None:
        if self._instructions + instructions > _MOST_INSTRUCTIONS:
            raise TooLong

    def repeated(self, sketch: Sketch) -> tuple[float, Misses]:
        """The dirty bytes that a launch leaves in L2, and what the next ones then meet."""
        program, l2 = self._program(sketch), L2Cache(self.product.usable_l2_bytes)
        demand = measure_demand(program, l2.capacity_bytes)
        footprint = Footprint(program, demand, l2.capacity_bytes)
        footprint.sweep(l2, {})
        dirty_bytes = l2.dirty_bytes
        missed, fills = footprint.sweep(l2, {})
        shares = list(self.misses.shares)
        for origin, index in footprint.indices.items():
            operand = origin // _OPERAND_SPACING_BYTES
            share = missed.get(index, 0) / (demand.read_bytes[index] or 1)
            shares[operand] = max(shares[operand], min(1.0, share))
        written_bytes = max(self.misses.written_back_bytes, sum(pushed for _, pushed in fills))
        return dirty_bytes, Misses(tuple(shares), written_bytes)

    def _program(self, sketch: Sketch) -> Program:
        groups, first = [], 0
        dropped = local_flags(sketch) if sketch.is_resynced else set()
        for count, streams in sketch.blocks:
            blocks = range(first, first := first + count)
            groups += [BlockGroup(blocks, partial(_stream, sketch, dropped, s)) for s in streams]
        inputs, outputs = (
            [
                Tensor.at(operand * _OPERAND_SPACING_BYTES, UINT8, (sketch.operand_bytes[operand],))
                for operand, is_write in _moved_bytes(sketch)
                if is_write == wanted
            ]
            for wanted in (False, True)
        )
        traced, unit = Traced(inputs, outputs, 0, True, True), cast(Unit, self.run.unit)
        return Program(self.run.name, unit, groups, inputs, outputs, traced=traced)


def _moved_bytes(sketch: Sketch) -> Counter[tuple[int, bool]]:
    """Through L2, by operand and by whether it is written."""
    moved: Counter[tuple[int, bool]] = Counter()
    for count, streams in sketch.blocks:
        for statement, times in (each for stream in streams for each in leaves(stream, count)):
            if (transfer := statement.op.transfer) and not transfer.bypass_l2:
                moved[transfer.operand, transfer.is_write] += times * transfer.size_bytes
    return moved


def _recorded_misses(run: KernelRun) -> Misses:
    assert run.outline is not None
    rows, labels = run.instructions, {label: n for n, label in enumerate(run.labels)}
    asked, missed = (
        np.bincount(rows["label"], rows[name] * rows["weight"], len(labels))
        for name in ("size_bytes", "hbm_read_bytes")
    )
    loads: list[set[int]] = [set() for _ in run.outline.operand_bytes]
    bypasses = set()
    for op in run.outline.ops:
        if op.transfer and op.transfer.bypass_l2:
            bypasses.add(labels[op.name, op.source])
        elif op.transfer and not op.transfer.is_write:
            loads[op.transfer.operand].add(labels[op.name, op.source])
    shares = (float(missed[[*own]].sum() / (asked[[*own]].sum() or 1)) for own in loads)
    cached = rows[~np.isin(rows["label"], [*bypasses])]
    return Misses(tuple(shares), float((cached["hbm_written_bytes"] * cached["weight"]).sum()))


def _stream(sketch: Sketch, dropped: set[str], body: Body, block: int) -> Stream:
    return _Core(sketch, dropped).stream(body)


class _Core:
    """Turns statements into instructions, each of which holds the locks of its tiles."""

    def __init__(self, sketch: Sketch, dropped_flags: set[str]) -> None:
        self._groups, self._dropped = sketch.groups, dropped_flags
        declares = any(any(group.tiles.locks) for group in sketch.groups)
        self._has_locks = sketch.has_locks
        self._locks_all = sketch.is_resynced or (sketch.has_locks and not declares)
        self._latest = [len(group.tiles.addresses) - 1 for group in sketch.groups]
        # In a group with more tiles, each new value goes to the next. These are by the old tile.
        self._values: Counter[int] = Counter()
        self._holders: dict[tuple[int, int], int] = {}
        self._is_spent: dict[tuple[int, int], bool] = {}
        self._turns: Counter[Hashable] = Counter()
        self._made: dict[int, Instruction] = {}

    def stream(self, body: Body, iteration: int = 0) -> Stream:
        for item in body:
            if type(item) is Repeat:
                yield from self._loop(item)
            elif item.op.kind not in ("set", "wait") or item.op.name not in self._dropped:
                if (made := self._made.get(id(item))) is None:
                    made = self._made[id(item)] = _instruction(item.op)
                pipe, locks = made.pipe, dict.fromkeys(self._locks(item))
                for lock in locks:
                    if self._turns[lock]:
                        yield WaitFlag(pipe, (pipe.core, lock, self._turns[lock]), is_lock=True)
                yield made
                for lock in locks:
                    self._turns[lock] += 1
                    yield SetFlag(pipe, (pipe.core, lock, self._turns[lock]), is_lock=True)

    def _loop(self, loop: Repeat) -> Stream:
        """Iterations that are skipped must be alike, so each takes every group once round."""
        own = [item for item in loop.body if type(item) is not Repeat]
        period = lcm(*(self._groups[use.group].depth for item in own for use in item.uses))
        period = period if len(own) == len(loop.body) and period <= _LONGEST_ROUND else 1
        rounds, left = divmod(loop.times, period)
        yield Loop(rounds, partial(self.stream, loop.body * period))
        yield from self.stream(loop.body * left)

    def _locks(self, statement: Statement) -> Iterator[Hashable]:
        read = set()
        for group, turns, is_write in statement.uses:
            tiles, depth, _ = self._groups[group]
            tile = self._latest[group] = (self._latest[group] + turns) % len(tiles.addresses)
            if depth != len(tiles.addresses):
                key = group, tile
                if is_write and key not in read and self._is_spent.get(key, True):
                    self._holders[key] = self._values[group] % depth
                    self._values[group] += 1
                self._is_spent[key] = not is_write
                read.add(key)
                yield group, self._holders.get(key, tile)
            elif self._locks_all:
                yield group, tile
            elif self._has_locks and tiles.locks:
                yield from tiles.locks[tile]


def _instruction(op: Op) -> Instruction:
    pipe = Pipe(*op.pipe)
    if op.kind in ("set", "wait"):
        return (SetFlag if op.kind == "set" else WaitFlag)(pipe, op.name)
    reads, writes = _tensors(op.reads), _tensors(op.writes)
    if op.kind == "compute":
        steps = tuple(Step(name, _dtype(dtype), *counts) for name, dtype, *counts in op.steps)
        return Compute(op.name, lambda *_: None, writes, reads, steps, pipe, "", op.registers)
    if op.matmul:
        m, k, n, name, hf32 = op.matmul
        left, right = (
            Tensor.at(0, _dtype(name), shape, space=space)
            for shape, space in (((m, k), Space.L0A), ((k, n), Space.L0B))
        )
        return Matmul(writes[0], left, right, pipe=pipe, hf32=hf32)
    if transfer := op.transfer:
        origin = Tensor.at(transfer.operand * _OPERAND_SPACING_BYTES, UINT8, ())
        shape = transfer.bursts, transfer.burst_bytes
        far = (origin.view(shape, (transfer.pitch_bytes, 1), transfer.alignment_bytes),)
        reads, writes = (reads, far) if transfer.is_write else (far, writes)
    copy = Copy(writes[0], reads[0], bool(transfer and transfer.bypass_l2))
    copy.pipe, copy.rate_bytes_per_cycle = pipe, op.rate_bytes_per_cycle
    return copy


def _tensors(views: Sequence[View]) -> tuple[Tensor, ...]:
    return tuple(Tensor.at(v.address, UINT8, (v.size_bytes,), space=Space(v.space)) for v in views)


@cache
def _dtype(name: str) -> DType:
    try:
        return dtype_of(name)
    except InputError:
        # Those that only a kernel language has are all held in a byte.
        return UINT8
