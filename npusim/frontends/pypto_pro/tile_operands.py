"""The checks that vector tile ops share, and how such an op is issued."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Shape, Space, Tensor, bursts
from npusim.frontends.pypto_pro import constraints
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.scalars import typed
from npusim.frontends.pypto_pro.tile_dtypes import DTypes
from npusim.frontends.pypto_pro.tiles import MemorySpace, Tile, TileGroup
from npusim.program import Compute, Step

Function = Callable[..., Any]


class Operands:
    """One call of an op. Its tiles are given by the names that messages call them."""

    def __init__(self, op: str, space: Space = Space.UB, /, **tiles: Any) -> None:
        self.op, self.space = op, space
        # Which form of the op this is, where the manual asks more of one.
        self.form: object = None
        self.tiles: dict[str, Tile] = {}
        for name, tile in tiles.items():
            self.add(name, tile)

    def add(self, name: str, tile: Any) -> None:
        if not isinstance(tile, Tile):
            fix = "; pass group.current() or group.next()" if isinstance(tile, TileGroup) else ""
            raise self.error(f"{name} must be a tile, not {type(tile).__name__}{fix}")
        if tile.space is not self.space:
            place = MemorySpace(self.space).name
            raise self.error(f"{name} must be a {place} tile, not a {tile}; move it there first")
        if tile.packed_axis is not None and self.op != "cast":
            raise self.error(f"{name} is {tile.dtype}, which only pl.cast takes; convert it first")
        self.tiles[name] = tile

    def error(self, message: str) -> ParserSyntaxError:
        return ParserSyntaxError(f"pl.{self.op}: {message}")

    def require(self, condition: object, message: str) -> None:
        require(condition, f"pl.{self.op}: {message}")

    def dtype(self, allowed: DTypes | None, first: str, *others: str) -> DType:
        """The one dtype of the named tiles."""
        dtype = self.tiles[first].dtype
        for name in others:
            if (found := self.tiles[name].dtype) is not dtype:
                raise self.error(
                    f"dtype mismatch: {first} is {dtype} and {name} is {found}; "
                    "convert one with pl.cast"
                )
        if allowed is not None and dtype not in allowed:
            listed = ", ".join(each.name for each in allowed)
            raise self.error(f"the dtype {dtype} is not supported for {first}; use {listed}")
        return dtype

    def alike(self, first: str, *others: str) -> list[Tensor]:
        """Views of tiles of one shape, each over the valid region of the first."""
        lead = self.tiles[first]
        for name in others:
            tile = self.tiles[name]
            if tile.shape != lead.shape and tile.valid_shape != lead.valid_shape:
                raise self.error(
                    f"shape mismatch: {first} is {list(lead.shape)} and {name} is "
                    f"{list(tile.shape)}; give them one shape"
                )
        return [self.tiles[name].view(lead.valid_shape) for name in (first, *others)]

    def corner(self, name: str, shape: Shape) -> Tensor:
        tile = self.tiles[name]
        if any(need > has for need, has in zip(shape, tile.shape, strict=False)):
            raise self.error(
                f"shape mismatch: {name} is {list(tile.shape)} and must hold {list(shape)}; "
                "make it that large"
            )
        return tile.view(shape)

    def scalar(self, name: str, value: Any, dtype: DType) -> Array:
        if not isinstance(value, int | float | np.number):
            raise self.error(f"{name} must be a number, not {type(value).__name__}")
        return np.array(typed(value, dtype), dtype.numpy)

    def mode(self, value: Any, modes: type[Enum]) -> str:
        if not isinstance(value, modes):
            raise self.error(f"mode must be a pl.{modes.__name__}, not {value!r}")
        return value.name

    def work(
        self, function: Function, dsts: Sequence[Tensor], srcs: Sequence[Tensor], steps: list[Step]
    ) -> Compute:
        # A cube core has no vector pipe: the pipe that loads L1 also fills it.
        pipe = current_core().pipe("V" if self.space is Space.UB else "MTE2")
        return Compute(self.op, function, tuple(dsts), tuple(srcs), tuple(steps), pipe)

    def issue(self, *works: Compute) -> None:
        """An op over an empty region does nothing."""
        constraints.check(self.op, self.tiles, self.form)
        kept = [work for work in works if all(view.elements for view in work.dsts)]
        current_core().issue(kept, self.tiles.values())

    def run(
        self, function: Function, dst: Tensor, srcs: Sequence[Tensor], steps: list[Step]
    ) -> None:
        self.issue(self.work(function, [dst], srcs, steps))


def whole(tile: Tile) -> Tensor:
    return tile.view(tile.shape)


def steps_over(view: Tensor, instructions: str) -> list[Step]:
    """Rows with a gap between them cannot share a register, so each is a call of its own."""
    rows = view.elements // bursts(view.shape, view.strides)[0] if view.elements else 1
    return [Step(name, view.dtype, view.elements // rows, rows) for name in instructions.split()]
