"""The engine: runs kernels on a product, one after another."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from functools import cache
from math import gcd
from typing import NamedTuple
from weakref import WeakKeyDictionary

from threadpoolctl import ThreadpoolController

from npusim.base.errors import BufferOverflowError
from npusim.engine.costs import Costs
from npusim.engine.demand import Demand, measure_demand, operand_indices
from npusim.engine.hazards import operands_overlap
from npusim.engine.l2 import L2Cache
from npusim.engine.launch import Launch
from npusim.engine.link import cross_link
from npusim.engine.memory import BlockMemory, DeviceMemory
from npusim.engine.summary import summarise
from npusim.engine.traffic import LiveTraffic, SettledTraffic
from npusim.product import Product
from npusim.program import Program
from npusim.trace.records import KernelRun

_thread_pools = cache(ThreadpoolController)


class _Known(NamedTuple):
    """What equal programs share: their traffic, and their run from each state of L2."""

    demand: Demand
    runs: dict[Hashable, KernelRun]


class Engine:
    """With `shortcuts`, a run without data folds cores, skips iterations and reuses results."""

    def __init__(self, product: Product, shortcuts: bool = True, settle_l2: bool = True) -> None:
        self.product = product
        self.memory = memory = DeviceMemory(product)
        self.l2 = L2Cache(product.usable_l2_bytes)
        # Called now and then with the count of instructions that the current kernel has run.
        self.on_progress: Callable[[int], None] | None = None
        self._shortcuts, self._settle_l2 = shortcuts, settle_l2
        self._costs = Costs(product)
        self._block_memory = cache(lambda physical_core: BlockMemory(product, memory))
        self._known: dict[Hashable, _Known] = {}
        self._launched: WeakKeyDictionary[Program, _Known] = WeakKeyDictionary()

    def run(
        self, program: Program, with_data: bool = True, moves: Mapping[int, int] = {}
    ) -> KernelRun:
        """`moves` says how far each operand, by origin, lies from where the program has it."""
        if program.unit == "link":
            return cross_link(self.product, self.l2, program, moves)
        if program.key is None or not self._settle_l2:
            self._check_buffers(program)
            return self._simulate(program, LiveTraffic(self.l2, moves), with_data)
        known = self._launched.get(program) or self._learn(program)
        before = deepcopy(self.l2) if known.demand.needs_timing else None
        settled = SettledTraffic(self.l2, program, known.demand, moves)
        traffic = settled if before is None else LiveTraffic(before, moves)
        if with_data or not self._shortcuts:
            return self._simulate(program, traffic, with_data)
        if settled.outcome not in known.runs:
            known.runs[settled.outcome] = self._simulate(program, traffic, with_data)
        return known.runs[settled.outcome]

    def _learn(self, program: Program) -> _Known:
        key = self._identify(program)
        if key not in self._known:
            self._check_buffers(program)
            self._known[key] = _Known(measure_demand(program, self.l2.capacity_bytes), {})
        return self._launched.setdefault(program, self._known[key])

    def _simulate(
        self,
        program: Program,
        traffic: SettledTraffic | LiveTraffic,
        with_data: bool,
    ) -> KernelRun:
        memory_of = self._block_memory if with_data else None
        shorten = self._shortcuts and not with_data and isinstance(traffic, SettledTraffic)
        # The library's kernels are tested free of hazards, which only overlapping operands undo.
        checking = not (shorten and program.kernel) or operands_overlap(program)
        launch = Launch(
            program, self._costs, traffic, memory_of, shorten, checking, self.on_progress
        )
        # Tiles are too small for BLAS threads, which on a busy machine stall for milliseconds.
        multiplies = with_data and program.unit in ("cube", "mixed")
        with _thread_pools().limit(limits=1, user_api="blas") if multiplies else nullcontext():
            return summarise(launch, launch.run())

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
