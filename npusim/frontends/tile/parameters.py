"""A kernel's parameter types, and the checks of a launch's arguments against them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, UINT16, UINT32, DType
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.frontends.tile.scalars import typed
from npusim.frontends.tile.tensors import GlobalTensor, Pointer
from npusim.frontends.tile.tiles import TensorLayout

Dimension = Enum("Dimension", ["DYNAMIC", "STATIC"])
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

    def __class_getitem__(cls, parts: tuple[Any, ...]) -> "TensorType":
        return cls(*parts)

    def fits(self, shape: tuple[int, ...]) -> bool:
        is_open = bool(self.shape) and self.shape[-1] is ...
        fixed = self.shape[:-1] if is_open else self.shape
        has_rank = len(shape) >= len(fixed) if is_open else len(shape) == len(fixed)
        pairs = zip(fixed, shape, strict=False)
        return has_rank and all(not isinstance(n, int) or n in (-1, found) for n, found in pairs)


def takes_tensor(annotation: object) -> bool:
    return isinstance(annotation, TensorType | PointerType)


def tensor_maker(name: str, annotation: Any, tensor: Tensor | None, dtype: DType | None) -> Maker:
    """`dtype` is the launch's choice for this parameter, if the kernel lets it choose."""
    is_pointer = isinstance(annotation, PointerType)
    if tensor is None:
        if not is_pointer:
            raise ArgumentError(f"'{name}' must be a tensor, not None")
        return lambda: None
    dtype = dtype or annotation.dtype
    # PyTorch makes these awkward or impossible, so their bytes may come in a tensor of any dtype.
    is_raw = dtype in (UINT16, UINT32) or (dtype.kind == "float" and dtype.size_bytes == 1)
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
        held = {
            f.name: _field(str(getattr(f.type, "__name__", f.type)), getattr(value, f.name))
            for f in fields(value)
        }
        return lambda: SimpleNamespace(**held)
    if not isinstance(value, int | float | np.number | np.bool_):
        raise ArgumentError(f"'{name}' must be a number or tiling data, not {type(value).__name__}")
    number = typed(value, annotation) if isinstance(annotation, DType) else value
    return lambda: number


def _field(annotation: str, value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(_field(annotation, item) for item in value)
    if annotation.startswith("bool"):
        return bool(value)
    return typed(value, FLOAT32) if annotation.startswith("float") else int(value)
