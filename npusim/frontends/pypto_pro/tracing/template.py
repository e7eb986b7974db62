"""What a pass leaves: instructions and loops, some of whose addresses in GM are indices."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import UINT8, Array
from npusim.base.tensor import Space, Tensor, overlaps
from npusim.engine.sharing import Sweep, sharing
from npusim.frontends.pypto_pro.mutexes import Mutexes, MutexUse
from npusim.frontends.pypto_pro.pairing import Pairing
from npusim.frontends.pypto_pro.tracing.indices import Axis, Index
from npusim.program import BlockGroup, Compute, Copy, Deferred, Loop, Matmul, Stream
from npusim.program.programs import Traced


class Repeat(NamedTuple):
    axis: Axis
    body: list[Any]


class Moving(NamedTuple):
    """A copy whose end in GM is at `address`."""

    work: Copy
    address: Index


class Template(NamedTuple):
    """The body of one core of each of `blocks`."""

    blocks: Axis
    items: list[Any]
    label: str

    def group(self) -> BlockGroup:
        blocks = self.blocks.kept.tolist()
        positions = {block: position for position, block in enumerate(blocks)}
        return BlockGroup(
            blocks,
            lambda block: _stream(self.items, {self.blocks: positions[block]}, Mutexes(self.label)),
            lambda block: _stream(self.items, {self.blocks: positions[block]}, None),
        )

    def count_syncs(self, pairing: Pairing) -> None:
        def follow(items: list[Any], times: int) -> None:
            for is_loop, run in groupby(items, lambda item: type(item) is Repeat):
                if is_loop:
                    for loop in run:
                        follow(loop.body, times * len(loop.axis))
                else:
                    pairing.follow(int(self.blocks.kept[0]), run, times)

        follow(self.items, 1)


def _stream(items: list[Any], at: Mapping[Axis, int], mutexes: Mutexes | None) -> Stream:
    for item in items:
        kind = type(item)
        if kind is MutexUse:
            if mutexes:
                yield from mutexes.flags(item)
        elif kind is Moving:
            addresses, axes = item.address.table()
            yield item.work.at(addresses.item(*[at.get(axis, 0) for axis in axes]))
        elif kind is Repeat:

            def body(turn: int, loop: Repeat = item) -> Stream:
                return _stream(loop.body, {**at, loop.axis: turn}, mutexes)

            yield Loop(len(item.axis), body)
        else:
            yield item


class _Site(NamedTuple):
    """One instruction's view of GM: its address in each block, and in each round if it varies."""

    view: Tensor
    is_write: bool
    addresses: Array
    # The blocks, and then the loops around it.
    axes: tuple[Axis, ...]


def _works(items: list[Any], axes: tuple[Axis, ...]) -> Iterator[tuple[Any, tuple[Axis, ...]]]:
    for item in items:
        if type(item) is Repeat:
            yield from _works(item.body, (*axes, item.axis))
        elif type(item) in (Moving, Copy, Compute, Matmul, Deferred):
            yield item, axes


def _sites(item: Any, axes: tuple[Axis, ...]) -> Iterator[_Site]:
    work = item.work if type(item) is Moving else item
    for is_write, views in enumerate(() if type(work) is Deferred else (work.reads, work.writes)):
        for view in views:
            if view.space is Space.GM and view.elements:
                addresses = np.array(view.address, ndmin=len(axes))
                if type(item) is Moving:
                    table, own = item.address.table()
                    addresses = table.reshape([len(a) if a in own else 1 for a in axes])
                addresses = np.broadcast_to(addresses, (len(axes[0]), *addresses.shape[1:]))
                yield _Site(view._replace(address=0), bool(is_write), addresses, axes)


def examine(templates: Sequence[Template], shares_flags: bool) -> Traced:
    works = [work for each in templates for work in _works(each.items, (each.blocks,))]
    sites = [site for work in works for site in _sites(*work)]
    inputs, outputs = (_reach([s for s in sites if s.is_write == kind]) for kind in (False, True))
    at_risk = {t.origin for t in (*inputs, *outputs) if any(overlaps(t, out) for out in outputs)}
    # A load and a store of one tile in one round are ordered, or not, alike in every round.
    merged: dict[object, _Site] = {}
    for site in sorted((s for s in sites if s.view.origin in at_risk), key=lambda s: s.is_write):
        merged[site.view, site.axes, site.addresses.shape, site.addresses.tobytes()] = site
    found = sharing([_sweep(site) for site in merged.values()])
    repeats = any(s.is_write and s.addresses.size < _count(s.axes) for s in merged.values())
    is_plain = found == "none" and not repeats
    are_apart = is_plain or (found != "between" and _are_alike(list(merged.values())))
    is_one_stream = len({template.label for template in templates}) == 1
    instructions = sum(_count(axes) for _, axes in works)
    return Traced(
        inputs, outputs, instructions, are_apart and not shares_flags, is_plain and is_one_stream
    )


def _count(axes: Sequence[Axis]) -> int:
    return prod(map(len, axes))


def _sweep(site: _Site) -> Sweep:
    blocks = site.axes[0].kept.repeat(site.addresses[0].size)
    return Sweep(site.view, site.is_write, site.addresses.ravel(), blocks)


def _reach(sites: Sequence[_Site]) -> list[Tensor]:
    spans: dict[int, tuple[int, int]] = {}
    for view, _, addresses, _ in sites:
        low, high = int(addresses.min()) + view.span[0], int(addresses.max()) + view.span[1]
        known = spans.get(view.origin, (low, high))
        spans[view.origin] = min(low, known[0]), max(high, known[1])
    return [
        Tensor.at(low, UINT8, (high - low,))._replace(origin=origin)
        for origin, (low, high) in spans.items()
    ]


def _are_alike(sites: Sequence[_Site]) -> bool:
    """Whether each block meets its own bytes just as the first of its group does."""
    # Only the operands whose bytes are met twice matter, but any two may share memory.
    for origin in {site.view.origin for site in sites}:
        own = [site for site in sites if site.view.origin == origin]
        others = [site for site in sites if site.view.origin != origin]
        if any(overlaps(a, b) for a in _reach(own) for b in _reach(others)):
            return False
        if sharing([_sweep(site) for site in own]) == "none":
            continue
        shifts: dict[Axis, Array] = {}
        for site in own:
            moved = (site.addresses - site.addresses[0]).reshape(len(site.addresses), -1)
            if (moved != shifts.setdefault(site.axes[0], moved[:, :1])).any():
                return False
    return True
