"""Which dtype an op computes in, and which casts are allowed."""

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Scalar

HALVES = (dt.FLOAT16, dt.BFLOAT16)
CORE_FLOATS = (*HALVES, dt.FLOAT32)
_RANKS = {"bool": 0, "int": 1, "float": 2, "complex": 3}
_LONERS = (dt.UINT16, dt.UINT32, dt.UINT64, dt.FLOAT8_E4M3, dt.FLOAT8_E5M2)


def rank(dtype: DType) -> int:
    return _RANKS[dtype.kind]


def promote(a: DType, b: DType) -> DType | None:
    """The dtype for two tensors, if they have one."""
    if a is b:
        return a
    if a in _LONERS or b in _LONERS:
        return None
    low, high = sorted((a, b), key=lambda dtype: (rank(dtype), dtype.size_bytes))
    if low is dt.FLOAT64:
        return dt.COMPLEX128
    if low.kind == high.kind and low.size_bytes == high.size_bytes:
        return dt.INT16 if low.kind == "int" else dt.FLOAT32
    return high


def torch_result(tensor: DType, scalar: DType) -> DType:
    """The dtype that PyTorch gives a tensor with a Python number."""
    if rank(scalar) <= rank(tensor):
        return tensor
    if scalar.kind == "complex":
        return dt.COMPLEX128 if tensor is dt.FLOAT64 else dt.COMPLEX64
    return dt.FLOAT32 if scalar.kind == "float" else dt.INT64


def can_cast(source: DType, target: DType) -> bool:
    """Narrowing is allowed; dropping to a lower kind is not."""
    return rank(source) <= rank(target)


def converted(scalar: Scalar | Number, dtype: DType) -> dt.Array:
    """A scalar in `dtype`, as the host converts it: floats round and integers wrap."""
    value = scalar.value if isinstance(scalar, Scalar) else scalar
    if isinstance(value, complex) and dtype.kind != "complex":
        value = value.real
    with np.errstate(all="ignore"):
        return np.array(value).astype(dtype.numpy)
