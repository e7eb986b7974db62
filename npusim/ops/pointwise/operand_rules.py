"""The dtype that an elementwise op computes in, as PyTorch has it, and its scalar operands."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened, working_dtype
from npusim.base.errors import InputError
from npusim.base.tensor import Scalar
from npusim.kernels.elementwise.table import Form, Rule
from npusim.ops import checks
from npusim.ops.promotion import converted, promote, rank

# Operands of these names are bool, and take no part in promotion.
MASKS = ("condition", "mask")
# An operand yields to those of a lower tier, unless it is of a higher kind.
TENSOR, DIMENSIONLESS, NUMBER = range(3)
_DEFAULTS = {"bool": dt.BOOL, "int": dt.INT64, "float": dt.FLOAT32, "complex": dt.COMPLEX64}


@lru_cache(maxsize=1024)
def computing_dtype(rule: Rule, operands: tuple[tuple[int, DType], ...]) -> DType:
    """The dtype to compute in, from each operand's tier and dtype."""
    dtype = _common(operands[:1] if rule.follows_first else operands)
    kinds = rule.kinds.split()
    cause = f"the operands are {dtype}; use a dtype of the kind {' or '.join(kinds)}"
    checks.require(dtype.kind in kinds, cause)
    return dt.FLOAT32 if rule.lifts and dtype.kind in ("bool", "int") else dtype


def _common(operands: tuple[tuple[int, DType], ...]) -> DType:
    tiers: dict[int, DType] = {}
    for tier, dtype in operands:
        own = _DEFAULTS[dtype.kind] if tier == NUMBER else dtype
        promoted = promote(tiers.get(tier, own), own)
        checks.require(promoted, f"{tiers.get(tier)} and {own} have no common dtype")
        tiers[tier] = promoted or own
    common, *weaker = (tiers[tier] for tier in sorted(tiers))
    for dtype in weaker:
        if (common.kind, dtype.kind) == ("float", "complex"):
            common = dt.COMPLEX128 if common is dt.FLOAT64 else dt.COMPLEX64
        elif rank(dtype) > rank(common):
            common = dtype
    return common


def meaning_of(
    form: Form, arguments: Mapping[str, Any], tiled: Sequence[str], dtype: DType
) -> Callable[..., Any]:
    """The function of the operands named in `tiled`, with all the other arguments fixed."""
    fixed = {n: _operand(form, n, arguments[n], dtype) for n in form.operands if n not in tiled}
    for name, default in form.settings.items():
        fixed[name] = _setting(name, arguments.get(name, default), default, dtype)
    return lambda *tiles: form.function(**dict(zip(tiled, tiles, strict=True)), **fixed)


def _operand(form: Form, name: str, value: Any, dtype: DType) -> Array:
    scalar = scalar_of(name, value)
    if name in MASKS:
        return converted(scalar, dt.BOOL)
    # A comparison rounds the number as the tensor was rounded; arithmetic keeps its digits.
    return widened(converted(scalar, dtype if form.rule.gives_bool else working_dtype(dtype)))


def scalar_of(name: str, value: Any) -> Scalar:
    try:
        return Scalar.of(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _setting(name: str, value: Any, default: Any, dtype: DType) -> Array:
    scalar = scalar_of(name, value)
    if isinstance(default, bool):
        return converted(scalar, dt.BOOL)
    checks.require_cast(name, scalar.dtype, "the dtype of the operands", dtype)
    return converted(scalar, working_dtype(dtype))
