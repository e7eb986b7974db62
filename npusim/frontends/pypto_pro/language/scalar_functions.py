"""Typed constants, functions of scalars, and what a dtype tells of itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npusim.base.dtypes import DType
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.scalars import extreme, typed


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
    require(
        any(isinstance(lhs, kind) and isinstance(rhs, kind) for kind in (int, float)),
        f"pl.{name} takes two integers or two floats; for tiles use pl.{name}imum",
    )
    return extreme(choose, lhs, rhs)


NAMES.update(min=partial(_extreme, min), max=partial(_extreme, max))


def _short_name(dtype: DType) -> str:
    names = (name for name, known in NAMES.items() if known is dtype and name.startswith("DT_"))
    return next(names, dtype.name).removeprefix("DT_").lower()


def _c_name(dtype: DType) -> str:
    special = {"fp16": "half", "fp32": "float", "bool": "bool", "fp8e4m3fn": "float8_e4m3_t"}
    return special.get(_short_name(dtype), f"{dtype.name}_t")


_QUERIES: dict[str, Callable[[DType], object]] = {
    "get_bit bits": lambda dtype: 8 * dtype.size_bytes,
    "is_float": lambda dtype: dtype.kind == "float",
    "is_int": lambda dtype: dtype.kind == "int",
    "is_signed_int is_signed": lambda dtype: dtype.kind == "int" and dtype.numpy.kind == "i",
    "is_unsigned_int is_unsigned": lambda dtype: dtype.kind == "int" and dtype.numpy.kind == "u",
    "to_string": _short_name,
    "to_c_type_string": _c_name,
}
# `pl.DT_*` are the simulator's own dtypes, which gain these only with the language.
for _names, _query in _QUERIES.items():
    for _name in _names.split():
        setattr(DType, _name, _query)
