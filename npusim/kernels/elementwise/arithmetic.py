"""Arithmetic and the elementary functions. `table.define` describes an entry."""

import numpy as np

from npusim.kernels.elementwise import functions as f
from npusim.kernels.elementwise import own_tiling
from npusim.kernels.elementwise.table import (
    FLOATS,
    NUMBERS,
    ORDERED,
    PRODUCT,
    QUOTIENT,
    REAL_TO_FLOAT,
    REALS,
    TO_FLOAT,
    WHOLE_QUOTIENT,
    Form,
    define,
    define_lists,
)

# Reduction to a quarter turn in two stages, then a polynomial and the sign.
_SINE = "muls*12 cast*6 sub*10 mul*8 adds*6 maxs*2"
# A rational function of the clipped argument.
_ERF = "maxs*2 mul*11 adds*10 div"
_FLOORED = "div cast*2 mul sub"

# fmt: off
define("Add AddV2 Adds BiasAdd AssignAdd", "add",
       Form("Add", "add", lambda self, other, *, alpha=1: self + alpha * other, NUMBERS,
            foreach=True, single=False),
       tiler=own_tiling.add)
define("Sub Subs", "sub",
       Form("Sub Subs", "sub", lambda self, other, *, alpha=1: self - alpha * other, NUMBERS,
            foreach=True),
       Form("Rsub Rsubs", "rsub", lambda self, other, *, alpha=1: other - alpha * self, NUMBERS))
define("Mul Muls", "mul",
       Form("Mul Muls", "mul", lambda self, other: self * other, PRODUCT, foreach=True))
define("RealDiv Div Divs", "div",
       Form("Div Divs", "div", lambda self, other: self / other, QUOTIENT, foreach=True))
define("FloorDiv", "div cast*2",
       Form("DivMod DivMods", "div", lambda self, other: self // other, WHOLE_QUOTIENT,
            when=("rounding_mode", "floor")),
       Form("FloorDivide FloorDivides", "floor_divide", lambda self, other: self // other,
            WHOLE_QUOTIENT))
define("TruncateDiv", "div cast*2",
       Form("DivMod DivMods", "div", f.divide_to_zero, WHOLE_QUOTIENT,
            when=("rounding_mode", "trunc")))
define("FloorMod", f"{_FLOORED} compares*2 select add",
       Form("RemainderTensorTensor RemainderTensorScalar", "remainder",
            lambda self, other: self % other, REALS))
define("Mod", _FLOORED,
       Form("FmodTensor FmodScalar", "fmod", lambda self, other: np.fmod(self, other), REALS))
define("Pow Power", "abs ln mul exp compares*4 select*4",
       Form("PowTensorTensor PowScalarTensor", "pow", f.power, REALS),
       tiler=own_tiling.power, lists="mul")
define("Neg", "muls", Form("Neg", "neg", lambda self: -self, NUMBERS, foreach=True))
define("Abs", "abs", Form("Abs", "abs", lambda self: np.abs(self), REALS, foreach=True))
define("Sign", "compares*2 select*2", Form("Sign", "sign sgn", f.sign, ORDERED), lists=True)
define("Floor", "cast", Form("Floor", "floor", lambda self: f.whole(np.floor, self), REALS))
define("Ceil", "cast", Form("Ceil", "ceil", lambda self: f.whole(np.ceil, self), REALS))
define("Round", "cast",
       Form("Round", "round", lambda self: f.whole(np.rint, self), REALS), lists=True)
define("Trunc", "cast", Form("Trunc", "trunc", lambda self: f.whole(np.trunc, self), REALS))
define("Reciprocal", "duplicate div",
       Form("Reciprocal", "reciprocal", lambda self: 1 / self, TO_FLOAT, foreach=True))
define("Sqrt", "sqrt", Form("Sqrt", "sqrt", lambda self: np.sqrt(self), TO_FLOAT, foreach=True))
define("Rsqrt", "sqrt duplicate div",
       Form("Rsqrt", "rsqrt", lambda self: 1 / np.sqrt(self), TO_FLOAT), lists=True)
define("Exp", "exp",
       Form("Exp", "exp", lambda self: np.exp(self), TO_FLOAT, foreach=True),
       Form("Exp2", "exp2", lambda self: np.exp2(self), TO_FLOAT))
define("Expm1", "exp adds*5 mul*5 abs compares select",
       Form("Expm1", "expm1", lambda self: np.expm1(self), TO_FLOAT), lists=True)
define("Log", "ln",
       Form("Log", "log", lambda self: np.log(self), TO_FLOAT, foreach=True),
       Form("Log2", "log2", lambda self: np.log2(self), TO_FLOAT),
       Form("Log10", "log10", lambda self: np.log10(self), TO_FLOAT))
define("Log1p", "adds*2 ln div mul compares select",
       Form("Log1p", "log1p", lambda self: np.log1p(self), TO_FLOAT), lists=True)
define("Sin", _SINE, Form("Sin", "sin", lambda self: np.sin(self), TO_FLOAT), lists=True)
define("Cos", f"adds {_SINE}", Form("Cos", "cos", lambda self: np.cos(self), TO_FLOAT), lists=True)
define("Tanh", "maxs*2 muls exp adds*2 div",
       Form("Tanh", "tanh", lambda self: np.tanh(self), TO_FLOAT), lists=True)
define("Erf", _ERF, Form("Erf", "erf", lambda self: f.erf(self), REAL_TO_FLOAT), lists=True)
define("Maximum", "max",
       Form("Maximum", "maximum", lambda self, other: np.maximum(self, other), ORDERED,
            foreach=True),
       Form("ClampMinTensor ClampMin", "clamp_min clamp", lambda self, min: np.maximum(self, min),
            REALS))
define("Minimum", "min",
       Form("Minimum", "minimum", lambda self, other: np.minimum(self, other), ORDERED,
            foreach=True),
       Form("ClampMaxTensor ClampMax", "clamp_max clamp", lambda self, max: np.minimum(self, max),
            REALS))
define("ClipByValueV2 ClipByValue Relu6", "maxs maxs",
       Form("ClampTensor Clamp", "clamp",
            lambda self, min, max: np.minimum(np.maximum(self, min), max), REALS),
       Form("Hardtanh", "hardtanh",
            lambda self, *, min_val=-1, max_val=1: np.clip(self, min_val, max_val), FLOATS))
define("Lerp", "sub mul add", Form("Lerp Lerps", "lerp", f.lerp, FLOATS, foreach=True))
define("Addcmul", "mul muls add",
       Form("Addcmul", "addcmul",
            lambda self, tensor1, tensor2, *, value=1: self + value * tensor1 * tensor2, NUMBERS,
            foreach=True))
define("Addcdiv", "div muls add",
       Form("Addcdiv", "addcdiv",
            lambda self, tensor1, tensor2, *, value=1: self + value * tensor1 / tensor2, FLOATS,
            foreach=True),
       lists="div axpy")
define("Cast", "", tiler=own_tiling.cast)
define("Axpy", "axpy", tiler=own_tiling.axpy)
define("AxpyV2", "muls add", tiler=own_tiling.axpy)
define("Square", "mul")
define("Pows", "mul", tiler=own_tiling.short_power)
define_lists("Copy", "")
define_lists("Zero", "duplicate")
# fmt: on
