"""Tensors made from a value or from each element's place: fills, ranges and triangles."""

from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel


@kernel("Fill FillD Fills FillV2", "ZerosLike", "OnesLike")
def fill(build: Builder) -> None:
    elementwise(build, Formula(build.meaning, "duplicate", half=True), [], [build.out])


@kernel("Range RangeD")
def arange(build: Builder) -> None:
    """The meaning gets each element's index."""
    out = build.out.view((build.out.elements,))
    elementwise(build, Formula(build.meaning, "adds muls adds"), [], [out], placed=True)


@kernel("Tril", "Triu")
def triangle(build: Builder, x: Tensor, *, diagonal: int = 0) -> None:
    require(x.ndim >= 2, f"self has {x.ndim} dimensions, but must have two or more")
    keeps = np.less_equal if build.name == "Tril" else np.greater_equal

    def masked(_: Array, row: Array, column: Array, tile: Array) -> Any:
        return np.where(keeps(column - row, diagonal), tile, np.zeros((), tile.dtype))

    shape, formula = (prod(x.shape[:-2]), *x.shape[-2:]), Formula(masked, "compares select", True)
    elementwise(build, formula, [x.view(shape)], [build.result(shape, x.dtype)], placed=True)
    build.note("The whole matrix is read, though the vendor's kernel may skip the part it zeroes.")
