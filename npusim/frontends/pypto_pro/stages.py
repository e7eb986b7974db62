"""`pipeline=`: running later stages some iterations behind, with events between the cores.

Stages alternate between the cube core and the vector cores. A tile group with `fwd_ids` or
`bwd_ids` is written by one kind and read by the other, one tile for each iteration.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from npusim.base.tensor import Space, overlaps
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import NAMES
from npusim.frontends.pypto_pro.parser_errors import UnsupportedError, require
from npusim.frontends.pypto_pro.tiles import Tile, TileGroup
from npusim.program import SetFlag, WaitFlag
from npusim.program.pipes import Pipe

_Function = Callable[..., Any]


@dataclass(frozen=True)
class PipelineConfig:
    preload: int = 2
    sync_only: bool = False


def delays(config: PipelineConfig, stages: Sequence[tuple[_Function, str]]) -> dict[Any, int]:
    """By how many iterations each stage lags."""
    require(isinstance(config, PipelineConfig), "pipeline must be a pl.pipeline.PipelineConfig")
    require(config.preload >= 0, f"preload must be 0 or more, not {config.preload}")
    require(stages, "pipeline= needs a loop that calls functions marked @pl.pipeline.stage")
    sections = [section for _, section in stages]
    require(
        all(sections) and all(a != b for a, b in pairwise(sections)),
        "the stages of a pipeline must alternate between pl.section_cube() and pl.section_vector()",
    )
    found = {
        function: 0 if config.sync_only else at % 2 + at // 2 * config.preload
        for at, (function, _) in enumerate(stages)
    }
    if len(found) < len(stages):
        raise UnsupportedError("npusim does not support a stage that is called in two places")
    return found


@dataclass(eq=False)
class _Handover:
    """One core's side of a group. It waits for `awaited` before a stage, and sets `given` after."""

    group: TileGroup
    awaited: Sequence[int]
    given: Sequence[int]
    # The iterations that need no wait, as the writer finds every tile free at first.
    free: int
    done: int = 0
    takers: list[_Function] = field(default_factory=list)
    # The pipes that have touched it in the running stage, the latest last.
    pipes: list[Pipe] = field(default_factory=list)
    # The last waits go on the pipe of the others, as another pipe could take their events first.
    waiter: Pipe | None = None

    def wait(self, iteration: int) -> None:
        if self.awaited and self.waiter and iteration >= 0:
            _signal("wait", self.waiter, self.awaited[iteration % len(self.awaited)])


def _signal(action: str, pipe: Pipe, event_id: int) -> None:
    NAMES[f"system.{action}_cross_core"](pipe=NAMES["PipeType"][pipe.name], event_id=event_id)


def _order(first: Pipe, second: Pipe) -> None:
    core = current_core()
    flag = f"'stage from {first.name} to {second.name} on {core.label}'"
    core.emit(SetFlag(first, flag), WaitFlag(second, flag))


class Pipeline:
    """The stages of one core. It lies in `Core.state`, so a trace sees it change."""

    def __init__(self, delays: dict[Any, int]) -> None:
        self._delays = delays
        self._handovers: list[_Handover] = []
        # By stage: each call that has yet to run, with the iteration in which it is due.
        self._queues: dict[_Function, deque[tuple[int, _Function, tuple[Any, ...]]]] = {}
        self._counts: dict[_Function, int] = {}

    def share(self, group: TileGroup, forward: Sequence[int], backward: Sequence[int]) -> None:
        """The cube core writes into UB, and a vector core into L1."""
        space = group.tiles[0].space
        require(space in (Space.UB, Space.L1), "only Vec and Mat tiles pass between the cores")
        for other in self._handovers:
            views = [[t.view(t.shape) for t in each.tiles] for each in (group, other.group)]
            if any(a.space is b.space and overlaps(a, b) for a in views[0] for b in views[1]):
                raise UnsupportedError("npusim does not support pipelined groups that share bytes")
        if current_core().is_cube == (space is Space.UB):
            self._handovers.append(_Handover(group, backward, forward, len(group.tiles)))
        else:
            self._handovers.append(_Handover(group, forward, backward, 0))

    def call(self, stage: _Function, body: _Function, args: tuple[Any, ...]) -> None:
        for handover in self._handovers:
            if stage not in handover.takers and any(each is handover.group for each in args):
                handover.takers.append(stage)
        count, delay = self._counts.get(stage, 0), self._delays[stage]
        queue = self._queues.setdefault(stage, deque())
        # A struct may change before the stage reads it.
        held = tuple(deepcopy(x) if isinstance(x, NAMES["__struct__"]) else x for x in args)
        queue.append((count + delay, body, held))
        if delay:
            self._counts[stage] = count + 1
        if len(queue) > delay:
            self._run(stage, *queue.popleft()[1:])

    def drain(self) -> None:
        """After the outermost loop: run the calls that lag, and take back the writer's tiles."""
        left = [(stage, *call) for stage, queue in self._queues.items() for call in queue]
        self._queues.clear()
        for stage, _, body, args in sorted(left, key=lambda call: call[1]):
            self._run(stage, body, args)
        for handover in self._handovers:
            for iteration in range(handover.done - handover.free, handover.done):
                handover.wait(iteration)

    def _run(self, stage: _Function, body: _Function, args: tuple[Any, ...]) -> None:
        core = current_core()
        core.before_issue = self._touch
        body(*args)
        core.before_issue = None
        for handover in self._handovers:
            if not handover.pipes and handover.takers == [stage]:
                # A branch skipped the group this time, and the other core still counts on it.
                self._touch(core.pipe("FIX" if core.is_cube else "V"), handover.group.tiles[:1])
            if handover.pipes:
                *others, last = handover.pipes
                for pipe in others:
                    _order(pipe, last)
                if handover.given:
                    _signal("set", last, handover.given[handover.done % len(handover.given)])
                handover.done, handover.pipes = handover.done + 1, []

    def _touch(self, pipe: Pipe, tiles: Iterable[Tile]) -> None:
        origins = {tile.origin for tile in tiles}
        for handover in self._handovers:
            if pipe in handover.pipes or not any(t.origin in origins for t in handover.group.tiles):
                continue
            if handover.pipes:
                _order(handover.pipes[0], pipe)
            else:
                handover.waiter = pipe
                handover.wait(handover.done - handover.free)
            handover.pipes.append(pipe)
