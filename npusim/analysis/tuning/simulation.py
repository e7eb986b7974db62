"""Timing a sketch with the engine."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from math import lcm
from typing import cast

from npusim.analysis.tuning.misses import (
    OPERAND_SPACING_BYTES,
    EvenTraffic,
    Histories,
    Misses,
    ReplayedTraffic,
    moved_bytes,
    recorded_histories,
    recorded_misses,
)
from npusim.analysis.tuning.rolling import Repeat
from npusim.analysis.tuning.sketch import Body, Sketch, Statement, local_flags
from npusim.base.dtypes import UINT8, DType, dtype_of
from npusim.base.errors import InputError
from npusim.base.tensor import Space, Tensor
from npusim.engine.costs import Costs
from npusim.engine.demand import measure_demand
from npusim.engine.l2 import L2Cache
from npusim.engine.launch import Launch, Shortcuts
from npusim.engine.summary import summarise
from npusim.engine.traffic import Footprint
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
from npusim.trace.outline import Op, Outline, View
from npusim.trace.records import KernelRun

# Over all the simulations of one kernel, which bounds them to some seconds.
_MOST_INSTRUCTIONS = 400_000
_LONGEST_ROUND = 12
# If even misses give a time that is further off than this, a run this short has its own replayed.
_EVEN_TOLERANCE, _MOST_REPLAYED = 0.02, 20_000


class TooLong(InputError):
    def __init__(self) -> None:
        super().__init__(f"trying changes takes more than {_MOST_INSTRUCTIONS:,} instructions")


class Simulator:
    """Times edits of `sketch`, which is that of `run`."""

    def __init__(self, run: KernelRun, product: Product, sketch: Sketch) -> None:
        self.run, self.product, self.cores = run, product, product.blocks(run.unit)
        self.misses = recorded_misses(run, len(sketch.operand_bytes))
        self._costs, self._instructions = Costs(product), 0
        self._times_us: dict[tuple[Sketch, Misses | None], float] = {}
        self._histories: Histories = {}
        error_us = abs(self.time_us(sketch) - run.duration_us)
        is_whole = not run.sampled and run.block_dim <= self.cores
        is_short = len(run.instructions) <= _MOST_REPLAYED
        if error_us > _EVEN_TOLERANCE * run.duration_us and is_whole and is_short:
            self._histories = recorded_histories(run, product.sub_cores)
            if abs(self.time_us(sketch) - run.duration_us) > error_us:
                self._histories = {}

    def time_us(self, sketch: Sketch, misses: Misses | None = None) -> float:
        """With `misses` spread evenly, or else with those of the launch."""
        misses = misses or (None if self._histories else self.misses)
        if (sketch, misses) not in self._times_us:
            self._count(0)
            traffic = (
                EvenTraffic(sketch, misses)
                if misses
                else ReplayedTraffic(sketch, self.misses, self._histories)
            )
            # Loops are skipped only where a block has a single stream.
            shortcuts = Shortcuts(bool(misses), len(sketch.streams) == len(sketch.blocks), "none")
            program = self._program(sketch)
            launch = Launch(program, self._costs, traffic, None, shortcuts, self._count)
            self._times_us[sketch, misses] = summarise(launch, launch.run()).duration_us
            self._instructions += launch.row_count
        return self._times_us[sketch, misses]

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
            operand = origin // OPERAND_SPACING_BYTES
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
                Tensor.at(operand * OPERAND_SPACING_BYTES, UINT8, (sketch.operand_bytes[operand],))
                for operand, is_write in moved_bytes(*sketch.blocks)
                if is_write == wanted
            ]
            for wanted in (False, True)
        )
        traced, unit = Traced(inputs, outputs, 0, True, True), cast(Unit, self.run.unit)
        outline = cast(Outline, self.run.outline)
        parts = self.run.name, unit, groups, inputs, outputs
        return Program(
            *parts, kernel=outline.kernel, kernel_class=outline.kernel_class, traced=traced
        )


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
        self._holding: dict[Hashable, Pipe] = {}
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
                    # Transfers of one pipe need not wait for one another to land.
                    is_own = item.op.transfer and self._holding.get(lock) == pipe
                    self._holding[lock] = pipe
                    if self._turns[lock] and not is_own:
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
        origin = Tensor.at(transfer.operand * OPERAND_SPACING_BYTES, UINT8, ())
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
