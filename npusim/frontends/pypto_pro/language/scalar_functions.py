"""Typed constants, and functions of scalars."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.base.dtypes import DType
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.scalars import promoted, typed
from npusim.frontends.pypto_pro.tracing.indices import Index


@export()
class Scalar:
    """Only for annotations; `const` makes a value."""

    def __class_getitem__(cls, dtype: DType) -> DType:
        return dtype


@export()
def const(value: float, dtype: DType) -> Any:
    require(isinstance(value, int | float), f"pl.const takes a number, not {value!r}")
    is_scalar = isinstance(dtype, DType) and (dtype.kind != "float" or dtype.size_bytes > 1)
    require(is_scalar, f"a scalar cannot be {dtype}; use an integer type, FP16, BF16 or FP32")
    return typed(value, dtype)


def _extreme(choose: Callable[[Any, Any], Any], lhs: Any, rhs: Any) -> Any:
    name = choose.__name__
    cause = f"pl.{name} takes two integers or two floats; for tiles use pl.{name}imum"
    kinds = int | Index, float
    require(any(isinstance(lhs, kind) and isinstance(rhs, kind) for kind in kinds), cause)
    return promoted(choose(lhs, rhs), lhs, rhs)


NAMES.update({pick.__name__: takes_indices(partial(_extreme, pick)) for pick in (min, max)})
