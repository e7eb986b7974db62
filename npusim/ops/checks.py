"""Checks of arguments that many ops share. Each refuses with the vendor's status."""

import numpy as np

from npusim.base.dtypes import DType
from npusim.base.errors import InputError, RefusedError
from npusim.base.tensor import Shape, Tensor
from npusim.ops.promotion import can_cast

PARAM_INVALID = 161002
INNER_NULLPTR = 561103
MAX_RANK = 8


def require(condition: object, cause: str, status: int = PARAM_INVALID) -> None:
    if not condition:
        raise RefusedError(cause, status)


def require_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            found = "a list" if isinstance(value, list | tuple) else repr(value)
            raise InputError(f"{name} must be one tensor, not {found}")


def require_cast(name: str, source: DType, role: str, target: DType) -> None:
    if not can_cast(source, target):
        raise RefusedError(f"{name} ({source}) cannot be cast to {role} ({target})", PARAM_INVALID)


def require_rank(name: str, tensor: Tensor) -> None:
    require(tensor.ndim <= MAX_RANK, f"{name} has {tensor.ndim} dimensions; the most is {MAX_RANK}")


def require_shape(name: str, tensor: Tensor, shape: Shape) -> None:
    if tensor.shape != shape:
        message = f"{name} has shape {list(tensor.shape)}, but must have {list(shape)}"
        raise RefusedError(message, PARAM_INVALID)


def broadcast_shape(*tensors: Tensor, status: int = PARAM_INVALID) -> Shape:
    shapes = list(dict.fromkeys(tensor.shape for tensor in tensors))
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise RefusedError(f"the shapes {listed} do not broadcast", status) from None
