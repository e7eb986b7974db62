"""The engine: runs kernels on a product, one after another."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from math import gcd
from typing import NamedTuple
from weakref import WeakKeyDictionary

from threadpoolctl import ThreadpoolController

from npusim.base.errors import BufferOverflowError, DeadlockError
from npusim.engine.costs import Costs
from npusim.engine.demand import Demand, measure_demand, operand_indices
from npusim.engine.hazards import operands_overlap
from npusim.engine.l2 import L2Cache
from npusim.engine.launch import Launch, Shortcuts
from npusim.engine.link import cross_link
from npusim.engine.memory import BlockMemory, DeviceMemory, Operands
from npusim.engine.relaunch import Relaunches
from npusim.engine.summary import summarise
from npusim.engine.tape import Order, Tape
from npusim.engine.traffic import Footprint, LiveTraffic, SettledTraffic, Traffic
from npusim.engine.unfolding import order_of, unfolded
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import KernelRun

_thread_pools = cache(ThreadpoolController)
# Instructions in the tapes that are kept for later launches, at about 600 bytes each, and what a
# tape's program counts for.
_MOST_TAPED, _LEAST_TAPED = 1 << 19, 100
_SURELY_HELD_BYTES = 1 << 28


class _Schedule(NamedTuple):
    run: KernelRun
    # None where it cannot be replayed, or need not be.
    order: Order | None = None


@dataclass
class _Known:
    """What equal programs share: their traffic, and their schedule from each state of L2."""

    demand: Demand
    schedules: dict[Hashable, _Schedule] = field(default_factory=dict)
    blocks_are_apart: bool | None = None
    is_checked: bool = False


class Engine:
    """`shortcuts` folds alike blocks, skips steady loops, and reuses and replays schedules."""

    def __init__(self, product: Product, shortcuts: bool = True, settle_l2: bool = True) -> None:
        self.product = product
        self.memory = DeviceMemory(product)
        self.l2 = L2Cache(product.usable_l2_bytes)
        # Called now and then with the count of instructions that the current kernel has run.
        self.on_progress: Callable[[int], None] | None = None
        self.shortcuts, self._settle_l2 = shortcuts and settle_l2, settle_l2
        self._costs = Costs(product)
        self._operands = operands = Operands(self.memory)
        self._block_memory = cache(lambda physical_core: BlockMemory(product, operands))
        self._known: dict[Hashable, _Known] = {}
        self._launched: WeakKeyDictionary[Program, tuple[_Known, Footprint]] = WeakKeyDictionary()
        self._tapes: dict[Program, Tape] = {}
        self._taped = 0
        self._relaunches = Relaunches(operands)

    def run(
        self, program: Program, with_data: bool = True, moves: Mapping[int, int] = {}
    ) -> KernelRun:
        """`moves` says how far each operand, by origin, lies from where the program has it."""
        if program.unit == "link":
            return cross_link(self.product, self.l2, program, moves)
        if not with_data:
            return self._run(program, False, moves)
        with self._operands.moved(moves), self._one_blas_thread(program):
            # An operand that the host cannot hold is refused before its program is read.
            for operand in (*program.inputs, *program.outputs):
                if operand.size_bytes > _SURELY_HELD_BYTES:
                    self._operands.array(operand)
            return self._run(program, True, moves)

    def _run(self, program: Program, with_data: bool, moves: Mapping[int, int]) -> KernelRun:
        if not (self._settle_l2 and (program.key is not None or program.traced)):
            self._check_buffers(program)
            return self._step_through(program, LiveTraffic(self.l2, moves), with_data)
        known, footprint = self._launched.get(program) or self._learn(program)
        before = self.l2.copy() if known.demand.needs_timing or program.traced else None
        settled = SettledTraffic(self.l2, footprint, moves)
        launch = partial(self._launch, program, with_data, moves, known, before, settled)
        if program.traced and with_data:
            return self._relaunches.run(program.traced, settled.outcome, launch)
        return launch()

    def _launch(
        self,
        program: Program,
        with_data: bool,
        moves: Mapping[int, int],
        known: _Known,
        before: L2Cache | None,
        settled: SettledTraffic,
    ) -> KernelRun:
        traffic: Traffic = settled
        if before and settled.needs_timing:
            traffic = LiveTraffic(before.copy(), moves)
        key, schedule = (settled.outcome, with_data), None
        if self.shortcuts and (schedule := known.schedules.get(key)) is None:
            schedule = known.schedules[key] = self._schedule(program, known, traffic, with_data)
            if program.traced and isinstance(traffic, LiveTraffic):
                self.l2 = traffic.cache
        if schedule and schedule.order is not None:
            self._tape(program).play(schedule.order, self._block_memory)
        elif not schedule or with_data or (schedule.run.hazards and program.traced):
            if before:
                self.l2 = before if program.traced else self.l2
                traffic = LiveTraffic(before, moves)
            return self._step_through(program, traffic, with_data)
        return schedule.run

    def _learn(self, program: Program) -> tuple[_Known, Footprint]:
        key = self._identify(program) if program.key is not None else None
        known = self._known.get(key)
        if known is None:
            self._check_buffers(program)
            known = _Known(measure_demand(program, self.l2.capacity_bytes))
            if program.traced:
                known.blocks_are_apart = program.traced.blocks_are_apart
            else:
                self._known[key] = known
        footprint = Footprint(program, known.demand, self.l2.capacity_bytes)
        return self._launched.setdefault(program, (known, footprint))

    def _step_through(self, program: Program, traffic: Traffic, with_data: bool) -> KernelRun:
        """The reference: every instruction of every block is timed, checked and carried out."""
        memory_of = self._block_memory if with_data else None
        launch = Launch(program, self._costs, traffic, memory_of, Shortcuts(), self.on_progress)
        return summarise(launch, launch.run())

    def _schedule(
        self, program: Program, known: _Known, traffic: Traffic, with_data: bool
    ) -> _Schedule:
        """Time a program without its data. For a run with data, also give the order to replay."""
        if with_data and known.blocks_are_apart is None:
            is_plain = not operands_overlap(program)
            known.blocks_are_apart = is_plain and self._tape(program).blocks_are_apart()
        are_apart = known.blocks_are_apart is not False
        fold = isinstance(traffic, SettledTraffic) and (are_apart or program.key is not None)
        skip = fold and not with_data and (not program.traced or program.traced.can_skip)
        fold = fold and (are_apart or not with_data)
        # The library's kernels are tested free of hazards, which only overlapping operands undo.
        is_trusted = skip and program.kernel and not operands_overlap(program)
        checked = "none" if is_trusted or known.is_checked else "first" if are_apart else "all"
        shortcuts = Shortcuts(fold, skip, checked)
        launch = Launch(program, self._costs, traffic, None, shortcuts, self.on_progress)
        try:
            rows = launch.run()
        except DeadlockError:
            # The reference names every core that waits.
            return _Schedule(self._step_through(program, traffic, with_data=False))
        run = summarise(launch, rows)
        if run.hazards or not with_data:
            known.is_checked |= bool(program.traced) and not run.hazards
            return _Schedule(run)
        known.is_checked = True
        return _Schedule(unfolded(launch, run), order_of(launch, rows, are_apart))

    def _tape(self, program: Program) -> Tape:
        """The tapes that were used longest ago make room."""
        tape = self._tapes.pop(program, None)
        if tape is None:
            tape = Tape(program)
            while self._taped > _MOST_TAPED:
                self._taped -= self._tapes.pop(next(iter(self._tapes))).length + _LEAST_TAPED
            self._taped += tape.length + _LEAST_TAPED
        self._tapes[program] = tape
        return tape

    def _one_blas_thread(self, program: Program) -> AbstractContextManager[object]:
        """Tiles are too small for BLAS threads, which on a busy machine stall for milliseconds."""
        multiplies = program.unit in ("cube", "mixed")
        return _thread_pools().limit(limits=1, user_api="blas") if multiplies else nullcontext()

    def _identify(self, program: Program) -> Hashable:
        """All that decides a keyed kernel's timing, apart from L2."""
        indices, line_bytes = operand_indices(program), self.product.transfers.line_bytes
        layouts = tuple(
            (t.dtype, t.shape, t.strides, gcd(t.origin, line_bytes), indices[t.origin])
            for t in (*program.inputs, *program.outputs)
        )
        return (
            program.name,
            program.unit,
            program.key,
            tuple(program.buffers),
            layouts,
            operands_overlap(program),
        )

    def _check_buffers(self, program: Program) -> None:
        for space, size_bytes in program.buffer_bytes.items():
            if size_bytes > (capacity_bytes := self.product.capacity_bytes(space)):
                listed = "".join(
                    f"\n  {b.name}: {b.copies} x {b.size_bytes} B = {b.copies * b.size_bytes} B"
                    for b in program.buffers
                    if b.space is space
                )
                raise BufferOverflowError(
                    f"{program.name} overflows {space.upper()}: it needs {size_bytes} B, and "
                    f"{self.product.name} has {capacity_bytes} B:{listed}\n"
                    "Use smaller tiles or fewer copies."
                )
