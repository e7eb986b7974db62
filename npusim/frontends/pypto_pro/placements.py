"""The addresses of a core's tiles, and which of them overlap by mistake.

Kernels alias tiles on purpose: to reuse space, to reinterpret bytes, or to reach some rows of a
larger tile. It is a mistake to read a tile after another one overwrote it in any other way, or
before its data had been read. It is also one to write a result over its own source, unless each
element takes its own place.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from npusim.base.dtypes import UINT8
from npusim.base.tensor import Space, Tensor
from npusim.engine.overlap import shared_bytes
from npusim.program import Copy, Deferred, Work

# The destination and the source of the copies that write into another core's buffer.
_CROSSINGS = ((Space.UB, Space.L0C), (Space.L1, Space.UB))


@dataclass(eq=False)
class _Placement:
    space: Space
    start: int
    end: int
    source: str
    kind: Any
    neighbours: list["_Placement"] = field(default_factory=list)
    # The latest write through this tile, and whether anything has read it yet.
    written: Tensor | None = None
    is_used: bool = True
    # The tile that has since overwritten it, the line that did so, and the view written.
    spoiled_by: tuple["_Placement", str, Tensor] | None = None

    def is_alias_of(self, other: "_Placement") -> bool:
        """Whether a write through one of the two can be meant for a read through the other."""
        a, b = self.kind, other.kind
        if (self.start, self.end) == (other.start, other.end):
            return bool(a != b)
        nests = (self.start - other.start) * (self.end - other.end) <= 0
        return nests and (a.dtype, a.layout, a.shape[-1]) == (b.dtype, b.layout, b.shape[-1])


class Placements:
    def __init__(self, report: Callable[..., None]) -> None:
        self._report = report
        self._origins: dict[tuple[Space, int, int, str], int] = {}
        self._placed: list[_Placement] = []

    def add(self, space: Space, address: int, size_bytes: int, source: str, kind: Any) -> int:
        """A number for the tile, which its views carry as their `origin`."""
        key = space, address, size_bytes, source
        if key not in self._origins:
            new = _Placement(space, address, address + size_bytes, source, kind)
            for old in self._placed:
                if old.space is space and old.start < new.end and new.start < old.end:
                    old.neighbours.append(new)
                    new.neighbours.append(old)
            self._origins[key] = len(self._placed)
            self._placed.append(new)
        return self._origins[key]

    def follow(self, work: Work | Deferred, origins: Iterable[int], source: str) -> None:
        if isinstance(work, Deferred):
            # What it touches is not known yet, so its tiles' history is cleared.
            for given in (self._placed[origin] for origin in origins):
                for each in (given, *given.neighbours):
                    each.written, each.spoiled_by = None, None
            return
        reads, writes = work.reads, work.writes
        for view in reads:
            if placement := self._shared(view, work):
                self._read(placement, view)
        for view in writes:
            if placement := self._shared(view, work):
                self._write(placement, view, source, reads)
            for read in reads if view.space is not Space.GM else ():
                is_near = placement or read.origin == view.origin
                if is_near and read != view and read.space is view.space:
                    self._check_in_place(view, read)

    def _check_in_place(self, result: Tensor, source: Tensor) -> None:
        # A narrowing cast may start where its source does, as it writes behind what it reads.
        is_in_place = (
            result.address == source.address
            and result.dtype.size_bytes <= source.dtype.size_bytes
            and all(
                max(lengths) == 1 or (min(lengths) > 1 and a == b)
                for *lengths, a, b in zip(
                    result.shape, source.shape, result.strides, source.strides, strict=False
                )
            )
        )
        if not is_in_place and (lost := shared_bytes(result, source)):
            message = (
                f"the result overlaps its own source on bytes {lost[0]} to {lost[1]} of "
                f"{result.space.upper()}, at another offset or pitch, so the op may overwrite what "
                "it has yet to read. Give the result its own bytes."
            )
            self._report(message, _span(lost, result.space))

    def _shared(self, view: Tensor, work: Work) -> _Placement | None:
        """The tile of a view, if it is this core's and overlaps another."""
        source = work.src.space if isinstance(work, Copy) and view is work.dst else None
        crosses = (view.space, source) in _CROSSINGS
        if view.space is Space.GM or crosses or view.origin >= len(self._placed):
            return None
        placement = self._placed[view.origin]
        return placement if placement.neighbours and placement.space is view.space else None

    def _read(self, tile: _Placement, view: Tensor) -> None:
        for each in (tile, *tile.neighbours):
            each.is_used = each.is_used or bool(each.written and shared_bytes(view, each.written))
        if tile.spoiled_by and (lost := shared_bytes(view, tile.spoiled_by[2])):
            other, line, _ = tile.spoiled_by
            message = (
                f"tiles overlap on bytes {lost[0]} to {lost[1]} of {tile.space.upper()}: the tile "
                f"made at {tile.source} is read here, after {line} overwrote it through the tile "
                f"made at {other.source}. Give each tile its own bytes."
            )
            self._report(message, _span(lost, tile.space), tile.source, other.source, line)

    def _write(self, tile: _Placement, view: Tensor, source: str, reads: Sequence[Tensor]) -> None:
        for other in tile.neighbours:
            is_meant = other.is_used and (view in reads or other.is_alias_of(tile))
            if other.written and not is_meant and shared_bytes(view, other.written):
                other.spoiled_by = tile, source, view
        # A fill often only initialises a tile, and other tiles then overwrite parts of it.
        tile.written, tile.is_used, tile.spoiled_by = view, not reads, None


def _span(lost: tuple[int, int], space: Space) -> Tensor:
    return Tensor.at(lost[0], UINT8, (lost[1] - lost[0],), space=space)
