"""Tensors and pointers in device memory, as a kernel sees them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, Tensor, row_major
from npusim.frontends.pypto_pro import constraints
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.tiles import TensorLayout
from npusim.frontends.pypto_pro.tracing.indices import integer


@dataclass
class Pointer:
    """`argument` is the launch's own tensor, whose bytes are all that may be touched."""

    argument: Tensor
    address: int
    dtype: DType

    def __add__(self, elements: int) -> "Pointer":
        require(self.dtype.bits() >= 8, f"a pointer to {self.dtype} cannot move; make it DT_UINT8")
        return replace(self, address=self.address + integer(elements) * self.dtype.size_bytes)


class GlobalTensor:
    def __init__(
        self,
        pointer: Pointer,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        layout: TensorLayout | None = None,
    ) -> None:
        self.pointer, self.dtype, self.layout = pointer, pointer.dtype, layout or TensorLayout.ND
        self.shape = tuple(map(int, shape))
        self.strides = row_major(self.shape) if strides is None else tuple(map(int, strides))
        # `set_stride` changes a transfer's row pitch, but offsets still use these strides.
        self.offset_strides = self.strides
        # What it gave for a tile's rows and columns, whichever axes those lie along.
        self.tile_strides: Shape | None = None

    def __repr__(self) -> str:
        return f"tensor {self.dtype}{list(self.shape)}"

    def view(self, shape: Shape, strides: Shape, offset: int) -> Tensor:
        """Any view, `offset` elements on. Check it with `holds` before it is used."""
        first = self.pointer.argument._replace(address=self.pointer.address, dtype=self.dtype)
        return first.view(shape, strides, offset)

    def holds(self, view: Tensor) -> bool:
        (low, high), (start, end) = view.span, self.pointer.argument.span
        return start <= low and high <= end

    def report_outside(self, view: Tensor, access: str, fix: str) -> None:
        """The view's range is given from the start of the launch's argument."""
        relative = view._replace(address=view.address - self.pointer.argument.address)
        current_core().report(
            "out-of-bounds", f"{access} reaches outside the {self}. {fix}", relative
        )

    def read(self, offset: int) -> Any:
        element = self._element(offset)
        return current_core().read_element(element) if element else 0

    def write(self, offset: int, value: Any) -> None:
        if element := self._element(offset):
            current_core().write_element(element, value)

    def __getitem__(self, index: Any) -> Any:
        return self.read(self._offset(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.write(self._offset(index), value)

    def _element(self, offset: int) -> Tensor | None:
        constraints.check("getval", {"container": self})
        element = self.view((1,), (1,), int(offset))
        if self.holds(element):
            return element
        self.report_outside(element, f"element {offset}", "Check the index.")
        return None

    def _offset(self, index: Any) -> int:
        parts = index if isinstance(index, tuple) else (index,)
        require(
            not any(isinstance(p, slice) for p in parts), "a tensor cannot be sliced; use pl.load"
        )
        require(len(parts) == len(self.shape), f"the {self} takes {len(self.shape)} indices")
        offset: int = sum(map(operator.mul, map(int, parts), self.strides))
        element = self.view((1,), (1,), offset)
        is_inside = all(0 <= i < n for i, n in zip(parts, self.shape, strict=True))
        if self.holds(element) and not is_inside:
            self.report_outside(element, f"the index {list(parts)}", "Check the index.")
        return offset
