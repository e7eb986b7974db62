"""Comparisons, logical and bitwise ops, and selection. `table.define` describes an entry."""

import numpy as np

from npusim.kernels.elementwise import own_tiling
from npusim.kernels.elementwise.table import ANY, BITS, FIRST, REAL_TO_BOOL, TO_BOOL, Form, define

# A comparison gives one bit for each element, which a select widens.
_COMPARE = "compare select"

# fmt: off
define("Equal", _COMPARE,
       Form("EqTensor EqScalar", "eq", lambda self, other: self == other, TO_BOOL))
define("NotEqual", _COMPARE,
       Form("NeTensor NeScalar", "ne", lambda self, other: self != other, TO_BOOL),
       Form("LogicalXor", "logical_xor", lambda self, other: np.logical_xor(self, other), TO_BOOL))
define("Less", _COMPARE,
       Form("LtTensor LtScalar", "lt", lambda self, other: self < other, REAL_TO_BOOL))
define("LessEqual", _COMPARE,
       Form("LeTensor LeScalar", "le", lambda self, other: self <= other, REAL_TO_BOOL))
define("Greater", _COMPARE,
       Form("GtTensor GtScalar", "gt", lambda self, other: self > other, REAL_TO_BOOL))
define("GreaterEqual", _COMPARE,
       Form("GeTensor GeScalar", "ge", lambda self, other: self >= other, REAL_TO_BOOL))
define("IsNan", _COMPARE, Form("IsNan", "isnan", lambda self: np.isnan(self), TO_BOOL))
define("IsInf", "abs compares select", Form("IsInf", "isinf", lambda self: np.isinf(self), TO_BOOL))
define("IsPosInf", "compares select",
       Form("IsPosInf", "isposinf", lambda self: self == np.inf, REAL_TO_BOOL))
define("IsNegInf", "compares select",
       Form("IsNegInf", "isneginf", lambda self: self == -np.inf, REAL_TO_BOOL))
define("LogicalNot", "bitwise", Form("LogicalNot", "logical_not", lambda self: self == 0, TO_BOOL))
define("LogicalAnd", "bitwise",
       Form("LogicalAnd", "logical_and", lambda self, other: np.logical_and(self, other), TO_BOOL))
define("LogicalOr", "bitwise",
       Form("LogicalOr", "logical_or", lambda self, other: np.logical_or(self, other), TO_BOOL))
define("Invert", "bitwise", Form("BitwiseNot", "bitwise_not", lambda self: ~self, BITS))
define("BitwiseAnd", "bitwise",
       Form("BitwiseAndTensor BitwiseAndScalar", "bitwise_and", lambda self, other: self & other,
            BITS))
define("BitwiseOr", "bitwise",
       Form("BitwiseOrTensor BitwiseOrScalar", "bitwise_or", lambda self, other: self | other,
            BITS))
define("BitwiseXor", "bitwise*4",
       Form("BitwiseXorTensor BitwiseXorScalar", "bitwise_xor", lambda self, other: self ^ other,
            BITS))
define("SelectV2 Select", "compares select",
       Form("SWhere", "where", lambda condition, self, other: np.where(condition, self, other),
            ANY))
define("MaskedFill", "compares select",
       Form("MaskedFillTensor MaskedFillScalar", "masked_fill",
            lambda self, mask, value: np.where(mask, value, self), FIRST))
define("DropOutDoMask DropOutDoMaskV3", "muls select", tiler=own_tiling.drop_out)
# fmt: on
