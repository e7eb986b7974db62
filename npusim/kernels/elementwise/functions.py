"""NumPy functions for the entries that need more than a line, with PyTorch's special cases."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from npusim.base.dtypes import Array

# From here on, erf is 1 in float32.
_ERF_REACH = 4.0
_ERF_DEGREE = 7
_exact_erf = np.vectorize(math.erf, otypes=[np.float64])


@cache
def _erf_coefficients() -> Array:
    """P, highest power first, such that erf(x) = tanh(x P(x²)); fitted for relative error."""
    x = np.linspace(1e-3, _ERF_REACH, 400)
    exact = _exact_erf(x)
    weights = (1 - exact**2) * x / exact
    fitted: Array = polynomial.polyfit(x * x, np.arctanh(exact) / x, _ERF_DEGREE, w=weights)
    return fitted[::-1].astype(np.float32)


def erf(x: Array) -> Any:
    if x.dtype == np.float64:
        return _exact_erf(x)
    near = np.clip(x, -_ERF_REACH, _ERF_REACH)
    square, (highest, *rest) = near * near, _erf_coefficients()
    total = square * highest
    for coefficient in rest[:-1]:
        total += coefficient
        total *= square
    # `x` itself carries the argument on past the fitted range, so the result reaches ±1.
    return np.tanh((total + rest[-1]) * x)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _normal_cdf(x: Array) -> Any:
    return 0.5 * (1 + erf(x * math.sqrt(0.5)))


_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_tanh(x: Array) -> Any:
    return np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x)))


def gelu(self: Array) -> Any:
    return self * _normal_cdf(self)


def gelu_by_tanh(self: Array) -> Any:
    return 0.5 * self * (1 + _gelu_tanh(self))


def gelu_backward(grad_output: Array, self: Array) -> Any:
    density = np.exp(-0.5 * self * self) / math.sqrt(2 * math.pi)
    return grad_output * (_normal_cdf(self) + self * density)


def gelu_by_tanh_backward(grad_output: Array, self: Array) -> Any:
    tanh, slope = _gelu_tanh(self), _GELU_SCALE * (1 + 3 * _GELU_CUBIC * self * self)
    return grad_output * 0.5 * (1 + tanh + self * (1 - tanh * tanh) * slope)


def silu_backward(grad_output: Array, self: Array) -> Any:
    gate = sigmoid(self)
    return grad_output * gate * (1 + self * (1 - gate))


def mish_backward(grad_output: Array, self: Array) -> Any:
    tanh = np.tanh(softplus(self))
    return grad_output * (tanh + self * sigmoid(self) * (1 - tanh * tanh))


def elu(self: Array, *, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scale * np.where(self > 0, self, alpha * np.expm1(self * input_scale))


def elu_backward(
    grad_output: Array,
    self_or_result: Array,
    *,
    alpha: float = 1,
    scale: float = 1,
    input_scale: float = 1,
    is_result: bool = False,
) -> Any:
    x, depth = self_or_result, alpha * scale
    below = input_scale * (x + depth if is_result else depth * np.exp(x * input_scale))
    return grad_output * np.where(x > 0, scale, below)


def divide_to_zero(self: Array, other: Array) -> Any:
    if self.dtype.kind == "f":
        return np.trunc(self / other)
    return (self - np.fmod(self, other)) // other


def power(self: Array, exponent: Array) -> Any:
    if self.dtype.kind != "i":
        return np.power(self, exponent)
    # NumPy refuses negative powers of integers, which are 0 but for a base of ±1.
    is_unit = (self == 1) | (self == -1)
    return np.where(exponent < 0, is_unit * self ** (exponent & 1), self ** np.maximum(exponent, 0))


def lerp(self: Array, end: Array, weight: Array) -> Any:
    """From the nearer end, so that a weight of 0 or 1 is exact."""
    gap = end - self
    if weight.ndim == 0:
        return self + weight * gap if abs(weight) < 0.5 else end - gap * (1 - weight)
    return np.where(np.abs(weight) < 0.5, self + weight * gap, end - gap * (1 - weight))


def sign(self: Array) -> Any:
    """0 for NaN, where NumPy gives NaN."""
    return (self > 0).astype(np.int8) - (self < 0)


def whole(rounding: np.ufunc, x: Array) -> Any:
    return rounding(x) if x.dtype.kind == "f" else x
