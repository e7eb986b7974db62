"""Descriptors of tensors, scalars, lists and arrays, checked only when an op uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npusim.base import dtypes
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Number, Shape, row_major
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.pointers import Pointer
from npusim.frontends.acl.state import report, returns_status

__all__ = [
    "aclCreateBoolArray",
    "aclCreateFloatArray",
    "aclCreateIntArray",
    "aclCreateScalar",
    "aclCreateScalarList",
    "aclCreateTensor",
    "aclCreateTensorList",
    "aclDataTypeSize",
    "aclDestroyBoolArray",
    "aclDestroyFloatArray",
    "aclDestroyIntArray",
    "aclDestroyScalar",
    "aclDestroyScalarList",
    "aclDestroyTensor",
    "aclDestroyTensorList",
    "aclFloat16ToFloat",
    "aclFloatToFloat16",
    "aclInitTensor",
    "aclScalar",
    "aclTensor",
    "aclTensorList",
]

DTYPES = {
    c.ACL_FLOAT: dtypes.FLOAT32,
    c.ACL_FLOAT16: dtypes.FLOAT16,
    c.ACL_INT8: dtypes.INT8,
    c.ACL_INT32: dtypes.INT32,
    c.ACL_UINT8: dtypes.UINT8,
    c.ACL_INT16: dtypes.INT16,
    c.ACL_UINT16: dtypes.UINT16,
    c.ACL_UINT32: dtypes.UINT32,
    c.ACL_INT64: dtypes.INT64,
    c.ACL_UINT64: dtypes.UINT64,
    c.ACL_DOUBLE: dtypes.FLOAT64,
    c.ACL_BOOL: dtypes.BOOL,
    c.ACL_COMPLEX64: dtypes.COMPLEX64,
    c.ACL_COMPLEX128: dtypes.COMPLEX128,
    c.ACL_BF16: dtypes.BFLOAT16,
    c.ACL_FLOAT8_E5M2: dtypes.FLOAT8_E5M2,
    c.ACL_FLOAT8_E4M3FN: dtypes.FLOAT8_E4M3,
}


@dataclass(eq=False)
class Descriptor:
    destroyed: bool = field(default=False, kw_only=True, repr=False)


@dataclass(eq=False)
class aclTensor(Descriptor):
    """A view that borrows `data`. The strides and the offset count elements."""

    shape: Shape
    data_type: int
    strides: Shape
    offset: int
    format: int
    storage_shape: Shape
    data: Pointer


@dataclass(eq=False)
class aclScalar(Descriptor):
    value: Number
    data_type: int


@dataclass(eq=False)
class Items(Descriptor):
    items: tuple[Any, ...]


class aclTensorList(Items):
    pass


class aclScalarList(Items):
    pass


class aclIntArray(Items):
    pass


class aclBoolArray(Items):
    pass


class aclFloatArray(Items):
    pass


def _dims(values: Sequence[int] | None) -> Shape:
    return () if values is None else tuple(int(value) for value in values)


def aclCreateTensor(
    viewDims: Sequence[int] | None,
    dataType: int,
    stride: Sequence[int] | None,
    offset: int,
    format: int,
    storageDims: Sequence[int] | None,
    tensorData: Pointer,
) -> aclTensor:
    """A null `stride` means row-major."""
    shape = _dims(viewDims)
    strides = _dims(stride)[: len(shape)] or row_major(shape)
    return aclTensor(shape, dataType, strides, int(offset), format, _dims(storageDims), tensorData)


@returns_status
def aclInitTensor(tensor: aclTensor | None, *description: Any) -> None:
    """Describe a tensor afresh, with the arguments of aclCreateTensor."""
    is_live = isinstance(tensor, aclTensor) and not tensor.destroyed
    require(is_live, "tensor is null or was destroyed", c.ACLNN_ERR_PARAM_NULLPTR)
    vars(tensor).update(vars(aclCreateTensor(*description)))


def aclCreateScalar(value: Any, dataType: int) -> aclScalar | None:
    """`value` is a number or a one-element array, and is held as a C variable of the type would."""
    if value is None:
        return None
    held = np.asarray(value)
    dtype = DTYPES.get(dataType)
    if held.size != 1 or not np.can_cast(held.dtype, np.complex128):
        problem = f"expected one number, got {value!r}"
    elif dtype and dtype.kind != "complex" and held.dtype.kind == "c":
        problem = f"{dtype} cannot hold the complex number {value!r}"
    else:
        with np.errstate(all="ignore"):
            return aclScalar((held.astype(dtype.numpy) if dtype else held).item(), dataType)
    report("aclCreateScalar", RefusedError(problem, c.ACLNN_ERR_PARAM_INVALID))
    return None


def aclCreateTensorList(value: Sequence[aclTensor | None] | None) -> aclTensorList | None:
    return None if value is None else aclTensorList(tuple(value))


def aclCreateScalarList(value: Sequence[aclScalar | None] | None) -> aclScalarList | None:
    return None if value is None else aclScalarList(tuple(value))


def aclCreateIntArray(value: Sequence[int] | None) -> aclIntArray | None:
    return None if value is None else aclIntArray(_dims(value))


def aclCreateBoolArray(value: Sequence[bool] | None) -> aclBoolArray | None:
    return None if value is None else aclBoolArray(tuple(map(bool, value)))


def aclCreateFloatArray(value: Sequence[float] | None) -> aclFloatArray | None:
    return None if value is None else aclFloatArray(tuple(np.array(value, np.float32).tolist()))


def _destroy(descriptor: object) -> int:
    if isinstance(descriptor, Descriptor):
        descriptor.destroyed = True
    if isinstance(descriptor, aclTensorList | aclScalarList):
        for member in descriptor.items:
            _destroy(member)
    return c.ACLNN_SUCCESS


def aclDestroyTensor(tensor: aclTensor | None) -> int:
    """The device memory stays allocated."""
    return _destroy(tensor)


def aclDestroyScalar(scalar: aclScalar | None) -> int:
    return _destroy(scalar)


def aclDestroyTensorList(array: aclTensorList | None) -> int:
    """Destroys the list's tensors too."""
    return _destroy(array)


def aclDestroyScalarList(array: aclScalarList | None) -> int:
    """Destroys the list's scalars too."""
    return _destroy(array)


def aclDestroyIntArray(array: aclIntArray | None) -> int:
    return _destroy(array)


def aclDestroyBoolArray(array: aclBoolArray | None) -> int:
    return _destroy(array)


def aclDestroyFloatArray(array: aclFloatArray | None) -> int:
    return _destroy(array)


def aclDataTypeSize(dataType: int) -> int:
    """The bytes of one element; 0 for a type that npusim does not hold."""
    return DTYPES[dataType].size_bytes if dataType in DTYPES else 0


def aclFloatToFloat16(value: float) -> int:
    """An aclFloat16 is the 16 bits, as an unsigned integer."""
    with np.errstate(over="ignore"):
        return int(np.float32(value).astype(np.float16).view(np.uint16))


def aclFloat16ToFloat(value: int) -> float:
    return float(np.uint16(value).view(np.float16))
