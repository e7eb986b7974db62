"""Integers that have a value for each block and each round of the open loops.

The first of those values leads. Where the body needs one answer, as for a branch, the pass gives up
the blocks and the later rounds that would answer otherwise, and another pass takes them.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.base.dtypes import Array

_LARGEST = 1 << 62


class Axis:
    """The blocks (at depth 0), or the rounds of a loop, that a pass still stands for."""

    def __init__(self, depth: int, kept: Array, on_narrow: Callable[[], None]) -> None:
        self.depth, self.kept, self._on_narrow = depth, kept, on_narrow
        # Once its loop has ended, a variable holds the value of the last round.
        self.is_closed = False

    def __len__(self) -> int:
        return len(self.kept)

    def narrow(self, positions: Array) -> None:
        if len(positions) < len(self.kept):
            self.kept = self.kept[positions]
            self._on_narrow()

    def index(self) -> Any:
        return _made(self.kept, (self,))


class Index:
    __slots__ = ("_axes", "_kept", "_values", "largest")

    def __init__(self, values: Array, axes: tuple[Axis, ...], largest: int) -> None:
        self._values, self._axes, self.largest = values, axes, largest
        self._kept = [axis.kept for axis in axes]

    def table(self) -> tuple[Array, tuple[Axis, ...]]:
        """Its values, with a dimension for each axis that it varies along, outermost first."""
        for at, (axis, kept) in enumerate(zip(self._axes, self._kept, strict=True)):
            if axis.kept is not kept:
                self._values = self._values.take(np.searchsorted(kept, axis.kept), at)
                self._kept[at] = axis.kept
        return self._values, self._axes

    def now(self) -> tuple[Array, tuple[Axis, ...]]:
        """As `table`, at this point of the body."""
        values, axes = self.table()
        is_left = [not axis.is_closed and len(axis) > 1 for axis in axes]
        if all(is_left):
            return values, axes
        values = np.asarray(values[tuple(slice(None) if left else -1 for left in is_left)])
        return values, tuple(axis for axis, left in zip(axes, is_left, strict=True) if left)

    def __index__(self) -> int:
        return int(_settle(*self.now()))

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(_compare(operator.ne, self, 0))

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return str(self.now()[0].flat[0])

    def __neg__(self) -> Any:
        return combine(operator.sub, 0, self)

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return combine(operator.sub, -1, self)

    def __abs__(self) -> Any:
        values, axes = self.now()
        return _made(np.abs(values), axes)


def _made(values: Array, axes: tuple[Axis, ...]) -> Any:
    low, high = int(values.min()), int(values.max())
    return low if low == high else Index(values, axes, max(high, -low))


def _settle(values: Array, axes: tuple[Axis, ...]) -> Any:
    """The leading value. The axes are narrowed, outermost first, until it holds for all."""
    first = values.flat[0]
    differs = values != first
    for at, axis in enumerate(axes if differs.any() else ()):
        along = differs[(slice(None),) * (at + 1) + (0,) * (len(axes) - at - 1)]
        wrong = along.reshape(-1, len(axis)).any(0)
        if wrong.any():
            positions = np.arange(wrong.argmax()) if axis.depth else np.flatnonzero(~wrong)
            differs = differs.take(positions, at)
            axis.narrow(positions)
    return first


def spread(value: Any, axes: Sequence[Axis], is_final: bool = False) -> Any:
    """A number's values, shaped to broadcast over `axes`, which include its own."""
    if type(value) is not Index:
        return int(value)
    values, own = value.table() if is_final else value.now()
    return values.reshape([len(axis) if axis in own else 1 for axis in axes])


def _aligned(a: Any, b: Any) -> tuple[Any, Any, tuple[Axis, ...]]:
    found = {axis for each in (a, b) if type(each) is Index for axis in each.now()[1]}
    axes = tuple(sorted(found, key=lambda axis: axis.depth))
    return spread(a, axes), spread(b, axes), axes


def _size(value: Any) -> float:
    """How large an integer can be; other values count as too large to hold in an array."""
    if type(value) is Index:
        return value.largest
    return abs(int(value)) if isinstance(value, int) else _LARGEST


def combine(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    bound = _size(a) * _size(b) if function is operator.mul else _size(a) + _size(b)
    if bound >= _LARGEST or (function in (operator.floordiv, operator.mod) and b == 0):
        return function(settled(a), settled(b))
    x, y, axes = _aligned(a, b)
    return _made(np.asarray(function(x, y)), axes)


def _compare(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if _size(a) + _size(b) >= _LARGEST:
        return function(settled(a), settled(b))
    x, y, axes = _aligned(a, b)
    return bool(_settle(np.asarray(function(x, y)), axes))


def _as_numbers(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return function(settled(a), settled(b))


def _define(names: str, apply: Callable[..., Any], reflected: bool = True) -> None:
    for name in names.split():
        function = getattr(operator, f"__{name}__")

        def forward(self: Index, other: Any, function: Any = function) -> Any:
            return apply(function, self, other) if is_number(other) else NotImplemented

        def backward(self: Index, other: Any, function: Any = function) -> Any:
            return apply(function, other, self) if is_number(other) else NotImplemented

        setattr(Index, f"__{name}__", forward)
        if reflected:
            setattr(Index, f"__r{name}__", backward)


_define("add sub mul floordiv mod and or xor", combine)
_define("truediv pow lshift rshift", _as_numbers)
_define("eq ne lt le gt ge", _compare, reflected=False)


def is_number(value: object) -> bool:
    return isinstance(value, Index | int | float | np.number)


def integer(value: Any) -> Any:
    """As `int`, but an index stays one."""
    return value if type(value) is Index else int(value)


def settled(value: Any) -> Any:
    """`value`, with a plain number for each index in it."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([settled(item) for item in value])
    if kind is slice:
        return slice(*settled((value.start, value.stop, value.step)))
    return int(value) if kind is Index else value
