"""Run-time numbers. A plain `int` is 64-bit; a value from memory or a parameter keeps its dtype."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.dtypes import BOOL, FLOAT32, INT64, DType
from npusim.ops.promotion import converted

# What a field of a struct or of tiling data is, by its Python type.
FIELD_DTYPES = {"int": INT64, "float": FLOAT32, "bool": BOOL}


class Integer(int):
    dtype: DType

    def __invert__(self) -> Any:
        return typed(~int(self), self.dtype)


class Real(float):
    dtype: DType


def typed(value: Any, dtype: DType) -> Any:
    """`value` as a kernel holds it in `dtype`: integers wrap and floats round."""
    if dtype.kind == "bool":
        return bool(value)
    number: Integer | Real
    if dtype.kind == "int":
        count = 1 << 8 * dtype.size_bytes
        lowest = 0 if dtype.numpy.kind == "u" else -count // 2
        number = Integer((int(value) - lowest) % count + lowest)
    else:
        number = Real(converted(float(value), dtype))
    number.dtype = dtype
    return number


def promoted(result: Any, a: Any, b: Any) -> Any:
    """A result in the dtype that its operands give it."""
    if isinstance(result, float):
        floats = {getattr(x, "dtype", FLOAT32) for x in (a, b) if isinstance(x, float)}
        return typed(result, floats.pop() if len(floats) == 1 else FLOAT32)
    if isinstance(a, Integer) and isinstance(b, Integer):
        return typed(result, max(a.dtype, b.dtype, key=lambda dtype: dtype.size_bytes))
    return result


def literal(value: Any) -> Any:
    """A constant as it enters run-time arithmetic, where a bare float is FP32."""
    return typed(value, FLOAT32) if type(value) is float else value


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, int) else float(literal(value))


def _method(function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        return promoted(function(_plain(a), _plain(b)), a, b)

    return method


def _true_divide(a: float, b: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.float64(a) / b)


for _name in ("add", "sub", "mul", "truediv", "and", "or", "xor", "lshift", "rshift"):
    _function = _true_divide if _name == "truediv" else getattr(operator, f"__{_name}__")
    for _kind in (Integer, Real):
        setattr(_kind, f"__{_name}__", _method(_function, reflected=False))
        setattr(_kind, f"__r{_name}__", _method(_function, reflected=True))
for _kind in (Integer, Real):
    _kind.__neg__ = lambda self: typed(-_plain(self), self.dtype)  # type: ignore[method-assign]


def true_divide(a: Any, b: Any) -> Any:
    """`/` at run time, which gives a float, and an infinity for a zero divisor."""
    return promoted(_true_divide(_plain(a), _plain(b)), a, b)


def divide(a: Any, b: Any) -> Any:
    """`//` at run time, which rounds toward zero as C does."""
    quotient = abs(a) // abs(b)
    return promoted(quotient if (a < 0) == (b < 0) else -quotient, a, b)


def remainder(a: Any, b: Any) -> Any:
    rest = abs(a) % abs(b)
    return promoted(-rest if a < 0 else rest, a, b)
