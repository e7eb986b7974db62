"""A core's instructions: the tasks of its instances at their addresses, with the syncs between."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from npusim.base.dtypes import UINT8, Array
from npusim.base.tensor import ALLOCATION_BYTES, Space, Tensor, round_up
from npusim.frontends.triton.lowering import Lowering
from npusim.frontends.triton.placing import Placement
from npusim.frontends.triton.recording import Access
from npusim.frontends.triton.tasks import Home, Schedule, Task, Tile, Turns
from npusim.frontends.triton.vector_steps import scalar_step
from npusim.program import Buffer, Compute, Copy, Loop, Matmul, SetFlag, Stream, WaitFlag, Work
from npusim.program.pipes import CUBE_CORE, CUBE_S, Pipe, S
from npusim.program.programs import Unit
from npusim.trace.outline import PROLOGUE


class _Region(NamedTuple):
    """Bytes that a task touches. `owner` is a vector core, or an operand in GM; or else None."""

    space: Space
    owner: int | None
    start: int
    end: int

    def meets(self, other: "_Region") -> bool:
        return self[:2] == other[:2] and self.start < other.end and other.start < self.end


class Batch(NamedTuple):
    """Instances of one kind that a core runs in a row.

    Each waits for the one before and runs a prologue, counted in values of the scalar unit. With
    None it does neither.
    """

    kind: int
    instances: Array
    prologue_values: float | None


def _no_values(*_: object) -> None:
    return None


class Layout:
    """What the cores of a launch share. The prologue has the `source` of the kernel itself."""

    def __init__(self, lowering: Lowering, placement: Placement, source: str) -> None:
        self.lowering, self.placement, self.source = lowering, placement, source
        self.addresses, tasks = placement.addresses(), lowering.tasks
        ends = [
            at + placement.total_bytes(h) for h, at in self.addresses.items() if h.space is Space.GM
        ]
        self.workspace_bytes = round_up(max(ends, default=0), ALLOCATION_BYTES)
        self.read = {task.loaded.operand for task in tasks if task.loaded}
        self.written = {task.stored.operand for task in tasks if task.stored}
        on_cube = {task.pipe.core == CUBE_CORE for task in tasks}
        self.unit: Unit = "mixed" if len(on_cube) == 2 else "cube" if True in on_cube else "vector"
        # For each region, the pipes that read it and those that write it.
        self._users: defaultdict[_Region, tuple[set[Pipe], set[Pipe]]]
        self._users = defaultdict(lambda: (set(), set()))
        for task in tasks:
            for sub_core in self.sub_cores(task):
                for copy in (0, 1):
                    for writes, region in self.regions(task, sub_core, lambda _, c=copy: c):  # type: ignore[misc]
                        self._users[region][writes].add(self.pipe(task, sub_core))
        self.neighbours = cache(lambda region: [r for r in self._users if r.meets(region)])

    @property
    def buffers(self) -> list[Buffer]:
        values, placement = self.lowering.values, self.placement
        return [
            Buffer(
                values[h.value].name, h.space, UINT8, at, placement.sizes[h], placement.copies[h]
            )
            for h, at in sorted(self.addresses.items())
            if h.space is not Space.GM
        ]

    def sub_cores(self, task: Task) -> range:
        return range(self.lowering.sub_cores if task.is_split else 1)

    def pipe(self, task: Task, sub_core: int) -> Pipe:
        return task.pipe if task.pipe.core == CUBE_CORE else task.pipe.on(sub_core)

    def address(self, home: Home, copy: int) -> int:
        return (
            self.addresses[home] + copy % self.placement.copies[home] * self.placement.sizes[home]
        )

    def regions(
        self, task: Task, sub_core: int, copy_of: Callable[[Home], int]
    ) -> tuple[tuple[bool, _Region], ...]:
        found = []
        for writes, tiles, access in (
            (False, task.reads, task.loaded),
            (True, task.writes, task.stored),
        ):
            for home in (tile.home for tile in tiles):
                owner, start = (
                    sub_core if home.space is Space.UB else None,
                    self.address(home, copy_of(home)),
                )
                found.append(
                    (writes, _Region(home.space, owner, start, start + self.placement.sizes[home]))
                )
            # A compiler cannot tell that a load and a store of one tensor are apart.
            if access and access.operand in self.read and access.operand in self.written:
                found.append((writes, _Region(Space.GM, access.operand, 0, 1)))
        return tuple(found)

    def followers(self, pipe: Pipe, regions: Sequence[tuple[bool, _Region]]) -> list[Pipe]:
        """The pipes that may have to wait for a task."""
        pipes: set[Pipe] = set()
        for writes, region in regions:
            for readers, writers in (self._users[other] for other in self.neighbours(region)):
                pipes |= writers | readers if writes else writers
        return sorted(pipes - {pipe})


class Core:
    """One reading of a block's stream. Syncs follow from what was issued, whatever is skipped."""

    def __init__(
        self,
        layout: Layout,
        operands: Sequence[Tensor],
        workspace: Tensor | None,
        addresses: Callable[[int], Array],
    ) -> None:
        self._addresses = addresses
        self._layout, self._operands, self._workspace = layout, operands, workspace
        self._copies: Counter[Home] = Counter()
        self._serials = count(1)
        # For each region, the latest task of each pipe that read it, and that wrote it.
        self._latest: defaultdict[_Region, tuple[dict[Pipe, int], dict[Pipe, int]]]
        self._latest = defaultdict(lambda: ({}, {}))
        self._awaited: dict[tuple[Pipe, Pipe], int] = {}
        self._busy: dict[Pipe, None] = {}
        self._prepared: dict[
            Hashable, tuple[Work, tuple[tuple[bool, _Region], ...], list[Pipe]]
        ] = {}

    def stream(self, batches: Sequence[Batch]) -> Stream:
        for batch in batches:
            yield Loop(len(batch.instances), partial(self._instance, batch))

    def _instance(self, batch: Batch, index: int) -> Stream:
        if batch.prologue_values is not None:
            pipe = S if self._layout.unit == "vector" else CUBE_S
            for other in self._busy:
                flag = "barrier", other
                yield from (SetFlag(other, flag), WaitFlag(pipe, flag))
            steps = (scalar_step(batch.prologue_values),)
            yield Compute(PROLOGUE, _no_values, (), (), steps, pipe, self._layout.source)
        addresses = self._addresses(int(batch.instances[index]))
        yield from self._run(self._layout.lowering.schedules[batch.kind], addresses, 0)

    def _run(self, schedule: Schedule, addresses: Array, first: int) -> Stream:
        for slot, item in schedule:
            if isinstance(item, Turns):
                yield Loop(item.turns, partial(self._turn, item, addresses, first + slot))
                continue
            task = self._layout.lowering.tasks[item]
            for tile in () if task.continues else task.writes:
                self._copies[tile.home] ^= tile not in task.reads
            address = int(addresses[first + slot]) if task.loaded or task.stored else 0
            for sub_core in self._layout.sub_cores(task):
                yield from self._issue(item, task, sub_core, address)

    def _turn(self, turns: Turns, addresses: Array, first: int, index: int) -> Stream:
        return self._run(turns.schedule, addresses, first + index * turns.accesses)

    def _issue(self, number: int, task: Task, sub_core: int, address: int) -> Stream:
        layout, copies = self._layout, self._copies
        key = number, sub_core, *[copies[tile.home] for tile in (*task.reads, *task.writes)]
        if key not in self._prepared:
            work, regions = (
                self._work(task, sub_core),
                layout.regions(task, sub_core, copies.__getitem__),
            )
            self._prepared[key] = work, regions, layout.followers(work.pipe, regions)
        work, regions, followers = self._prepared[key]
        pipe, serial, needed = work.pipe, next(self._serials), dict[Pipe, int]()
        for writes, region in regions:
            for readers, writers in map(self._latest.__getitem__, layout.neighbours(region)):
                for other, latest in (*writers.items(), *(readers.items() if writes else ())):
                    # The two vector cores never touch the same part of anything.
                    if other.core == pipe.core or CUBE_CORE in (other.core, pipe.core):
                        needed[other] = max(latest, needed.get(other, 0))
        for other, latest in needed.items():
            if other != pipe and latest > self._awaited.get((other, pipe), 0):
                self._awaited[other, pipe] = latest
                yield WaitFlag(pipe, (latest, pipe), source=task.source, is_lock=True)
        if type(work) is Copy and (access := task.loaded or task.stored):
            step_bytes = access.shape[0] * access.strides[0] * access.dtype.size_bytes
            work = work.at(address + sub_core * step_bytes)
        yield work
        self._busy[pipe] = None
        for writes, region in regions:
            self._latest[region][writes][pipe] = serial
        for follower in followers:
            if follower.core == pipe.core or CUBE_CORE in (follower.core, pipe.core):
                yield SetFlag(pipe, (serial, follower), is_lock=True)

    def _view(self, tile: Tile, sub_core: int) -> Tensor:
        home, sizes = tile.home, self._layout.placement.sizes
        address, is_own = self._layout.address(home, self._copies[home]), home.space is Space.UB
        offset_bytes = 0 if is_own else sub_core * tile.size_bytes
        # A tile that its buffer cannot hold has been warned of, and keeps only its shape.
        strides = None if offset_bytes + tile.size_bytes <= sizes[home] else (0,) * len(tile.shape)
        address += offset_bytes * (strides is None)
        view = Tensor.at(address, tile.dtype, tile.shape, strides, home.space, sub_core * is_own)
        if home.space is Space.GM and (workspace := self._workspace):
            return view._replace(address=workspace.address + address, origin=workspace.origin)
        return view

    def _far(self, access: Access | None) -> list[Tensor]:
        if access is None:
            return []
        operand = self._operands[access.operand]
        return [operand._replace(dtype=access.dtype, shape=access.shape, strides=access.strides)]

    def _work(self, task: Task, sub_core: int) -> Work:
        reads, writes = (
            (*(self._view(tile, sub_core) for tile in tiles), *self._far(access))
            for tiles, access in ((task.reads, task.loaded), (task.writes, task.stored))
        )
        if task.name == "copy":
            return Copy(writes[0], reads[0], atomic=task.is_atomic, source=task.source)
        if task.name == "matmul":
            return Matmul(writes[0], reads[0], reads[1], source=task.source, hf32=task.uses_hf32)
        pipe = self._layout.pipe(task, sub_core)
        return Compute(task.name, _no_values, writes, reads, task.steps, pipe, task.source)
