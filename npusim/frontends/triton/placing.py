"""Addresses for the tiles, by when each is live, and how much of each buffer that takes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from npusim.base.tensor import Space, round_up
from npusim.frontends.triton.lowering import Lowering
from npusim.frontends.triton.tasks import Home, Task, unrolled
from npusim.product import Product
from npusim.program.buffers import ALIGNMENT_BYTES, BLOCK_BYTES

_BOUNDED = (Space.UB, Space.L1, Space.L0C)


class Peak(NamedTuple):
    """The most that is live in one buffer at once, and the line at which it is."""

    size_bytes: int = 0
    source: str = ""
    homes: tuple[Home, ...] = ()


class Placement:
    """With `multibuffer`, what a loop loads or stores has two copies, which it uses in turn."""

    def __init__(self, lowering: Lowering, product: Product, multibuffer: bool) -> None:
        self.sizes: dict[Home, int] = {}
        self.copies: defaultdict[Home, int] = defaultdict(lambda: 1)
        self.peaks = dict.fromkeys(_BOUNDED, Peak())
        self._product, self._moved = product, set[Home]()
        self._conflicts: defaultdict[Home, set[Home]] = defaultdict(set)
        carried = set()
        for task in lowering.tasks:
            for tile in (*task.reads, *task.writes):
                home = tile.home
                size_bytes = round_up(tile.size_bytes, ALIGNMENT_BYTES.get(home.space, BLOCK_BYTES))
                self.sizes[home] = max(size_bytes, self.sizes.get(home, 0))
                if task.name == "copy":
                    self._moved.add(home)
            if task.is_in_place:
                carried |= {tile.home for tile in task.writes if tile in task.reads}
        for home in self.sizes.keys() - carried:
            is_looped = home in self._moved and lowering.values[home.value].is_in_loop
            is_doubled = (multibuffer and is_looped) or home.value in lowering.doubled
            if home.space in (Space.L0A, Space.L0B) or (
                is_doubled and home.space in (Space.UB, Space.L1)
            ):
                self.copies[home] = 2
        # Kinds of instance that differ only in their transfers' lengths have the same lives.
        shapes: dict[object, int] = {}
        alike = [
            shapes.setdefault(task._replace(loaded=None, stored=None, steps=()), number)
            for number, task in enumerate(lowering.tasks)
        ]
        orders = (tuple(alike[n] for n in unrolled(each, 2)) for each in lowering.schedules)
        for order in dict.fromkeys(orders):
            self._follow([lowering.tasks[number] for number in order])

    def total_bytes(self, home: Home) -> int:
        return self.sizes[home] * self.copies[home]

    def _follow(self, tasks: Sequence[Task]) -> None:
        """Walk back from the end, with the tiles that a later task reads."""
        live: set[Home] = set()
        for task in reversed(tasks):
            reads = {tile.home for tile in task.reads}
            present = live | reads
            for home in (tile.home for tile in task.writes):
                present.add(home)
                if task.is_in_place and home not in reads:
                    ending = [h for h in sorted(reads - live) if self.sizes[h] == self.sizes[home]]
                    if reused := max(ending, key=self.total_bytes, default=None):
                        present.remove(min(home, reused, key=self.total_bytes))
                        self._meet(home, present - {reused})
                        continue
                self._meet(home, present)
            for space in {tile.home.space for tile in task.writes} & self.peaks.keys():
                homes = [home for home in present if home.space is space]
                if (size_bytes := sum(map(self.total_bytes, homes))) > self.peaks[space].size_bytes:
                    self.peaks[space] = Peak(size_bytes, task.source, tuple(sorted(homes)))
            if not task.continues:
                live -= {tile.home for tile in task.writes}
            live |= reads

    def _meet(self, home: Home, others: set[Home]) -> None:
        for other in others - self._conflicts[home]:
            if other.space is home.space and other != home:
                self._conflicts[home].add(other)
                self._conflicts[other].add(home)

    def addresses(self) -> dict[Home, int]:
        """Where there is room, a transferred tile shares with none, so that the pipes overlap."""
        addresses: dict[Home, int] = {}
        for space in {home.space for home in self.sizes}:
            homes = sorted((h for h in self.sizes if h.space is space), key=self.total_bytes)[::-1]
            capacity_bytes = self._product.capacity_bytes(space)
            placed = self._first_fit(homes, self._moved)
            if any(at + self.total_bytes(home) > capacity_bytes for home, at in placed.items()):
                placed = self._first_fit(homes, set())
            # What still sticks out overlaps other tiles, and the syncs then make them take turns.
            for home, address in placed.items():
                if self.total_bytes(home) > capacity_bytes:
                    self.copies[home], self.sizes[home] = 1, min(self.sizes[home], capacity_bytes)
                addresses[home] = min(address, capacity_bytes - self.total_bytes(home))
        return addresses

    def _first_fit(self, homes: list[Home], apart: set[Home]) -> dict[Home, int]:
        placed: dict[Home, int] = {}
        floor = 0
        for home in (home for home in homes if home in apart):
            placed[home], floor = floor, floor + self.total_bytes(home)
        for home in (home for home in homes if home not in apart):
            address = floor
            for start, other in sorted(
                (placed[h], h) for h in self._conflicts[home] if h in placed
            ):
                if address + self.total_bytes(home) <= start:
                    break
                address = max(address, start + self.total_bytes(other))
            placed[home] = address
        return placed
