"""Descriptors of tensors and scalars. A descriptor holds no data."""

from collections.abc import Hashable, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType, dtype_of
from npusim.base.errors import PARAM_INVALID, InputError, RefusedError, require

Shape = tuple[int, ...]
Number = bool | int | float | complex
# Blocks of device memory start at a multiple of this.
ALLOCATION_BYTES = 512


class Space(StrEnum):
    """Device memory (GM), or one of a core's buffers."""

    GM = "gm"
    UB = "ub"
    L1 = "l1"
    L0A = "l0a"
    L0B = "l0b"
    L0C = "l0c"
    BIAS = "bias"
    SCALING = "scaling"
    # The scales of an MX matmul, at a sixteenth of the address of their operand.
    L0A_SCALE = "l0a_scale"
    L0B_SCALE = "l0b_scale"
    # Shared by the scalar units of a block.
    SSBUF = "ssbuf"


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def round_down(value: int, multiple: int) -> int:
    """As far as that leaves something, which in a tiny buffer it may not."""
    return value // multiple * multiple or max(1, value)


def axis_of(dim: int, ndim: int) -> int:
    """An axis from 0 up, given one that may count from the end."""
    require(-ndim <= dim < ndim, f"dim is {dim}, but there are {ndim} dimensions")
    return dim % ndim


@lru_cache(maxsize=8192)
def row_major(shape: Shape) -> Shape:
    """The strides of a contiguous tensor."""
    return tuple(prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=8192)
def bursts(shape: Shape, strides: Shape) -> tuple[int, tuple[tuple[int, int], ...]]:
    """A view as runs of adjacent elements: their length, and each outer axis's (stride, count)."""
    axes = sorted((abs(s), n) for n, s in zip(shape, strides, strict=True) if n != 1 and s)
    length = 1
    while axes and axes[0][0] == length:
        length *= axes.pop(0)[1]
    return length, tuple(axes)


@lru_cache(maxsize=8192)
def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    steps = [(n - 1) * s for n, s in zip(shape, strides, strict=True)]
    return sum(s for s in steps if s < 0), 1 + sum(s for s in steps if s > 0)


class Tensor(NamedTuple):
    """A strided view of bytes. The address counts bytes; the strides count elements.

    `origin` is the address of the tensor that this view was cut from, which ties a tile to its
    operand. `sub_core` says which of a block's two vector cores owns a unified-buffer view.
    """

    address: int
    dtype: DType
    shape: Shape
    strides: Shape
    space: Space
    origin: int
    sub_core: int

    @classmethod
    def at(
        cls,
        address: int,
        dtype: DType,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        space: Space = Space.GM,
        sub_core: int = 0,
    ) -> "Tensor":
        shape = tuple(shape)
        strides = row_major(shape) if strides is None else tuple(strides)
        return cls(address, dtype, shape, strides, space, address, sub_core)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return prod(self.shape) * self.dtype.size_bytes

    @property
    def footprint_bytes(self) -> int:
        """The distinct bytes, which is fewer than `size_bytes` for a broadcast view."""
        length, outer = bursts(self.shape, self.strides)
        low, high = self.span
        return min(high - low, length * prod(n for _, n in outer) * self.dtype.size_bytes)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address, and one past the highest."""
        low, high = _reach(self.shape, self.strides)
        size = self.dtype.size_bytes
        return self.address + low * size, self.address + high * size

    @property
    def pitch_bytes(self) -> int:
        """Its bursts start a multiple of this apart. A dense view counts as one of several."""
        length, outer = bursts(self.shape, self.strides)
        return (gcd(*(stride for stride, _ in outer)) or length) * self.dtype.size_bytes

    @property
    def packed_address(self) -> int:
        """Where it would start if its tensor were stored tile by tile, in tiles like this one."""
        offset, packed = self.address - self.origin, self.origin
        _, outer = bursts(self.shape, self.strides)
        repeats = 1
        for stride, count in reversed(outer):
            inside = offset % (stride * self.dtype.size_bytes)
            packed += (offset - inside) * repeats
            offset, repeats = inside, repeats * count
        return packed + offset * repeats

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return 0 in self.shape or all(n == 1 or stride == dense for n, stride, dense in axes)

    def view(self, shape: Shape, strides: Shape | None = None, offset: int = 0) -> "Tensor":
        """Another view of the same bytes, `offset` elements on; row-major unless told."""
        address, dtype, _, _, space, origin, sub_core = self
        strides = row_major(shape) if strides is None else strides
        address += offset * dtype.size_bytes
        # Speed trick: every tile is a view, and the class's own constructor is Python code.
        return tuple.__new__(Tensor, (address, dtype, shape, strides, space, origin, sub_core))

    def narrow(self, axis: int, start: int, length: int) -> "Tensor":
        shape = list(self.shape)
        shape[axis] = length
        return self.view(tuple(shape), self.strides, start * self.strides[axis])

    def select(self, axis: int, index: int) -> "Tensor":
        shape, strides = list(self.shape), list(self.strides)
        del shape[axis]
        stride = strides.pop(axis)
        return self.view(tuple(shape), tuple(strides), index * stride)

    def permute(self, *axes: int) -> "Tensor":
        return self.view(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))

    def expand(self, shape: Shape) -> "Tensor":
        """This view broadcast to `shape`."""
        own = tuple(s if n != 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (0,) * (len(shape) - len(own)) + own)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)} at {self.space.upper()} {self.address:#x}"


def overlaps(a: Tensor, b: Tensor) -> bool:
    """Whether the address ranges meet; the elements may still interleave."""
    (a_low, a_high), (b_low, b_high) = a.span, b.span
    return a_low < b_high and b_low < a_high


def placing(tensors: Sequence[Tensor | None]) -> Hashable:
    """The tensors' layouts, and of their addresses only the alignment and which share memory."""
    spans = sorted([(tensor.span, tensor.origin) for tensor in tensors if tensor])
    interleaved = any(a[0][1] > b[0][0] and a[1] != b[1] for a, b in pairwise(spans))
    numbers: dict[int, int] = {}
    return tuple(
        [
            t
            and (
                *(t.dtype, t.shape, t.strides, t.address - t.origin),
                t.origin if interleaved else t.origin % ALLOCATION_BYTES,
                numbers.setdefault(t.origin, len(numbers)),
            )
            for t in tensors
        ]
    )


def require_shape(name: str, tensor: Tensor, shape: Shape) -> None:
    if tensor.shape != shape:
        message = f"{name} has shape {list(tensor.shape)}, but must have {list(shape)}"
        raise RefusedError(message, PARAM_INVALID)


def broadcast_shape(*tensors: Tensor, status: int = PARAM_INVALID) -> Shape:
    shapes = list(dict.fromkeys(tensor.shape for tensor in tensors))
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise RefusedError(f"the shapes {listed} do not broadcast", status) from None


class Scalar(NamedTuple):
    """A host value with a dtype of its own."""

    value: Number
    dtype: DType

    @classmethod
    def of(cls, value: Any) -> "Scalar":
        """NumPy scalars keep their dtype; Python numbers take the one PyTorch gives them."""
        if isinstance(value, Scalar):
            return value
        if isinstance(value, np.generic):
            return cls(value.item(), dtype_of(value.dtype))
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise InputError(f"{value} does not fit int64; write it as a float")
        for kind, dtype in ((bool, BOOL), (int, INT64), (float, FLOAT64), (complex, COMPLEX128)):
            if isinstance(value, kind):
                return cls(value, dtype)
        raise InputError(f"expected a number, got {value!r}")
