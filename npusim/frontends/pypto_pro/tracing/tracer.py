"""Tracing a launch: a pass over the body for each group of blocks that do alike."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from math import gcd, prod
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from npusim.base import limits
from npusim.base.errors import NpusimError
from npusim.base.tensor import Space
from npusim.frontends.pypto_pro.compiling import WATCHER
from npusim.frontends.pypto_pro.cores import Core, KernelLaunch, Untraceable, run_body
from npusim.frontends.pypto_pro.mutexes import MutexUse
from npusim.frontends.pypto_pro.tracing import rounds
from npusim.frontends.pypto_pro.tracing.indices import Axis, Index, combine
from npusim.frontends.pypto_pro.tracing.template import Moving, Repeat, Template, examine
from npusim.program import BlockGroup, Copy, SetFlag, WaitFlag
from npusim.program.programs import Traced

# What is traced stays in memory, and an index has a value for each block and round.
_MOST_ITEMS = 1 << 19
_MOST_VALUES = 1 << 20
# A launch with fewer instructions is quick on any path.
_WORTH_A_NOTE = 2000


class Tracing(NamedTuple):
    """`traced` is None if the body must run for every block. `notes` name the line to blame."""

    groups: list[BlockGroup]
    traced: Traced | None
    notes: list[str]


class _Tally:
    """What the passes of one launch add up."""

    def __init__(self) -> None:
        self.items = self.works = 0
        self.shares_flags = False
        self.narrowed_at: Counter[str] = Counter()
        self.periods: dict[Hashable, int] = {}


class _TracingCore(Core):
    is_traced = True

    def __init__(
        self,
        launch: KernelLaunch,
        blocks: Axis,
        sub_core: int,
        body: Callable[[], object],
        tally: _Tally,
    ) -> None:
        super().__init__(launch, blocks.index(), sub_core, body)
        self.periods, self._tally = tally.periods, tally
        self.open = [Repeat(blocks, [])]
        # Sets less waits of the core's own flags, and locks less unlocks.
        self._balance: Counter[Hashable] = Counter()

    def run(self) -> None:
        WATCHER.set(self)
        run_body(self._body)

    def must_run(self, cause: str) -> NoReturn:
        raise Untraceable(f"{self.source()} {cause}")

    def report(self, *_: Any) -> None:
        self.must_run("has a fault")

    def emit(self, *instructions: Any) -> None:
        source, tally = self.source(), self._tally
        for item in instructions:
            item.source, kind = source, type(item)
            if kind is MutexUse:
                self._balance[item.mutex_id] += 1 if item.locks else -1
            elif kind is SetFlag or kind is WaitFlag:
                tally.shares_flags |= item.shared
                # Other cores balance the flags between them, and their loops are never skipped.
                if len(self.launch.sub_cores) == 1:
                    self._balance[item.flag] += 1 if kind is SetFlag else -1
            else:
                tally.works += 1
                item = self._placed(item) if kind is Copy else item
            self.open[-1].body.append(item)
        tally.items += len(instructions)
        if tally.items > _MOST_ITEMS:
            raise Untraceable(f"{_blamed(tally) or source} keeps its iterations from being alike")

    def _placed(self, work: Copy) -> Copy | Moving:
        view = work.dst if work.dst.space is Space.GM else work.src
        address: Any = view.address + 0
        if type(address) is Index:
            # Alike transfers cost alike, so they must lie alike on the lines of memory.
            int(combine(np.gcd, address, gcd(view.pitch_bytes, self.product.transfers.line_bytes)))
            address = combine(operator.add, address, 0)
        if type(address) is Index:
            return Moving(work.at(0), address)
        return work.at(address) if view.space is Space.GM else work

    def _pause(self) -> None:
        """No engine runs beside a pass."""

    def loop(self, values: Any, carried: FunctionType) -> Any:
        if type(values) is range:
            values = rounds.Span(values.start, len(values), values.step)
        if type(values) is not rounds.Span:
            return values
        if values.length * self._lanes() > limits.MAX_INSTRUCTIONS:
            self.must_run("is a very long loop")
        return rounds.iterate(self, values, carried.__closure__ or (), carried.__code__)

    def _lanes(self) -> int:
        return prod(len(each.axis) for each in self.open)

    def open_loop(self, rounds: int) -> Axis:
        room = max(64, _MOST_VALUES // self._lanes())
        axis = Axis(len(self.open), np.arange(min(rounds, room)), lambda: _narrowed(self._tally))
        self.open.append(Repeat(axis, []))
        return axis

    def close_loop(self) -> None:
        done = self.open.pop()
        done.axis.is_closed = True
        self.open[-1].body.extend([done] if len(done.axis) > 1 else done.body)

    def lasting_state(self) -> object:
        unbalanced = sorted((str(flag), n) for flag, n in self._balance.items() if n)
        return self.state, self.placements, unbalanced


def _narrowed(tally: _Tally) -> None:
    tally.narrowed_at[Core.source()] += 1


def _blamed(tally: _Tally) -> str:
    return max(tally.narrowed_at, key=tally.narrowed_at.__getitem__, default="")


def _passes(launch: KernelLaunch, body: Callable[[], object], tally: _Tally) -> Iterator[Template]:
    left = np.arange(launch.blocks)
    while len(left):
        # The cores of a block narrow one axis, so that whole blocks are alike.
        blocks = Axis(0, left, lambda: _narrowed(tally))
        for sub_core in launch.sub_cores:
            core = _TracingCore(launch, blocks, sub_core, body, tally)
            core.switch()
            yield Template(blocks, core.open[0].body, core.label)
        left = np.setdiff1d(left, blocks.kept, assume_unique=True)


def trace(launch: KernelLaunch, body: Callable[[], object]) -> Tracing:
    tally = _Tally()
    try:
        templates = list(_passes(launch, body, tally))
    except Untraceable as cause:
        return _untraced(str(cause))
    except NpusimError as error:
        # The body now runs for real, and meets a true error in its proper turn.
        return _untraced(f"{str(error).partition(': ')[0]} cannot be traced")
    for template in templates:
        template.count_syncs(launch.pairing)
    launch.pairing.finish()
    traced, notes = examine(templates, tally.shares_flags), []
    if _WORTH_A_NOTE < traced.instructions < 4 * tally.works and (line := _blamed(tally)):
        notes.append(
            f"The simulation is slow because {line} makes blocks or iterations differ in more "
            "than their addresses in GM."
        )
    return Tracing([template.group() for template in templates], traced, notes)


def _untraced(cause: str) -> Tracing:
    note = f"The kernel's Python ran for every block and iteration, which is slow, because {cause}."
    return Tracing([], None, [note])
