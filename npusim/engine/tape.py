"""Replaying a schedule on data: a program's instructions, in the order in which they once ended.

Without a hazard, every order that the syncs allow gives the same bytes, so one serves for all runs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from npusim.base import limits
from npusim.base.runaway import check_length
from npusim.base.tensor import Space, Tensor
from npusim.engine.memory import BlockMemory
from npusim.engine.sharing import Sweep, sharing
from npusim.program import Copy, Deferred, Loop, Program, SetFlag, Stream, WaitFlag, Work
from npusim.program.instructions import Resolve
from npusim.program.pipes import Pipe

# Turns of a schedule: a block, the core that it ran on, and the pipe of each of its instructions.
Order = Sequence[tuple[int, int, Sequence[Pipe]]]
_Step = Callable[[], object]


class Tape:
    def __init__(self, program: Program) -> None:
        self._name, self.length = program.name, 0
        self._outputs = {tensor.origin for tensor in program.outputs}
        self._queues: dict[int, dict[Pipe, list[Work | Deferred]]] = {}
        self._shares_flags = False
        for group in program.groups:
            for block in group.blocks:
                stream = (group.works or group.stream)(block)
                self._read(stream, self._queues.setdefault(block, defaultdict(list)))
        self._steps: list[_Step] = []
        self._order: Order | None = None

    def _read(self, stream: Stream, queues: dict[Pipe, list[Work | Deferred]]) -> None:
        for item in stream:
            if type(item) is SetFlag or type(item) is WaitFlag:
                self._shares_flags |= item.shared
            elif type(item) is Loop:
                for index in range(item.count):
                    self._read(item.body(index), queues)
            else:
                queues[item.pipe].append(item)  # type: ignore[union-attr, arg-type]
                self.length += 1
                if self.length > limits.MAX_INSTRUCTIONS:
                    check_length(self._name, self.length, "instructions")

    def _works(self) -> Iterator[tuple[int, Work | Deferred]]:
        for block, queues in self._queues.items():
            yield from ((block, work) for queue in queues.values() for work in queue)

    @cached_property
    def _has_atomics(self) -> bool:
        return any(type(work) is Copy and work.atomic for _, work in self._works())

    def blocks_are_apart(self) -> bool:
        """Whether no block waits for another, or touches what another writes."""
        places: dict[tuple[Tensor, bool], list[tuple[int, int]]] = defaultdict(list)
        for block, work in self._works():
            assert not isinstance(work, Deferred), "only a user's kernel has such work"
            for views, is_write in ((work.reads, False), (work.writes, True)):
                for view in views:
                    if view.origin in self._outputs and view.space is Space.GM and view.elements:
                        places[view._replace(address=0), is_write].append((view.address, block))
        sweeps = [Sweep(*kind, *np.array(found).T) for kind, found in places.items()]
        return not self._shares_flags and sharing(sweeps) != "between"

    def play(self, order: Order, memory_of: Callable[[int], BlockMemory]) -> None:
        # Sums of floats depend on the order of their terms, which no sync fixes for atomic stores.
        if self._order is None or (self._order is not order and self._has_atomics):
            self._order, self._steps = order, list(self._arranged(order, memory_of))
        with np.errstate(all="ignore"):
            for step in self._steps:
                step()

    def _arranged(self, order: Order, memory_of: Callable[[int], BlockMemory]) -> Iterator[_Step]:
        queues = {b: {p: iter(q) for p, q in own.items()} for b, own in self._queues.items()}
        for block, core, pipes in order:
            resolve, own = memory_of(core).array, queues[block]
            yield from [_bound(next(own[pipe]), resolve) for pipe in pipes]
        left = (next(queue, None) for own in queues.values() for queue in own.values())
        assert not any(left), "the blocks of a group are not alike"


def _bound(work: Work | Deferred, resolve: Resolve) -> _Step:
    """The arrays of a core's own buffers are looked up once. Those in GM move between launches."""
    if isinstance(work, Deferred):
        return partial(work.run, resolve)
    views, apply = (*work.writes, *work.reads), work.apply
    if Space.GM not in [view.space for view in views]:
        return partial(apply, *map(resolve, views))
    return lambda: apply(*map(resolve, views))


def turns_of(rows: Iterable[tuple[int, int, Pipe]]) -> Order:
    """An order from the block, the core and the pipe of each instruction."""
    turns = groupby(rows, itemgetter(0, 1))
    return [(block, core, [row[2] for row in own]) for (block, core), own in turns]
