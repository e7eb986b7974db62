"""Element types, and their names in each ecosystem."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from npusim.base.errors import InputError, suggest

Array = NDArray[Any]
Kind = Literal["bool", "int", "float", "complex"]


@dataclass(frozen=True, eq=False, slots=True)
class DType:
    """One element type. There is one instance of each, so compare with `is`."""

    name: str
    numpy: np.dtype[Any]
    kind: Kind
    size_bytes: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_of, (self.name,)

    # The vendor's kernel languages ask a dtype these, under these names.
    def bits(self) -> int:
        return 4 if self.name.startswith(("int4", "float4")) else 8 * self.size_bytes

    def is_float(self) -> bool:
        return self.kind == "float"

    def is_int(self) -> bool:
        return self.kind == "int"

    def is_signed(self) -> bool:
        return self.is_int() and self.numpy.kind == "i"

    def is_unsigned(self) -> bool:
        return self.is_int() and self.numpy.kind == "u"

    def to_string(self) -> str:
        short = self.name.replace("bfloat", "bf").replace("float", "fp").replace("_", "")
        return self.name if self.name == "float64" else short

    def to_c_type_string(self) -> str:
        special = {"float16": "half", "float32": "float", "bool": "bool"}
        return special.get(self.name, f"{self.name.removesuffix('fn')}_t")

    get_bit, is_signed_int, is_unsigned_int = bits, is_signed, is_unsigned


DTYPES: dict[str, DType] = {}
_SPELLINGS: dict[str, DType] = {}


def _define(scalar_type: Any, kind: Kind, spellings: str = "") -> DType:
    numpy = np.dtype(scalar_type)
    dtype = DTYPES[numpy.name] = DType(numpy.name, numpy, kind, numpy.itemsize)
    _SPELLINGS.update(dict.fromkeys([numpy.name.replace("_", ""), *spellings.split()], dtype))
    return dtype


BOOL = _define(np.bool_, "bool", "boolean")
INT8 = _define(np.int8, "int", "i8 char")
UINT8 = _define(np.uint8, "int", "u8 byte")
INT16 = _define(np.int16, "int", "i16 short")
UINT16 = _define(np.uint16, "int", "u16")
INT32 = _define(np.int32, "int", "i32 int")
UINT32 = _define(np.uint32, "int", "u32")
INT64 = _define(np.int64, "int", "i64 long")
UINT64 = _define(np.uint64, "int", "u64")
FLOAT16 = _define(np.float16, "float", "f16 fp16 half")
BFLOAT16 = _define(ml_dtypes.bfloat16, "float", "bf16")
FLOAT32 = _define(np.float32, "float", "f32 fp32 float single")
FLOAT64 = _define(np.float64, "float", "f64 fp64 double")
COMPLEX64 = _define(np.complex64, "complex", "c64 cfloat")
COMPLEX128 = _define(np.complex128, "complex", "c128 cdouble")
FLOAT8_E4M3 = _define(ml_dtypes.float8_e4m3fn, "float", "float8e4m3 fp8e4m3fn fp8e4m3 fp8 float8")
FLOAT8_E5M2 = _define(ml_dtypes.float8_e5m2, "float", "fp8e5m2")
# No product lists these, as no core computes in them. The library moves them, or uses the AI CPU.
WIDE_UNSIGNED = (UINT16, UINT32, UINT64)

# A module, a prefix of the vendor's enums, C's `_t`, and whatever parts the words.
_DECORATION = re.compile(r"^(\w+\.)*(acl_|dt_)?|_t$|[_-]")


def dtype_of(spec: object) -> DType:
    """The dtype for a DType, a NumPy dtype, or a name as any ecosystem spells it."""
    if isinstance(spec, DType):
        return spec
    if isinstance(spec, np.dtype | type):
        spec = np.dtype(spec).name
    name = _DECORATION.sub("", str(spec).strip().lower())
    if name not in _SPELLINGS:
        raise InputError(f"unknown dtype '{spec}'. {suggest(name, DTYPES)}")
    return _SPELLINGS[name]


# Speed trick: NumPy converts float16 in software, which takes twice as long as looking it up.
_FLOAT16_VALUES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
_TABLE_FROM = 2048


def widened(values: Array) -> Array:
    """Floats narrower than 32 bits as float32, which is what the cores compute in."""
    if values.itemsize >= 4 or values.dtype.kind in "biu":
        return values
    if values.dtype == np.float16 and values.size >= _TABLE_FROM and values.flags.c_contiguous:
        return _FLOAT16_VALUES.take(values.view(np.uint16), mode="wrap")
    return values.astype(np.float32)


def working_dtype(dtype: DType) -> DType:
    """Narrow floats are computed in float32."""
    return FLOAT32 if dtype.kind == "float" and dtype.size_bytes < 4 else dtype
