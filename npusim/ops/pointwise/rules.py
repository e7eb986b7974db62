"""The dtypes that an elementwise op takes, computes in and gives, as PyTorch has them."""

from functools import lru_cache
from typing import NamedTuple

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.ops import checks
from npusim.ops.promotion import promote, rank


class Rule(NamedTuple):
    # The kinds that the operands' common dtype may be of.
    kinds: str
    # Whether bool and integer operands become float32.
    lifts: bool = False
    gives_bool: bool = False
    # Whether the first operand alone decides the dtype.
    follows_first: bool = False


ANY = Rule("bool int float complex")
NUMBERS = Rule("int float complex")
ORDERED = Rule("bool int float")
REALS = Rule("int float")
FLOATS = Rule("float")
BITS = Rule("bool int")
TO_FLOAT = ANY._replace(lifts=True)
REAL_TO_FLOAT = ORDERED._replace(lifts=True)
TO_BOOL = ANY._replace(gives_bool=True)
REAL_TO_BOOL = ORDERED._replace(gives_bool=True)
FIRST = ANY._replace(follows_first=True)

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
