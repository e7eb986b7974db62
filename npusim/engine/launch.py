"""One launch of a kernel: its blocks, and all that they share."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from npusim.base import limits
from npusim.base.dtypes import Array
from npusim.base.errors import DeadlockError
from npusim.base.runaway import check_length
from npusim.engine.block import Block, Issuer
from npusim.engine.clock import Clock, SharedLink
from npusim.engine.costs import Costs
from npusim.engine.hazards import HazardChecker
from npusim.engine.memory import BlockMemory
from npusim.engine.outlining import Outliner
from npusim.engine.pipe import Flag
from npusim.engine.pricing import Pricer
from npusim.engine.skipping import Skipper
from npusim.engine.traffic import Traffic
from npusim.program import Program, WaitFlag
from npusim.program.pipes import CUBE_CORE, Pipe
from npusim.trace.records import INSTRUCTION_FIELDS

# After the trace's fields: the time of the instruction alone on its pipe, on HBM and on L2; its
# arithmetic operations; and how long it kept its pipe, and its core's scalar unit, busy.
_EXTRA_FIELDS = ("own_us", "hbm_us", "l2_us", "operations", "busy_us", "scalar_us")
_ROW = np.dtype([*INSTRUCTION_FIELDS, *((name, "f8") for name in _EXTRA_FIELDS)])
_ROWS_PER_CHUNK = 4096
_LISTED_WAITS = 12
PROLOGUE = "prologue", ""


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Speed trick: a launch holds many small objects, which the collector would scan often."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 200_000))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Shortcuts(NamedTuple):
    # The first block of each group stands for the group; steady loops are skipped.
    fold: bool = False
    skip: bool = False
    # The blocks in which hazards are looked for: "all", the "first" of each group, or "none".
    checked: str = "all"


class Launch:
    def __init__(
        self,
        program: Program,
        costs: Costs,
        traffic: Traffic,
        memory_of: Callable[[int], BlockMemory] | None,
        shortcuts: Shortcuts,
        on_progress: Callable[[int], None] | None,
    ) -> None:
        self.program, self.costs = program, costs
        self.keyed, self.on_aicpu = program.key is not None, program.unit == "aicpu"
        self.pricer = Pricer(program, costs, traffic)
        mixed = CUBE_CORE, *range(costs.product.sub_cores)
        self.cores = {"mixed": mixed, "cube": (CUBE_CORE,)}.get(program.unit, (0,))
        self.clock = Clock()
        self.hbm, self.l2 = SharedLink(self.clock), SharedLink(self.clock)
        self.flags: defaultdict[Hashable, Flag] = defaultdict(Flag)
        # A track is one pipe of one block: its (core, pipe) names, its block and its pipe.
        self.tracks: list[tuple[str, str]] = []
        self.track_blocks: list[int] = []
        self.track_pipes: list[Pipe] = []
        self.labels: dict[tuple[str, str], int] = {}
        self.checker = HazardChecker(costs.product, program, self.tracks)
        self.outliner = Outliner(program, costs.product.transfers.line_bytes)
        self.row_count = 0
        self._rows: list[tuple[float, ...]] = []
        self._chunks: list[Array] = []
        self._memory_of, self._on_progress = memory_of, on_progress

        self.physical_blocks = costs.product.blocks(program.unit)
        self.cores_used = min(program.block_dim, self.physical_blocks)
        fold = shortcuts.fold and self.cores_used == program.block_dim
        self.skipper = Skipper(self) if fold and shortcuts.skip else None
        self.blocks: dict[int, Block] = {}
        for group in program.groups:
            for index in group.blocks[:1] if fold else group.blocks:
                if index not in self.blocks:
                    kinds = ("all", "first") if index == group.blocks[0] else ("all",)
                    members = group.blocks if fold else (index,)
                    self.blocks[index] = Block(self, members, shortcuts.checked in kinds)
                block = self.blocks[index]
                block.issuers.append(Issuer(block, self.outliner.tap(group, index)))
        self.running: list[Block] = []
        self._queued = deque(block for _, block in sorted(self.blocks.items()))

    def run(self) -> Array:
        """Run to the end, and give a row for each instruction that did work."""
        for _ in range(min(self.cores_used, len(self._queued))):
            self._start(self._queued.popleft(), 0.0, self.pricer.fetch_us)
        with np.errstate(all="ignore"), _rare_collections():
            self.clock.run()
            while self.running:
                self._deepen_queues()
                self.clock.run()
        rows = np.concatenate([*self._chunks, np.array(self._rows, _ROW)])
        blocks = np.array(self.track_blocks, int)[rows["track"]]
        for block, first, end, factor in self.skipper.skips if self.skipper else ():
            rows["weight"][first:end][blocks[first:end] == block] *= factor
        return rows

    def _start(self, block: Block, time_us: float, fetch_us: float = 0.0) -> None:
        """Only the first block on a core waits for the kernel's code."""
        block.memory = self._memory_of(block.physical_core) if self._memory_of else None
        block.start_us = time_us
        self.running.append(block)
        prologue_us = self.pricer.prologue_us
        for core in self.cores if prologue_us else ():
            label = self.labels.setdefault(PROLOGUE, len(self.labels))
            runner = block.runner(Pipe("S", core))
            runner.record_prologue(label, time_us + fetch_us, prologue_us, fetch_us)
        for issuer in block.issuers:
            self.clock.at(time_us + fetch_us + prologue_us, issuer.advance)

    def block_finished(self, block: Block) -> None:
        self.running.remove(block)
        if self.skipper:
            self.skipper.forget()
        if self._queued:
            successor = self._queued.popleft()
            successor.physical_core = block.physical_core
            self._start(successor, block.end_us)

    def new_track(self, block: Block, pipe: Pipe) -> int:
        self.tracks.append(self.track_name(block.physical_core, pipe))
        self.track_blocks.append(block.index)
        self.track_pipes.append(pipe)
        return len(self.tracks) - 1

    def track_name(self, physical_core: int, pipe: Pipe) -> tuple[str, str]:
        if self.on_aicpu or pipe.core == CUBE_CORE:
            return f"{'aicpu' if self.on_aicpu else 'cube'}{physical_core}", pipe.name
        sub_cores = self.costs.product.sub_cores if self.program.unit == "mixed" else 1
        return f"vector{physical_core * sub_cores + pipe.core}", pipe.name

    def record(self, row: tuple[float, ...]) -> int:
        self._rows.append(row)
        self.row_count += 1
        if len(self._rows) == _ROWS_PER_CHUNK:
            self._chunks.append(np.array(self._rows, _ROW))
            self._rows.clear()
            if self._on_progress:
                self._on_progress(self.row_count)
            if not self.keyed or self.row_count > limits.MAX_INSTRUCTIONS:
                check_length(self.program.name, self.row_count, "instructions", self._busy_lines)
        return self.row_count - 1

    def _busy_lines(self) -> str:
        """The source lines that most of the latest instructions came from."""
        sources, counts = list(self.labels), np.bincount(self._chunks[-1]["label"])
        lines = (sources[label][1] for label in np.argsort(-counts, kind="stable") if counts[label])
        return ", ".join(list(dict.fromkeys(filter(None, lines)))[:3])

    def _deepen_queues(self) -> None:
        """Nothing can move. The depth of the queues is a guess, so it must not be the cause."""
        held = [issuer for block in self.running for issuer in block.issuers if issuer.held]
        if not held or held[0].queue_depth > 1 << 16:
            raise DeadlockError(self._describe_deadlock())
        for issuer in held:
            assert issuer.held is not None
            issuer.queue_depth *= 2
            issuer.block.runner(issuer.held.pipe).on_progress = None
            self.clock.ready.append(issuer.advance)

    def _describe_deadlock(self) -> str:
        waits = [
            f"  {' '.join(self.tracks[runner.track])} waits for flag {wait.flag}"
            + (f" at {wait.source}" if wait.source else "")
            for block in self.running
            for runner in block.runners.values()
            if runner.queue and isinstance(wait := runner.queue[0], WaitFlag)
        ]
        if len(waits) > _LISTED_WAITS:
            waits[_LISTED_WAITS:] = [f"  and {len(waits) - _LISTED_WAITS} more"]
        fix = "Give each wait a set that does not itself come after that wait."
        return "\n".join([f"{self.program.name}: deadlock. No pipe can go on:", *waits, fix])
