"""What the variables of a vector function hold: registers, masks and pointers."""

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.program.meanings.registers import spaced


@dataclass(slots=True, eq=False)
class Register:
    """`values` is replaced by each write, and never changed in place."""

    values: Array
    dtype: DType

    def __repr__(self) -> str:
        return f"a register of {self.dtype}"

    def viewed(self, dtype: DType) -> Array:
        return self.values if dtype is self.dtype else self.values.view(dtype.numpy)


@dataclass(slots=True, eq=False)
class Mask:
    """One bit for each byte of a register. `width` is that of the lanes it was made for."""

    bits: Array
    width: int
    known: dict[int, Array | None] = field(default_factory=dict)

    @classmethod
    def of(cls, lanes: Array, width: int) -> "Mask":
        return cls(spaced(lanes, width), width)

    def __repr__(self) -> str:
        return "a mask"

    def partial(self, width: int) -> Array | None:
        """The active lanes of `width` bytes, or None if all are."""
        if width not in self.known:
            lanes = self.bits[::width]
            self.known[width] = None if np.count_nonzero(lanes) == len(lanes) else lanes
        return self.known[width]


@dataclass(slots=True, eq=False)
class Pointer:
    """A place in the unified buffer. `extent` is the byte range of the tile that it came from."""

    address: int
    dtype: DType
    columns: int
    extent: tuple[int, int]
    # How far `post_update` has moved each pointer that was made from one parameter.
    cursors: dict[int, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"a tile of {self.dtype}"

    def __add__(self, elements: int) -> "Pointer":
        address = self.address + operator.index(elements) * self.dtype.size_bytes
        return Pointer(address, self.dtype, self.columns, self.extent, self.cursors)

    __radd__ = __add__

    def __sub__(self, elements: int) -> "Pointer":
        return self + -elements

    def at(self, offset: Any) -> int:
        """The address at an offset: elements, [row, column] or an address register."""
        if type(offset) is AddressRegister:
            return self.address + offset.offset_bytes
        if isinstance(offset, list | tuple):
            row, column = offset
            offset = row * self.columns + column
        return self.address + operator.index(offset or 0) * self.dtype.size_bytes

    def advance(self, step_bytes: int) -> int:
        """The address of the cursor, which then moves on."""
        moved = self.cursors.get(self.address, 0)
        self.cursors[self.address] = moved + step_bytes
        return self.address + moved


@dataclass(slots=True)
class AddressRegister:
    offset_bytes: int


@dataclass(slots=True, eq=False)
class UnalignedRegister:
    """Holds the bytes of an unaligned access that do not fill a block."""

    is_primed: bool = False


_KINDS = {
    Register: "a register",
    Mask: "a mask",
    Pointer: "a Vec tile",
    UnalignedRegister: "an unaligned register",
    DType: "a pl.DT_* as `dtype`",
}


def expect(kind: type, *values: object) -> None:
    for value in values:
        if type(value) is not kind:
            found = "a name that nothing has written" if value is None else repr(value)
            raise TypeError(f"expected {_KINDS[kind]}, not {found}")
