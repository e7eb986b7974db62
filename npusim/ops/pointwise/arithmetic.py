"""Arithmetic and the elementary functions. `table.define` describes an entry."""

import numpy as np

from npusim.ops.pointwise import functions as f
from npusim.ops.pointwise.rules import ANY, FLOATS, NUMBERS, ORDERED, REAL_TO_FLOAT, REALS, TO_FLOAT
from npusim.ops.pointwise.table import define

# Reduction to a quarter turn in two stages, then a polynomial and the sign.
_SINE = "muls*12 cast*6 sub*10 mul*8 adds*6 maxs*2"
# A rational function of the clipped argument.
_ERF = "maxs*2 mul*11 adds*10 div"
_FLOORED = "div cast*2 mul sub"

# fmt: off
define("Add", "Add", "add", lambda self, other, *, alpha=1: self + alpha * other,
       "add", NUMBERS, foreach=True, single=False)
define("Sub Subs", "Sub", "sub", lambda self, other, *, alpha=1: self - alpha * other,
       "sub", NUMBERS, foreach=True)
define("Rsub Rsubs", "Sub", "rsub", lambda self, other, *, alpha=1: other - alpha * self,
       "sub", NUMBERS)
define("Mul Muls", "Mul", "mul", lambda self, other: self * other, "mul", ANY, foreach=True)
define("Div Divs", "RealDiv", "div", lambda self, other: self / other,
       "div", TO_FLOAT, foreach=True)
define("DivMod DivMods", "FloorDiv", "div", lambda self, other: self // other,
       "div cast*2", REALS, when=("rounding_mode", "floor"))
define("DivMod DivMods", "TruncateDiv", "div", f.divide_to_zero,
       "div cast*2", REALS, when=("rounding_mode", "trunc"))
define("FloorDivide FloorDivides", "FloorDiv", "floor_divide", lambda self, other: self // other,
       "div cast*2", REALS)
define("RemainderTensorTensor RemainderTensorScalar", "FloorMod", "remainder",
       lambda self, other: self % other, f"{_FLOORED} compares*2 select add", REALS)
define("FmodTensor FmodScalar", "Mod", "fmod", lambda self, other: np.fmod(self, other),
       _FLOORED, REALS)
define("PowTensorTensor PowScalarTensor", "Pow", "pow", f.power,
       "abs ln mul exp compares*4 select*4", REALS)

define("Neg", "Neg", "neg", lambda self: -self, "muls", NUMBERS, foreach=True)
define("Abs", "Abs", "abs", lambda self: np.abs(self), "abs", REALS, foreach=True)
define("Sign", "Sign", "sign sgn", f.sign, "compares*2 select*2", ORDERED)
define("Floor", "Floor", "floor", lambda self: f.whole(np.floor, self), "cast", REALS)
define("Ceil", "Ceil", "ceil", lambda self: f.whole(np.ceil, self), "cast", REALS)
define("Round", "Round", "round", lambda self: f.whole(np.rint, self), "cast", REALS)
define("Trunc", "Trunc", "trunc", lambda self: f.whole(np.trunc, self), "cast", REALS)

define("Reciprocal", "Reciprocal", "reciprocal", lambda self: 1 / self,
       "duplicate div", TO_FLOAT, foreach=True)
define("Sqrt", "Sqrt", "sqrt", lambda self: np.sqrt(self), "sqrt", TO_FLOAT, foreach=True)
define("Rsqrt", "Rsqrt", "rsqrt", lambda self: 1 / np.sqrt(self), "sqrt duplicate div", TO_FLOAT)
define("Exp", "Exp", "exp", lambda self: np.exp(self), "exp", TO_FLOAT, foreach=True)
define("Exp2", "Exp", "exp2", lambda self: np.exp2(self), "muls exp", TO_FLOAT)
define("Expm1", "Expm1", "expm1", lambda self: np.expm1(self),
       "exp adds*5 mul*5 abs compares select", TO_FLOAT)
define("Log", "Log", "log", lambda self: np.log(self), "ln", TO_FLOAT, foreach=True)
define("Log2", "Log", "log2", lambda self: np.log2(self), "ln muls", TO_FLOAT)
define("Log10", "Log", "log10", lambda self: np.log10(self), "ln muls", TO_FLOAT)
define("Log1p", "Log1p", "log1p", lambda self: np.log1p(self),
       "adds*2 ln div mul compares select", TO_FLOAT)
define("Sin", "Sin", "sin", lambda self: np.sin(self), _SINE, TO_FLOAT)
define("Cos", "Cos", "cos", lambda self: np.cos(self), f"adds {_SINE}", TO_FLOAT)
define("Tanh", "Tanh", "tanh", lambda self: np.tanh(self), "maxs*2 muls exp adds*2 div", TO_FLOAT)
define("Erf", "Erf", "erf", lambda self: f.erf(self), _ERF, REAL_TO_FLOAT)

define("Maximum", "Maximum", "maximum", lambda self, other: np.maximum(self, other),
       "max", ORDERED, foreach=True)
define("Minimum", "Minimum", "minimum", lambda self, other: np.minimum(self, other),
       "min", ORDERED, foreach=True)
define("ClampTensor Clamp", "ClipByValueV2", "clamp",
       lambda self, min, max: np.minimum(np.maximum(self, min), max), "max min", REALS)
define("ClampMinTensor ClampMin", "Maximum", "clamp_min clamp",
       lambda self, min: np.maximum(self, min), "max", REALS)
define("ClampMaxTensor ClampMax", "Minimum", "clamp_max clamp",
       lambda self, max: np.minimum(self, max), "min", REALS)

define("Lerp Lerps", "Lerp", "lerp", f.lerp, "sub mul add", FLOATS, foreach=True)
define("Addcmul", "Addcmul", "addcmul",
       lambda self, tensor1, tensor2, *, value=1: self + value * tensor1 * tensor2,
       "mul muls add", NUMBERS, foreach=True)
define("Addcdiv", "Addcdiv", "addcdiv",
       lambda self, tensor1, tensor2, *, value=1: self + value * tensor1 / tensor2,
       "div muls add", FLOATS, foreach=True)
# fmt: on
