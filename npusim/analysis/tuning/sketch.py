"""A kernel in the form in which it is edited: loops of statements on groups of tiles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from npusim.analysis.tuning.rolling import leaves, rolled
from npusim.base.errors import InputError
from npusim.trace.outline import Op, Outline, Tiles, View

_MOST_INSTRUCTIONS = 1_000_000
# Statements and `Repeat`s.
Body = tuple[Any, ...]


class Use(NamedTuple):
    """A statement's tile, as how many `turns` it lies past the group's last one to be used."""

    group: int
    turns: int
    is_write: bool


@dataclass(frozen=True)
class Statement:
    """An op, with its views in the first tile of their groups. Its line does not set it apart."""

    op: Op
    uses: tuple[Use, ...]
    source: str = field(compare=False)
    advance_bytes: int | None = field(compare=False)


class Group(NamedTuple):
    """`tiles` is the group as written; `depth` and `size_bytes` are as edited."""

    tiles: Tiles
    depth: int
    size_bytes: int


class Blocks(NamedTuple):
    """Alike blocks, and the stream of each of their cores."""

    number: int
    streams: tuple[Body, ...]


class Sketch(NamedTuple):
    blocks: tuple[Blocks, ...]
    groups: tuple[Group, ...]
    operand_bytes: tuple[int, ...]
    has_locks: bool
    # A core's own flags have given way to a lock on each tile.
    is_resynced: bool = False

    @property
    def block_dim(self) -> int:
        return sum(blocks.number for blocks in self.blocks)

    @property
    def streams(self) -> list[Body]:
        return [stream for blocks in self.blocks for stream in blocks.streams]

    def statements(self) -> Iterator[Statement]:
        return (each for stream in self.streams for each in statements(stream))

    def used_bytes(self, space: str) -> int:
        """Tiles that were written to share bytes still do, until they are edited."""
        groups = [group for group in self.groups if group.tiles.space == space]
        kept = [g for g in groups if g[1:] == (len(g.tiles.addresses), g.tiles.size_bytes)]
        used_bytes, end = sum(g.depth * g.size_bytes for g in groups if g not in kept), 0
        for low, high in sorted((a, a + g.size_bytes) for g in kept for a in g.tiles.addresses):
            used_bytes, end = used_bytes + max(0, high - max(low, end)), max(end, high)
        return used_bytes


def statements(body: Body) -> list[Statement]:
    return [statement for statement, _ in leaves(body)]


def local_flags(sketch: Sketch) -> set[str]:
    """The flags that order only the pipes of one core."""
    cores, imposed = defaultdict(set), set()
    for statement in sketch.statements():
        if statement.op.kind in ("set", "wait"):
            cores[statement.op.name].add(statement.op.pipe[1])
            # A barrier that has no line is the compiler's, and not the author's to remove.
            if statement.op.pipe[0] == "S" and not statement.source:
                imposed.add(statement.op.name)
    return {name for name, users in cores.items() if len(users) == 1} - imposed


def sketch_of(outline: Outline) -> Sketch:
    """An outline's loops follow the turns of its tiles, so the source's own are found afresh."""
    lengths = [1] * len(outline.ops)
    for times, body in outline.loops:
        lengths.append(max(0, times) * sum(lengths[n] for n in body))
    streams = [stream for _, own in outline.blocks for stream in own]
    if max([sum(lengths[n] for stream in streams for n in stream), *lengths]) > _MOST_INSTRUCTIONS:
        raise InputError(f"its unlike cores run more than {_MOST_INSTRUCTIONS:,} instructions")

    @cache
    def flat(number: int) -> list[int]:
        if number < len(outline.ops):
            return [number]
        times, body = outline.loops[number - len(outline.ops)]
        return [n for each in body for n in flat(each)] * times

    groups = list(outline.tile_groups)
    placed = [_placed(op, groups) for op in outline.ops]
    for statement in placed:
        for use in statement.uses:
            # A buffer that no line made goes by the first that fills it.
            if use.is_write and statement.source and ":" not in groups[use.group].name:
                groups[use.group] = groups[use.group]._replace(name=statement.source)
    kinds: dict[tuple[Body, ...], int] = defaultdict(int)
    for count, own in outline.blocks:
        flattened = ([n for each in stream for n in flat(each)] for stream in own)
        kinds[tuple(_in_turns(numbers, placed, groups) for numbers in flattened)] += count
    return Sketch(
        tuple(Blocks(count, own) for own, count in kinds.items()),
        tuple(Group(tiles, len(tiles.addresses), tiles.size_bytes) for tiles in groups),
        outline.operand_bytes,
        outline.has_locks,
    )


def _placed(op: Op, groups: list[Tiles]) -> Statement:
    """The op as a statement whose `turns` count from the first tile."""
    uses: dict[Use, None] = {}
    views: tuple[list[View], list[View]] = [], []
    for is_write, own in ((False, op.reads), (True, op.writes)):
        for view in own:
            found = _tiles_of(view, groups, op.source)
            uses |= dict.fromkeys(Use(group, tile, is_write) for group, tile in found)
            addresses = groups[found[0][0]].addresses
            address = view.address - addresses[found[0][1]] + addresses[0]
            views[is_write].append(view._replace(address=address))
    moved = op._replace(reads=tuple(views[0]), writes=tuple(views[1]))
    bare = moved._replace(source="", advance_bytes=None)
    return Statement(bare, tuple(uses), op.source, op.advance_bytes)


def _tiles_of(view: View, groups: list[Tiles], source: str) -> list[tuple[int, int]]:
    """The smallest tile that holds the view; or all that it meets; or a new one."""
    low, high = view.address, view.address + max(1, view.span_bytes)
    met = [
        (tiles.size_bytes, number, tile, address <= low and high <= address + tiles.size_bytes)
        for number, tiles in enumerate(groups)
        if tiles.space == view.space
        for tile, address in enumerate(tiles.addresses)
        if address < high and low < address + tiles.size_bytes
    ]
    if not met:
        groups.append(Tiles(source, view.space, high - low, (low,), ()))
        return [(len(groups) - 1, 0)]
    return [each[1:3] for each in sorted(each for each in met if each[3])[:1] or met]


def _in_turns(numbers: list[int], placed: Sequence[Statement], groups: Sequence[Tiles]) -> Body:
    depths = [len(tiles.addresses) for tiles in groups]
    latest, renumbered = [depth - 1 for depth in depths], []
    known: dict[Statement, int] = {}
    met: dict[tuple[int, ...], int] = {}
    for number in numbers:
        turns, found = [], placed[number]
        for group, tile, _ in found.uses:
            turns.append((tile - latest[group]) % depths[group])
            latest[group] = tile
        if (key := (number, *turns)) not in met:
            uses = tuple(use._replace(turns=n) for use, n in zip(found.uses, turns, strict=True))
            statement = Statement(found.op, uses, found.source, found.advance_bytes)
            met[key] = known.setdefault(statement, len(known))
        renumbered.append(met[key])
    return rolled(renumbered, list(known))
