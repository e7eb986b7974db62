"""The functions of `tl.math` and of the vendor's `libdevice`: their values and their instructions.

The vendor does not publish how it expands them. Those that its op library also has take the
instructions of that kernel, and the rest those of the nearest one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array

_SINE = "muls*12 cast*6 sub*10 mul*8 adds*6 maxs*2"
_RATIONAL = "maxs*2 mul*11 adds*10 div"
_ARC = f"mul adds sqrt div {_RATIONAL}"
_HYPERBOLIC = "exp duplicate div add muls"
_AREA = "mul adds sqrt add ln"
_TEST = "abs compares select"


class Function(NamedTuple):
    meaning: Callable[..., Any]
    instructions: str
    # Triton's name for the result's dtype, where that is not the operands'.
    result: str | None = None
    takes_integers: bool = False


def _special(name: str) -> Callable[[Array], Any]:
    def evaluate(x: Array) -> Any:
        from scipy import special

        return getattr(special, name)(x)

    return evaluate


def _round_half_away(x: Array) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def _power(x: Array, y: Array) -> Any:
    return np.float_power(x, y) if x.dtype.kind == "f" else x ** np.maximum(y, 0)


_GROUPS = {
    "exp fast_expf": Function(np.exp, "exp"),
    "exp2": Function(np.exp2, "muls exp"),
    "expm1": Function(np.expm1, "exp adds*5 mul*5 abs compares select"),
    "log": Function(np.log, "ln"),
    "log2": Function(np.log2, "ln muls"),
    "log10": Function(np.log10, "ln muls"),
    "log1p": Function(np.log1p, "adds*2 ln div mul compares select"),
    "sqrt sqrt_rn": Function(np.sqrt, "sqrt"),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), "sqrt duplicate div"),
    "reciprocal": Function(np.reciprocal, "duplicate div"),
    "div_rn div_rz fast_dividef": Function(np.divide, "div"),
    "fmod": Function(np.fmod, "div cast*2 mul sub"),
    "pow": Function(_power, "abs ln mul exp compares*4 select*4", takes_integers=True),
    "sin": Function(np.sin, _SINE),
    "cos": Function(np.cos, f"adds {_SINE}"),
    "tan": Function(np.tan, f"{_SINE} div"),
    "asin": Function(np.arcsin, _ARC),
    "acos": Function(np.arccos, _ARC),
    "atan": Function(np.arctan, _RATIONAL),
    "atan2": Function(np.arctan2, f"div {_RATIONAL} compares*4 select*4"),
    "sinh": Function(np.sinh, _HYPERBOLIC),
    "cosh": Function(np.cosh, _HYPERBOLIC),
    "tanh": Function(np.tanh, "maxs*2 muls exp adds*2 div"),
    "asinh": Function(np.arcsinh, _AREA),
    "acosh": Function(np.arccosh, _AREA),
    "atanh": Function(np.arctanh, "adds*2 muls*2 div ln"),
    "erf": Function(_special("erf"), _RATIONAL),
    "erfinv": Function(_special("erfinv"), f"ln sqrt {_RATIONAL} {_RATIONAL} select"),
    "gamma": Function(_special("gamma"), f"{_RATIONAL} {_SINE} ln exp"),
    "lgamma": Function(_special("gammaln"), f"{_RATIONAL} {_SINE} ln*2"),
    "cyl_bessel_i0": Function(_special("i0"), f"exp sqrt {_RATIONAL} {_RATIONAL} select"),
    "hypot": Function(np.hypot, "mul*2 add sqrt"),
    "floor": Function(np.floor, "cast", takes_integers=True),
    "ceil": Function(np.ceil, "cast", takes_integers=True),
    "trunc": Function(np.trunc, "cast", takes_integers=True),
    "rint nearbyint": Function(np.rint, "cast", takes_integers=True),
    "round": Function(_round_half_away, "cast", takes_integers=True),
    "relu": Function(lambda x: np.maximum(x, 0), "relu", takes_integers=True),
    "copysign": Function(np.copysign, "bitwise*3"),
    "nextafter": Function(np.nextafter, "compare*2 select*2 add"),
    "ldexp": Function(lambda x, n: np.ldexp(x, n.astype(np.int32)), "muls exp mul"),
    "ilogb": Function(lambda x: np.frexp(x)[1] - 1, "shift adds", "int32"),
    "isnan": Function(np.isnan, "compare select", "int1"),
    "isinf": Function(np.isinf, _TEST, "int1"),
    "isfinited finitef": Function(np.isfinite, _TEST, "int1"),
    "signbit": Function(np.signbit, "shift", "int1"),
}
FUNCTIONS = {name: function for names, function in _GROUPS.items() for name in names.split()}
