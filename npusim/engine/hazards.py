"""Hazards: two accesses to the same bytes, one a write, that no sync orders.

Each pipe carries a vector clock: for every other pipe, how many of its instructions are known to
have landed. Flags pass clocks on. What is found so does not depend on this run's timing.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from npusim.base.errors import BufferOverflowError
from npusim.base.hazard import Hazard
from npusim.base.tensor import Space, Tensor
from npusim.engine.overlap import ViewIndex, shared_bytes
from npusim.product import Product
from npusim.program import Program

VectorClock = dict[int, int]
_MAX_HAZARDS, _RECENT = 100, 32


class IssueOrder:
    """The places in one stream at which each line of the source was issued."""

    def __init__(self, block: int) -> None:
        self.block = block
        self.positions: defaultdict[str, list[int]] = defaultdict(list)

    def has_looped(self, first: "Access", second: "Access") -> bool:
        """Whether the stream went back in the source between the two."""
        own, later = self.positions[first.source], self.positions[second.source]
        if not (first.source and second.source):
            return False
        is_repeated = bisect_right(own, second.position) > bisect_right(own, first.position)
        return is_repeated or later[0] < own[0]


@dataclass(slots=True)
class Access:
    track: int
    serial: int
    name: str
    source: str
    atomic: bool
    # The stream that issued it, and its place there.
    issuer: "IssueOrder"
    position: int


class _Place(NamedTuple):
    pipe: str
    name: str
    source: str


class _InStream(NamedTuple):
    """Within one stream, a sync before the `second` orders all that the first's `pipe` did."""

    pipe: str
    second: _Place
    space: Space


class History:
    """The latest accesses of each pipe to each view of some memories, by view number.

    A pipe that nothing holds back runs far ahead, so its last access alone would name the wrong
    iteration.
    """

    def __init__(self) -> None:
        self.writes: dict[int, dict[int, list[Access]]] = {}
        self.reads: dict[int, dict[int, list[Access]]] = {}


def operands_overlap(program: Program) -> bool:
    """Whether an output shares bytes with another operand, other than by being that operand."""
    outputs = set(program.outputs)
    operands = sorted((t.span, t.strides, t in outputs) for t in {*program.inputs, *outputs})
    any_end = output_end = 0
    for (low, high), _, is_output in operands:
        if low < (any_end if is_output else output_end):
            return True
        any_end, output_end = max(any_end, high), max(output_end, high * is_output)
    return False


class HazardChecker:
    def __init__(self, product: Product, program: Program, tracks: list[tuple[str, str]]) -> None:
        self.hazards: dict[Hashable, Hazard] = {}
        self._distances: dict[Hashable, int] = {}
        self._unwritten: dict[Hashable, Hazard] = {}
        self._product = product
        self._program = program
        self._tracks = tracks
        self._gm = History()
        written = [operand.span for operand in program.outputs]
        self._read_only = {operand.origin for operand in program.inputs} - {
            operand.origin
            for operand in (*program.inputs, *program.outputs)
            for low, high in [operand.span]
            if any(low < end and start < high for start, end in written)
        }
        # Blocks place their tiles alike, so they share the geometry and keep their own history.
        self._indices: dict[tuple[Space, int], ViewIndex] = {}
        self._neighbours: dict[Tensor, list[int]] = {}
        self._views: list[Tensor] = []
        self.peak_bytes = program.buffer_bytes

    def check(
        self, view: Tensor, write: bool, access: Access, clock: VectorClock, local: History
    ) -> None:
        history = local
        if view.space is Space.GM:
            if self._program.has_host_values or (not write and view.origin in self._read_only):
                return
            history = self._gm
        neighbours = self._neighbours.get(view) or self._register(view, access)
        track, writes, reads = access.track, history.writes, history.reads
        for other in neighbours:
            for wrote, held in ((True, writes), (False, reads)) if write else ((True, writes),):
                for at, recent in held[other].items() if other in held else ():
                    landed, last = clock.get(at, 0), recent[-1]
                    if landed >= last.serial or (last.atomic and access.atomic):
                        continue
                    if at != track or (wrote and write and self._is_loose(last, access)):
                        unordered = (each for each in reversed(recent) if each.serial > landed)
                        earlier = min(unordered, key=lambda each: _apart(each, access))
                        self._report(view, self._views[other], earlier, wrote, access, write)
        number = neighbours[0]
        if write and history is self._gm and not access.atomic:
            # Too many cores may take turns at these bytes to remember them all.
            writes[number] = {track: [access]}
            reads.pop(number, None)
        else:
            recent = (writes if write else reads).setdefault(number, {}).setdefault(track, [])
            recent.append(access)
            if len(recent) > 2 * _RECENT:
                del recent[:_RECENT]

    def _is_loose(self, earlier: Access, access: Access) -> bool:
        """Whether two writes of one pipe may land in either order."""
        return earlier is not access and self._tracks[access.track][1] in self._program.loose_pipes

    def _is_mended(self, key: Hashable) -> bool:
        """The flag that a reader between two writes of one pipe lacks would order those too."""
        if not isinstance(key, _InStream) or key.pipe != key.second.pipe:
            return False
        others = (self.hazards.get(key._replace(pipe=pipe)) for _, pipe in self._tracks)
        return any(other and other.kind == "write-after-read" for other in others)

    def _register(self, view: Tensor, access: Access) -> list[int]:
        if view.space is not Space.GM:
            (low, high), size_bytes = view.span, self._product.capacity_bytes(view.space)
            if low < 0 or high > size_bytes:
                raise BufferOverflowError(
                    f"{self._program.name}: {self._describe(access)} reaches bytes {low} to {high} "
                    f"of {view.space.upper()}, which holds {size_bytes}. Move or shrink the tile."
                )
            self.peak_bytes[view.space] = max(high, self.peak_bytes.get(view.space, 0))
        index = self._indices.get((view.space, view.sub_core))
        if index is None:
            index = self._indices[view.space, view.sub_core] = ViewIndex()
        neighbours = self._neighbours[view] = index.add(view, len(self._views))
        self._views.append(view)
        return neighbours

    def found(self) -> tuple[Hazard, ...]:
        """A read that wins a race meets unwritten bytes too; the race is the cause to report.

        Near pairs come first, as mending one often mends those that span it.
        """
        nearest = sorted(self.hazards, key=self._distances.__getitem__)
        raced = {hazard.memory for hazard in self.hazards.values()}
        return (
            *(self.hazards[key] for key in nearest if not self._is_mended(key)),
            *(h for h in self._unwritten.values() if h.memory not in raced),
        )

    def report_unwritten(self, view: Tensor, read: Access, escape: Access | None) -> None:
        key, (low, high) = (read.name, read.source), view.span
        if key in self._unwritten or len(self._unwritten) >= _MAX_HAZARDS:
            return
        reaches = f", and the result reaches {self._describe(escape)}" if escape else ""
        message = (
            f"{self._program.name}: {self._describe(read)} reads bytes never written, within {low} "
            f"to {high} of {view.space.upper()}{reaches}. Load or fill the tile first, or set its "
            "valid shape to the part that holds data."
        )
        sources = tuple(access.source for access in (read, escape) if access and access.source)
        self._unwritten[key] = Hazard(
            "uninitialised-read", message, view.space.upper(), low, high, sources
        )

    def _describe(self, access: Access) -> str:
        core, pipe = self._tracks[access.track]
        return f"{access.name} on {core} {pipe}" + (f" ({access.source})" if access.source else "")

    def _report(
        self, view: Tensor, other: Tensor, first: Access, wrote: bool, second: Access, writes: bool
    ) -> None:
        # The source says which should come first; a race may have run them the other way.
        if _place_in_source(first, second) > _place_in_source(second, first):
            first, wrote, second, writes = second, writes, first, wrote
        (core_a, pipe_a), (core_b, pipe_b) = self._tracks[first.track], self._tracks[second.track]
        # One report for each pair of places, however many cores and iterations repeat it.
        later = _Place(pipe_b, second.name, second.source)
        if first.issuer is second.issuer and core_a == core_b:
            key: Hashable = _InStream(pipe_a, later, view.space)
        else:
            key = frozenset((_Place(pipe_a, first.name, first.source), later)), view.space
        distance = _apart(first, second)
        if distance >= self._distances.get(key, inf if len(self.hazards) < _MAX_HAZARDS else -1):
            return
        self._distances[key] = distance
        low, high = shared_bytes(view, other) or view.span
        kind = f"{'write' if writes else 'read'}-after-{'write' if wrote else 'read'}"
        fix = f"Set a flag on {pipe_a} and wait for it on {pipe_b} between them."
        fix += " Put both just before the second." * bool(second.source)
        if core_a != core_b:
            fix = "Order the two cores with a cross-core flag, or give each its own bytes."
        elif pipe_a == pipe_b:
            fix = f"Put bar_{pipe_a.lower()} between them, as its transfers may land in any order."
        if first.issuer is second.issuer and first.issuer.has_looped(first, second):
            fix = f"The second is in a later iteration than the first. {fix}"
        place = f"{low} to {high} of {view.space.upper()}"
        if view.space is Space.GM and (name := self._program.operand_names.get(view.origin)):
            low, high = low - view.origin, high - view.origin
            place = f"{low} to {high} of '{name}' in GM"
        message = (
            f"{self._program.name}: {kind} hazard on bytes {place}: "
            f"no sync orders {self._describe(first)} and {self._describe(second)}. {fix}"
        )
        sources = tuple(access.source for access in (first, second) if access.source)
        self.hazards[key] = Hazard(kind, message, view.space.upper(), low, high, sources)


def _apart(a: Access, b: Access) -> int:
    return abs(a.position - b.position) if a.issuer is b.issuer else 0


def _place_in_source(access: Access, other: Access) -> int:
    """The cores of one block have a stream each, and only their lines to compare."""
    if access.issuer is other.issuer:
        return access.position
    file, _, line = access.source.rpartition(":")
    is_comparable = access.issuer.block == other.issuer.block and other.source.startswith(
        f"{file}:"
    )
    return int(line) if is_comparable and line.isdigit() else 0
