"""Cutting a shape into tiles, and partitioning the tiles among the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import isqrt, prod
from operator import mul
from typing import NamedTuple

from npusim.base.tensor import Shape, Tensor, ceil_div, round_up
from npusim.program import BlockGroup, Loop, Stream

# One of the last two axes, and the tiles along it that are all taken before the other advances.
Band = tuple[int, int]


class TileRun(NamedTuple):
    """`count` tiles of one shape: those from `first` on, in a grid that starts at `corner`."""

    shape: Shape
    corner: Shape
    grid: Shape
    first: int
    count: int  # type: ignore[assignment]
    # Which part of the work they are, for a kernel that has several, such as a list of tensors.
    piece: tuple[int, ...] = ()
    # Where cores take tiles in turn: how far apart this core's are, and the order of them all.
    step: int = 1
    band: Band | None = None

    def start(self, iteration: int) -> Shape:
        index = self.first + iteration * self.step
        if len(self.shape) == 1:
            return (self.corner[0] + index * self.shape[0],)
        index, start = (
            _in_bands(index, self.grid, *self.band) if self.band else index,
            list(self.corner),
        )
        for axis in range(len(start) - 1, -1, -1):
            index, step = divmod(index, self.grid[axis])
            start[axis] += step * self.shape[axis]
        return tuple(start)


def _in_bands(index: int, grid: Shape, axis: int, length: int) -> int:
    """The row-major index of the tile that comes at `index` when the grid is taken in bands."""
    matrix, index = divmod(index, grid[-2] * grid[-1])
    band, index = divmod(index, length * grid[-3 - axis])
    across, along = divmod(index, min(length, grid[axis] - band * length))
    row, column = (band * length + along, across)[:: 1 if axis == -2 else -1]
    return (matrix * grid[-2] + row) * grid[-1] + column


class Partition(NamedTuple):
    """Each core's runs of tiles, and the cores whose runs are alike."""

    runs: tuple[tuple[TileRun, ...], ...]
    alike: tuple[tuple[int, ...], ...]
    tiles: int

    def groups(self, stream: Callable[[int], Stream]) -> list[BlockGroup]:
        return [BlockGroup(cores, stream) for cores in self.alike]

    def loops(self, core: int, body: Callable[..., Stream]) -> Iterator[Loop]:
        """A core's work; `body` gets the start, the shape and the piece of each tile."""
        return (loop_over(run, body) for run in self.runs[core])


def loop_over(run: TileRun, body: Callable[..., Stream]) -> Loop:
    return Loop(run.count, lambda iteration: body(run.start(iteration), run.shape, *run.piece))


def partition_of(runs: Iterable[Sequence[TileRun]], keeps_idle: bool = False) -> Partition:
    """From each core's runs. A core that has none is not launched, unless `keeps_idle`."""
    busy = tuple(tuple(own) for own in runs if own or keeps_idle)
    alike: dict[object, list[int]] = {}
    for core, own in enumerate(busy):
        alike.setdefault(tuple((run.shape, run.count, run.piece) for run in own), []).append(core)
    tiles = sum(run.count for own in busy for run in own)
    return Partition(busy, tuple(map(tuple, alike.values())), tiles)


def join_pieces(pieces: Iterable[Partition], cores: int, in_turn: bool = True) -> Partition:
    """One partition of several. `in_turn`, each starts on the core after the last one's tiles."""
    runs: list[list[TileRun]] = [[] for _ in range(cores)]
    first = 0
    for index, partition in enumerate(pieces):
        for core, own in enumerate(partition.runs):
            runs[(first + core) % cores] += [run._replace(piece=(index,)) for run in own]
        first += partition.tiles * in_turn
    return partition_of(runs)


@lru_cache(maxsize=2048)
def partition_tiles(shape: Shape, tile: Shape, cores: int, band: Band | None = None) -> Partition:
    """Whole tiles first, then each kind of tail, which goes to the cores that have had least.

    A core takes a stretch of tiles. With a `band` the cores take them in turn, so that those which
    read the same data run at the same time.
    """
    axes = [
        [part for part in ((step, 0, n // step), (n % step, n - n % step, 1)) if part[0] * part[2]]
        for n, step in zip(shape, tile, strict=True)
    ]
    runs: list[list[TileRun]] = [[] for _ in range(cores)]
    next_core = 0
    for parts in product(*axes):
        size, corner, grid = (tuple(part[field] for part in parts) for field in range(3))
        each, extra = divmod(prod(grid), cores)
        first = 0
        for rank in range(cores if each else extra):
            count = each + (rank < extra)
            run = TileRun(size, corner, grid, first, count, (), cores if band else 1, band)
            runs[(next_core + rank) % cores].append(run)
            first += 1 if band else count
        next_core = (next_core + extra) % cores
    return partition_of(runs)


def span_runs(start: int, length: int, tile: int) -> list[TileRun]:
    """A stretch of one axis as whole tiles and a tail."""
    whole, tail = divmod(length, tile)
    runs = [TileRun((tile,), (start,), (whole,), 0, whole)] if whole else []
    return [*runs, TileRun((tail,), (start + whole * tile,), (1,), 0, 1)] if tail else runs


@lru_cache(maxsize=2048)
def partition_shares(length: int, share: int, tile: int) -> Partition:
    """Each core takes the next `share` elements of one axis, and tiles them itself."""
    return partition_of(
        span_runs(at, min(share, length - at), tile) for at in range(0, length, share)
    )


def cut(tensor: Tensor, start: Shape, shape: Shape) -> Tensor:
    """A tile of a tensor. A broadcast axis keeps length 1, as its bytes are moved only once."""
    strides = tensor.strides
    if 0 in strides:
        shape = tuple(n if stride else 1 for n, stride in zip(shape, strides, strict=True))
    return tensor.view(shape, strides, sum(map(mul, start, strides)))


def merge_axes(shape: Shape, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The tensors broadcast to `shape` on the fewest axes, in the memory order of the last."""
    lengths, strides = _merged(shape, tuple(tensor.expand(shape).strides for tensor in tensors))
    return [tensor.view(lengths, own) for tensor, own in zip(tensors, strides, strict=True)]


@lru_cache(maxsize=8192)
def _merged(shape: Shape, strides: tuple[Shape, ...]) -> tuple[Shape, tuple[Shape, ...]]:
    axes = [(n, steps) for n, *steps in zip(shape, *strides, strict=True) if n != 1]
    merged: list[tuple[int, list[int]]] = []
    for n, steps in sorted(axes, key=lambda axis: -abs(axis[1][-1])):
        if merged and merged[-1][1] == [n * step for step in steps]:
            n *= merged.pop()[0]
        merged.append((n, steps))
    lengths, columns = zip(*merged or [(1, [1] * len(strides))], strict=True)
    return lengths, tuple(zip(*columns, strict=True))


def as_rows(tensor: Tensor, first: int, end: int | None = None) -> Tensor:
    """A contiguous tensor as [outer, axis, inner], where the axis is `shape[first:end]`."""
    shape = tensor.shape
    end = len(shape) if end is None else end
    return tensor.view((prod(shape[:first]), prod(shape[first:end]), prod(shape[end:])))


def inner_first(tensor: Tensor) -> Shape:
    """The axes along which a tensor moves in memory, the closest first."""
    moving = (axis for axis in range(tensor.ndim) if tensor.strides[axis])
    return tuple(sorted(moving, key=lambda axis: abs(tensor.strides[axis])))


def fit_tile(shape: Shape, elements: int, granule: int, across: Shape = ()) -> Shape:
    """A tile of at most `elements`, filled from the last axis and cut evenly.

    `across` is the axis order of an operand that is laid out otherwise. It gets a side of the
    tile, so that both ends of a transposition move long bursts.
    """
    tile = [1] * len(shape)
    side = 1 << (isqrt(elements).bit_length() - 1)
    for order, goal in (
        (across, side),
        (range(len(shape) - 1, -1, -1), elements),
        (across, elements),
    ):
        for rank, axis in enumerate(order):
            room = goal // (prod(tile) // tile[axis])
            if room >= shape[axis]:
                tile[axis] = shape[axis]
                continue
            unit = granule if rank == 0 and room >= granule else 1
            even = ceil_div(shape[axis], ceil_div(shape[axis], max(1, room // unit * unit)))
            tile[axis] = max(tile[axis], round_up(even, unit))
            break
    return tuple(tile)
