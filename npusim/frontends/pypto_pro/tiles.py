"""Tiles: their types, their places in a core's buffers, and groups of them."""

import operator
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from enum import Enum, IntEnum
from math import prod
from typing import Any

from npusim.base.dtypes import INT64, UINT64, DType
from npusim.base.errors import BufferOverflowError, ProgramError
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.frontends.pypto_pro import constraints
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import Unknown
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.tracing.indices import settled
from npusim.program.buffers import ALIGNMENT_BYTES, BLOCK_BYTES
from npusim.program.meanings.register_casts import FLOAT8_E8M0
from npusim.program.pipes import CUBE_CORE


class MemorySpace(Enum):
    DDR = Space.GM
    Vec = Space.UB
    Mat = Space.L1
    Left = Space.L0A
    Right = Space.L0B
    Acc = Space.L0C
    Bias = Space.BIAS
    Scaling = Space.SCALING
    ScaleLeft = Space.L0A_SCALE
    ScaleRight = Space.L0B_SCALE


TensorLayout = Enum("TensorLayout", ["ND", "DN", "NZ", "ZN", "ZZ", "NN"])
TilePad = IntEnum("TilePad", ["null", "zero", "max", "min"], start=0)

# The layouts that each space allows, its default first.
_LAYOUTS = {
    "Vec": "ND DN NZ ZN ZZ NN",
    "Mat": "NZ ZN ND ZZ NN",
    "Left": "NZ ZZ",
    "Right": "ZN",
    "Acc": "NZ",
    "Bias": "ND NZ",
    "Scaling": "ND",
    "ScaleLeft": "ZZ",
    "ScaleRight": "NN",
}
# The layouts of a space that are only for some dtypes.
_DTYPES = {
    ("Mat", "ND"): (INT64, UINT64),
    **dict.fromkeys(
        [("Mat", "ZZ"), ("Mat", "NN"), ("ScaleLeft", "ZZ"), ("ScaleRight", "NN")], (FLOAT8_E8M0,)
    ),
}


@dataclass
class TileType:
    shape: Sequence[int]
    dtype: DType
    target_memory: MemorySpace = MemorySpace.Vec
    valid_shape: Sequence[int] | None = None
    layout: TensorLayout | None = None
    fractal: int | None = None
    pad: TilePad | int | None = None
    compact: int | None = None

    def __post_init__(self) -> None:
        self.shape = tuple(map(operator.index, self.shape))
        require(
            min(self.shape, default=0) > 0, f"a tile requires non-empty shape, not {self.shape}"
        )
        if Unknown in map(type, vars(self).values()):
            return
        require(isinstance(self.dtype, DType), f"dtype must be a pl.DT_*, not {self.dtype!r}")
        require(self.target_memory.name in _LAYOUTS, "a tile cannot lie in DDR; use a pl.Tensor")
        allowed = _LAYOUTS[self.target_memory.name].split()
        is_column = self.target_memory is MemorySpace.Vec and self.shape[1:] == (1,)
        self.layout = self.layout or TensorLayout["DN" if is_column else allowed[0]]
        space, layout = self.target_memory.name, self.layout.name
        cause = f"a {space} tile takes the layouts {', '.join(allowed)}, not {layout}"
        require(layout in allowed, cause)
        dtypes = _DTYPES.get((space, layout), (self.dtype,))
        cause = (
            f"a {space} tile in {layout} holds {' or '.join(map(str, dtypes))}, not {self.dtype}"
        )
        require(self.dtype in dtypes, cause)
        require(self.compact in (None, 0, 1, 2), f"compact must be 0, 1 or 2, not {self.compact}")
        valid = self.valid_shape or self.shape
        require(
            len(valid) == len(self.shape)
            and all(n == -1 or 0 < n <= full for n, full in zip(valid, self.shape, strict=True)),
            f"each length of valid_shape must be -1, or from 1 to that of the shape "
            f"{list(self.shape)}, not {list(valid)}",
        )
        self.pad = TilePad(self.pad or 0)

    @property
    def size_bytes(self) -> int:
        return ceil_div(prod(self.shape) * self.dtype.bits(), 8)


class Tile:
    """`strides` are those of the row-major or, for DN, the column-major layout."""

    def __init__(
        self, type: TileType, address: int, size_bytes: int, mutex_ids: Shape = ()
    ) -> None:
        core, space = current_core(), type.target_memory.value
        _check_place(type, space, address, size_bytes, core.product.capacity_bytes(space))
        self.type, self.space, self.address, self.mutex_ids = type, space, address, mutex_ids
        # A slice keeps this, and moves `address`.
        self.base_address = address
        self.dtype, self.layout, self.shape = type.dtype, type.layout, tuple(type.shape)
        # The axis along which a byte holds two elements, for a 4-bit dtype.
        is_across = self.layout in (TensorLayout.DN, TensorLayout.ZN)
        self.packed_axis = int(not is_across) if self.dtype.bits() == 4 else None
        self.strides = self._strides()
        declared = zip(type.valid_shape or self.shape, self.shape, strict=False)
        self.valid_shape = tuple(full if valid < 0 else valid for valid, full in declared)
        self.origin = core.placements.add(space, address, size_bytes, core.source(), type)
        self.sub_core = core.sub_core if space is Space.UB and core.sub_core != CUBE_CORE else 0

    def _strides(self) -> Shape:
        # L0 tiles are plain matrices. K is outermost, as on the device, so they join along K.
        is_left_nz = self.space is Space.L0A and self.layout is TensorLayout.NZ
        by_columns = is_left_nz or self.layout is TensorLayout.DN
        return (1, self.shape[0]) if by_columns else (self.shape[-1], 1)

    def in_bytes(self, lengths: Sequence[int]) -> Shape:
        return tuple(ceil_div(n, 2) if a == self.packed_axis else n for a, n in enumerate(lengths))

    def stored(self) -> "Tile":
        """A tile of a 4-bit dtype as the matrix of its bytes, and any other as it is."""
        if self.packed_axis is None:
            return self
        tile = copy(self)
        tile.shape, tile.valid_shape = self.in_bytes(self.shape), self.in_bytes(self.valid_shape)
        tile.strides = tile._strides()
        return tile

    def __class_getitem__(cls, item: object) -> type["Tile"]:
        return cls

    def __repr__(self) -> str:
        return f"{self.type.target_memory.name} tile {self.dtype}{list(self.shape)}"

    def view(self, shape: Shape | None = None) -> Tensor:
        """The valid region, or the top left corner of `shape`, as a plain matrix."""
        require(len(self.shape) == 2, f"a tile must be 2D, not {list(self.shape)}")
        shape = self.valid_shape if shape is None else shape
        return Tensor(
            self.address, self.dtype, shape, self.strides, self.space, self.origin, self.sub_core
        )

    def element(self, offset: int) -> Tensor:
        require(
            self.space is Space.UB, f"only a Vec tile has elements to read or write, not a {self}"
        )
        constraints.check("getval", {"container": self})
        reach = self.view(self.shape)
        found = reach.view((1,), None, offset)
        if not reach.span[0] <= found.address < reach.span[1]:
            message = f"element {offset} lies outside the {self}. Check the index."
            current_core().report("out-of-bounds", message, found)
        return found

    def __getitem__(self, index: Any) -> Any:
        parts = settled(index if isinstance(index, tuple) else (index,))
        if not any(isinstance(part, slice) for part in parts):
            return current_core().read_element(self._at(parts), [self])
        spans = [part for part in parts if isinstance(part, slice) and part.step in (None, 1)]
        require(len(parts) == len(spans) == 2, "slice a tile as tile[a:b, c:d]")
        is_plain = self.layout in (TensorLayout.ND, TensorLayout.DN) and self.packed_axis is None
        require(
            self.space is Space.UB and is_plain,
            "only a Vec tile in ND or DN, of whole bytes, can be sliced; give pl.move an offset",
        )
        starts = [span.start or 0 for span in spans]
        if not all(0 <= start <= n for start, n in zip(starts, self.shape, strict=True)):
            message = f"a slice at {starts} starts outside the {self}. Check its bounds."
            current_core().report("out-of-bounds", message, self.view(self.shape))
        stops = [
            n if s.stop is None else min(s.stop, n) for s, n in zip(spans, self.shape, strict=True)
        ]
        part = copy(self)
        part.address += sum(map(operator.mul, starts, self.strides)) * self.dtype.size_bytes
        part.shape = tuple(max(0, b - a) for a, b in zip(starts, stops, strict=True))
        limits = zip(starts, stops, self.valid_shape, strict=True)
        part.valid_shape = tuple(max(0, min(b, valid) - a) for a, b, valid in limits)
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        current_core().write_element(self._at(parts), value, [self])

    def _at(self, index: tuple[int, ...]) -> Tensor:
        require(len(index) == 2, f"a tile takes two indices, not {len(index)}")
        return self.element(sum(map(operator.mul, map(int, index), self.strides)))


def _check_place(
    type: TileType, space: Space, address: int, size_bytes: int, capacity_bytes: int
) -> None:
    name, alignment = type.target_memory.name, ALIGNMENT_BYTES.get(space, BLOCK_BYTES)
    if space not in (Space.BIAS, Space.SCALING) and address % alignment:
        raise ProgramError(
            f"the address {address:#x} of a {name} tile is misaligned: it must be a multiple of "
            f"{alignment}. Use {round_up(address, alignment):#x}."
        )
    if not 0 <= address <= capacity_bytes - size_bytes:
        raise BufferOverflowError(
            f"a {name} tile takes bytes {address} to {address + size_bytes}, past the end of "
            f"{space.upper()}, which holds {capacity_bytes}. Move or shrink the tile."
        )


class TileGroup:
    def __init__(self, tiles: list[Tile]) -> None:
        self.tiles = tiles
        self._cursor = len(tiles) - 1

    def next(self) -> Tile:
        self._cursor = (self._cursor + 1) % len(self.tiles)
        return self.tiles[self._cursor]

    def current(self) -> Tile:
        return self.tiles[self._cursor]

    def previous(self) -> Tile:
        return self.tiles[self._cursor - 1]

    def __getitem__(self, index: int) -> Tile:
        count = len(self.tiles)
        require(0 <= index < count, f"the index {index} lies outside a group of {count} tiles")
        return self.tiles[index]
