"""A block's cores, and the issue of a stream's instructions to their pipes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from npusim.engine.hazards import History, IssueOrder
from npusim.engine.memory import BlockMemory
from npusim.engine.pipe import Flag, PipeRunner
from npusim.engine.skipping import LoopState
from npusim.engine.unwritten import UnwrittenBytes
from npusim.program import Instruction, Loop, SetFlag, Stream, WaitFlag
from npusim.program.pipes import CUBE_CORE, Pipe

if TYPE_CHECKING:
    from npusim.engine.launch import Launch


_CORES = CUBE_CORE + 1


class Block:
    """One block of a launch, the first of the alike `members` that it stands for."""

    def __init__(self, launch: "Launch", members: Sequence[int], is_checked: bool) -> None:
        self.launch, self.members, self.is_checked = launch, members, is_checked
        self.index, self.weight = members[0], len(members)
        self.memory: BlockMemory | None = None
        self.runners: dict[Pipe, PipeRunner] = {}
        self.issuers: list[Issuer] = []
        self.flags: defaultdict[Hashable, Flag] = defaultdict(Flag)
        self.history = History()
        # Library kernels are tested against their references, so only users' kernels pay for this.
        self.unwritten = (
            None
            if launch.keyed or not is_checked
            else UnwrittenBytes(launch.costs.product, launch.checker.report_unwritten)
        )
        # Which physical core runs it; less than `index` once blocks outnumber cores.
        self.physical_core = self.index
        self.finished = False
        self.start_us = self.end_us = 0.0
        # The loops under way, outermost first, and the time that skips have stood for.
        self.loops: list[LoopState] = []
        self.skipped_us = 0.0

    def runner(self, pipe: Pipe) -> PipeRunner:
        runner = self.runners.get(pipe)
        if runner is None:
            runner = self.runners[pipe] = PipeRunner(self, pipe, self.launch.new_track(self, pipe))
        return runner

    def finish_if_drained(self) -> None:
        if self.finished or not all(issuer.exhausted for issuer in self.issuers):
            return
        for runner in self.runners.values():
            if runner.queue:
                runner.on_progress = self.finish_if_drained
                return
        self.finished, self.unwritten = True, None
        times_us = (runner.landed_us for runner in self.runners.values())
        self.end_us = max([self.launch.clock.now_us, *times_us])
        self.launch.block_finished(self)


class Issuer:
    """Feeds one stream to the pipes. It stops at a full queue, and at each scalar instruction.

    Issuing takes the scalar unit's time, and no instruction starts before it has been issued.
    """

    def __init__(self, block: Block, stream: Stream) -> None:
        self.block = block
        self.exhausted = False
        self.queue_depth = block.launch.costs.product.scalar.queue_depth
        # The instruction that found its queue full.
        self.held: Instruction | None = None
        self._scalar: PipeRunner | None = None
        self._instructions = self._unroll(stream)
        self._issue_us = block.launch.pricer.issue_us
        # For each core's scalar unit: when it is free, and its work since it last issued any.
        self._free_us, self._owed_us = [0.0] * _CORES, [0.0] * _CORES
        self._loops_us = 0.0
        self._order, self._count = IssueOrder(block.index), 0

    def advance(self) -> None:
        if self._scalar is not None:
            if self._scalar.queue:
                self._scalar.on_progress = self.advance
                return
            self._scalar = None
        block, instructions, now_us = self.block, self._instructions, self.block.launch.clock.now_us
        instruction, self.held = self.held or next(instructions, None), None
        while instruction is not None:
            runner = block.runners.get(instruction.pipe) or block.runner(instruction.pipe)
            if len(runner.queue) >= self.queue_depth:
                self.held, runner.on_progress = instruction, self.advance
                return
            kind, core = type(instruction), runner.pipe.core
            owed_us = self._owed_us[core] + self._issue_us[kind]
            if kind is SetFlag or kind is WaitFlag:
                self._owed_us[core] = owed_us
            else:
                owed_us += self._loops_us
                self._owed_us[core] = self._loops_us = 0.0
                self._free_us[core] = free_us = max(self._free_us[core], now_us) + owed_us
                self._count += 1
                runner.issued.append((free_us, owed_us, self._order, self._count))
                if instruction.source and block.is_checked:
                    self._order.positions[instruction.source].append(self._count)
            runner.push(instruction)
            if runner.is_scalar:
                self._scalar, runner.on_progress = runner, self.advance
                return
            instruction = next(instructions, None)
        self.exhausted = True
        block.finish_if_drained()

    def _unroll(self, stream: Stream) -> Iterator[Instruction]:
        skipper = self.block.launch.skipper
        for item in stream:
            if type(item) is not Loop:
                yield item  # type: ignore[misc]
            elif skipper is None or item.count < skipper.MIN_ITERATIONS:
                for index in range(item.count):
                    self._loops_us += self._issue_us[Loop]
                    yield from self._unroll(item.body(index))
            else:
                state = skipper.enter(self.block, item.count)
                while (iteration := skipper.next_iteration(self.block, state)) is not None:
                    self._loops_us += self._issue_us[Loop]
                    yield from self._unroll(item.body(iteration))
