"""The parameter classes and enumerations of torch_atb."""

import json
import operator
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import suggest
from npusim.frontends.acl import enum_values as constants
from npusim.ops.promotion import converted


class _Enumeration(IntEnum):
    """As the vendor's bindings have them: printed by name, and made from any number."""

    __str__ = Enum.__str__

    @classmethod
    def _missing_(cls, value: Any) -> Self:
        member = int.__new__(cls, operator.index(value))
        member._name_, member._value_ = "???", value
        return member


class AclDataType(_Enumeration):
    """The aclDataType values that torch_atb has a name for."""

    ACL_DT_UNDEFINED = constants.ACL_DT_UNDEFINED
    ACL_FLOAT = constants.ACL_FLOAT
    ACL_FLOAT16 = constants.ACL_FLOAT16
    ACL_INT8 = constants.ACL_INT8
    ACL_INT32 = constants.ACL_INT32
    ACL_UINT8 = constants.ACL_UINT8
    ACL_INT16 = constants.ACL_INT16
    ACL_UINT16 = constants.ACL_UINT16
    ACL_UINT32 = constants.ACL_UINT32
    ACL_INT64 = constants.ACL_INT64
    ACL_UINT64 = constants.ACL_UINT64
    ACL_DOUBLE = constants.ACL_DOUBLE
    ACL_BOOL = constants.ACL_BOOL
    ACL_STRING = constants.ACL_STRING
    ACL_COMPLEX64 = constants.ACL_COMPLEX64
    ACL_COMPLEX128 = constants.ACL_COMPLEX128
    ACL_BF16 = constants.ACL_BF16
    ACL_INT4 = constants.ACL_INT4
    ACL_UINT1 = constants.ACL_UINT1
    ACL_COMPLEX32 = constants.ACL_COMPLEX32


class ElewiseType(_Enumeration):
    ELEWISE_UNDEFINED = 0
    ELEWISE_CAST = 1
    ELEWISE_MULS = 2
    ELEWISE_COS = 3
    ELEWISE_SIN = 4
    ELEWISE_NEG = 5
    ELEWISE_QUANT = 6
    ELEWISE_LOGICAL_NOT = 7
    ELEWISE_ADD = 8
    ELEWISE_MUL = 9
    ELEWISE_REALDIV = 10
    ELEWISE_LOGICAL_AND = 11
    ELEWISE_LOGICAL_OR = 12
    ELEWISE_LESS = 13
    ELEWISE_GREATER = 14
    ELEWISE_SUB = 15
    ELEWISE_EQUAL = 16
    ELEWISE_QUANT_PER_CHANNEL = 17
    ELEWISE_DEQUANT_PER_CHANNEL = 18
    ELEWISE_DYNAMIC_QUANT = 19
    ELEWISE_TANH = 20


class _Struct:
    """Fields hold what a C struct would: a copy of the value, in the field's own type."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __setattr__(self, name: str, value: Any) -> None:
        fields, owner = self.__dataclass_fields__, type(self).__name__
        if name not in fields:
            raise AttributeError(f"{owner} has no attribute '{name}'. {suggest(name, fields)}")
        kind = fields[name].type
        if kind is float and isinstance(value, Real):
            value = float(converted(float(value), FLOAT32))
        elif kind is bool and isinstance(value, int | np.bool_):
            value = bool(value)
        elif kind is int and isinstance(value, int | np.integer) and -(2**31) <= value < 2**31:
            value = int(value)
        elif kind is int or not isinstance(value, kind):
            wanted = "a 32-bit int" if kind is int else kind.__name__
            raise TypeError(f"{owner}.{name} takes {wanted}, not {value!r}")
        super().__setattr__(name, deepcopy(value))


@dataclass(eq=False)
class QuantParam(_Struct):
    input_scale: float = 1.0
    asymmetric: bool = False
    input_offset: int = 0


@dataclass(eq=False)
class MulsParam(_Struct):
    var_attr: float = 0.0


@dataclass(eq=False, repr=False)
class ElewiseParam(_Struct):
    elewise_type: ElewiseType = ElewiseType.ELEWISE_UNDEFINED
    quant_param: QuantParam = field(default_factory=QuantParam)
    muls_param: MulsParam = field(default_factory=MulsParam)
    out_tensor_type: AclDataType = AclDataType.ACL_DT_UNDEFINED

    ElewiseType = ElewiseType
    QuantParam = QuantParam
    MulsParam = MulsParam

    def __repr__(self) -> str:
        document = {
            "elewiseType": int(self.elewise_type),
            "mulsParam": {"varAttr": self.muls_param.var_attr},
            "outTensorType": int(self.out_tensor_type),
            "quantParam": {
                "asymmetric": self.quant_param.asymmetric,
                "inputOffset": self.quant_param.input_offset,
                "inputScale": self.quant_param.input_scale,
            },
        }
        return f"ElewiseParam: {json.dumps(document, separators=(',', ':'))}"
