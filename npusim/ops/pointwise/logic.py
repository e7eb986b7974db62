"""Comparisons, logical and bitwise ops, and selection. `table.define` describes an entry."""

import numpy as np

from npusim.ops.pointwise.rules import ANY, BITS, FIRST, REAL_TO_BOOL, TO_BOOL
from npusim.ops.pointwise.table import define

# A comparison gives one bit for each element, which a select widens.
_COMPARE = "compare select"

# fmt: off
define("EqTensor EqScalar", "Equal", "eq", lambda self, other: self == other, _COMPARE, TO_BOOL)
define("NeTensor NeScalar", "NotEqual", "ne", lambda self, other: self != other, _COMPARE, TO_BOOL)
define("LtTensor LtScalar", "Less", "lt", lambda self, other: self < other, _COMPARE, REAL_TO_BOOL)
define("LeTensor LeScalar", "LessEqual", "le", lambda self, other: self <= other,
       _COMPARE, REAL_TO_BOOL)
define("GtTensor GtScalar", "Greater", "gt", lambda self, other: self > other,
       _COMPARE, REAL_TO_BOOL)
define("GeTensor GeScalar", "GreaterEqual", "ge", lambda self, other: self >= other,
       _COMPARE, REAL_TO_BOOL)

define("IsNan", "IsNan", "isnan", lambda self: np.isnan(self), _COMPARE, TO_BOOL)
define("IsInf", "IsInf", "isinf", lambda self: np.isinf(self), "abs compares select", TO_BOOL)
define("IsPosInf", "IsPosInf", "isposinf", lambda self: self == np.inf,
       "compares select", REAL_TO_BOOL)
define("IsNegInf", "IsNegInf", "isneginf", lambda self: self == -np.inf,
       "compares select", REAL_TO_BOOL)

define("LogicalNot", "LogicalNot", "logical_not", lambda self: self == 0, "bitwise", TO_BOOL)
define("LogicalAnd", "LogicalAnd", "logical_and", lambda self, other: np.logical_and(self, other),
       "bitwise", TO_BOOL)
define("LogicalOr", "LogicalOr", "logical_or", lambda self, other: np.logical_or(self, other),
       "bitwise", TO_BOOL)
define("LogicalXor", "NotEqual", "logical_xor", lambda self, other: np.logical_xor(self, other),
       _COMPARE, TO_BOOL)

define("BitwiseNot", "Invert", "bitwise_not", lambda self: ~self, "bitwise", BITS)
define("BitwiseAndTensor BitwiseAndScalar", "BitwiseAnd", "bitwise_and",
       lambda self, other: self & other, "bitwise", BITS)
define("BitwiseOrTensor BitwiseOrScalar", "BitwiseOr", "bitwise_or",
       lambda self, other: self | other, "bitwise", BITS)
define("BitwiseXorTensor BitwiseXorScalar", "BitwiseXor", "bitwise_xor",
       lambda self, other: self ^ other, "bitwise*4", BITS)

define("SWhere", "SelectV2", "where",
       lambda condition, self, other: np.where(condition, self, other), "compares select", ANY)
define("MaskedFillTensor MaskedFillScalar", "MaskedFill", "masked_fill",
       lambda self, mask, value: np.where(mask, value, self), "compares select", FIRST)
# fmt: on
