"""A kernel's parameter types, and the checks of a launch's arguments against them."""

import re
import reprlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

import numpy as np

from npusim.base.dtypes import UINT16, UINT32, DType
from npusim.base.errors import InputError, NpusimWarning
from npusim.base.tensor import Tensor
from npusim.frontends.pypto_pro.namespace import Unknown
from npusim.frontends.pypto_pro.scalars import FIELD_DTYPES, typed
from npusim.frontends.pypto_pro.tensors import GlobalTensor, Pointer
from npusim.frontends.pypto_pro.tiles import TensorLayout

Dimension = Enum("Dimension", ["DYNAMIC", "STATIC"])
_MAX_FIELD_LENGTH = 2048
# Makes one core's own copy of an argument.
Maker = Callable[[], Any]


class ArgumentError(InputError, TypeError):
    """A launch's arguments do not fit the kernel's parameters."""


@dataclass
class PointerType:
    dtype: DType

    def __class_getitem__(cls, dtype: DType) -> "PointerType":
        return cls(dtype)


@dataclass
class TensorType:
    shape: list[Any]
    dtype: DType
    layout: TensorLayout | None = None

    def __class_getitem__(cls, parts: tuple[Any, ...]) -> Any:
        return next((part for part in parts if type(part) is Unknown), None) or cls(*parts)

    def fits(self, shape: tuple[int, ...]) -> bool:
        is_open = bool(self.shape) and self.shape[-1] is ...
        fixed = self.shape[:-1] if is_open else self.shape
        has_rank = len(shape) >= len(fixed) if is_open else len(shape) == len(fixed)
        pairs = zip(fixed, shape, strict=False)
        return has_rank and all(not isinstance(n, int) or n in (-1, found) for n, found in pairs)


def takes_tensor(annotation: object) -> bool:
    return isinstance(annotation, TensorType | PointerType)


def static_lengths(annotation: Any, argument: Any) -> tuple[int, ...]:
    """The lengths of an argument that are constants of the compiled kernel."""
    pairs = zip_longest(getattr(argument, "shape", ()), getattr(annotation, "shape", ()))
    is_tensor = isinstance(annotation, TensorType)
    return tuple(n for n, kind in pairs if is_tensor and kind not in (Dimension.DYNAMIC, -1))


def as_stored(annotation: Any, argument: object) -> Any:
    """A tensor that `npu_format_cast` labelled as NZ keeps its bytes row-major."""
    storage = argument.untyped_storage() if hasattr(argument, "untyped_storage") else None
    if isinstance(annotation, TensorType) and getattr(storage, "is_fractal_nz", False):
        return TensorType(annotation.shape, annotation.dtype)
    return annotation


def warn_if_strided(kernel: str, name: str, annotation: Any, argument: Any) -> None:
    """A pointer or a layout may account for a torch view's strides; a plain tensor cannot."""
    is_plain = isinstance(annotation, TensorType) and annotation.layout in (None, TensorLayout.ND)
    if is_plain and hasattr(argument, "is_contiguous") and not argument.is_contiguous():
        message = (
            f"{kernel}: '{name}' is not contiguous, and a kernel gets only its address and shape, "
            "as on the device. Unless the kernel sets the strides itself, pass .contiguous()"
        )
        warnings.warn(message, NpusimWarning, stacklevel=1)


def tensor_maker(name: str, annotation: Any, tensor: Tensor | None, dtype: DType | None) -> Maker:
    """`dtype` is the launch's choice for this parameter, if the kernel lets it choose."""
    is_pointer = isinstance(annotation, PointerType)
    if tensor is None:
        if not is_pointer:
            raise ArgumentError(f"'{name}' must be a tensor, not None")
        return lambda: None
    dtype = dtype or annotation.dtype
    # PyTorch supports these dtypes poorly, so their bytes may come in a tensor of any dtype.
    is_raw = dtype in (UINT16, UINT32) or dtype.bits() < (16 if dtype.is_float() else 8)
    if not (is_pointer or is_raw or tensor.dtype is dtype):
        raise ArgumentError(
            f"dtype mismatch: '{name}' is {tensor.dtype}, but the kernel takes {dtype}"
        )
    if is_pointer:
        return lambda: Pointer(tensor, tensor.address, dtype)
    if not annotation.fits(tensor.shape):
        wanted = ", ".join(
            getattr(n, "name", "..." if n is ... else str(n)) for n in annotation.shape
        )
        raise ArgumentError(
            f"shape mismatch: '{name}' is {list(tensor.shape)}, but the kernel takes [{wanted}]"
        )
    pointer = Pointer(tensor, tensor.address, dtype)
    return lambda: GlobalTensor(pointer, tensor.shape, layout=annotation.layout)


def value_maker(name: str, annotation: Any, value: Any) -> Maker:
    """For a scalar, or tiling data."""
    if is_dataclass(value) and not isinstance(value, type):
        if is_dataclass(annotation) and type(value).__name__ != getattr(annotation, "__name__", ""):
            raise ArgumentError(f"'{name}' must be the kernel's own tiling class, not {value!r}")
        held = {}
        for each in fields(value):
            held[each.name] = _field(f"{name}.{each.name}", each.type, getattr(value, each.name))
        return lambda: SimpleNamespace(**held)
    if not isinstance(value, int | float | np.number | np.bool_):
        raise ArgumentError(f"'{name}' must be a number or tiling data, not {type(value).__name__}")
    number = typed(value, annotation) if isinstance(annotation, DType) else value
    return lambda: number


def _field(name: str, annotation: Any, value: Any) -> Any:
    """Array annotations such as `int[4]` exist only as text."""
    text = str(getattr(annotation, "__name__", annotation)).strip("'\"")
    match = re.fullmatch(r"(int|float|bool)(?:\[(\d+)\])?", text)
    if not match or not 0 < int(match[2] or 1) <= _MAX_FIELD_LENGTH:
        raise ArgumentError(
            f"'{name}' is declared {text}; use int, float, bool, or an array of 1 to "
            f"{_MAX_FIELD_LENGTH} of them, as in int[4]"
        )
    if np.shape(value) != ((int(match[2]),) if match[2] else ()):
        raise ArgumentError(f"'{name}' is declared {text}, but holds {reprlib.repr(value)}")
    dtype = FIELD_DTYPES[match[1]]
    return tuple(typed(item, dtype) for item in value) if match[2] else typed(value, dtype)
