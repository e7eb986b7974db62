"""Checks of arguments that many ops share. Each refuses with the vendor's status."""

from npusim.base.dtypes import DType
from npusim.base.errors import PARAM_INVALID, InputError, RefusedError
from npusim.base.errors import require as require
from npusim.base.tensor import Tensor
from npusim.base.tensor import broadcast_shape as broadcast_shape
from npusim.base.tensor import require_shape as require_shape
from npusim.ops.promotion import can_cast

INNER_NULLPTR = 561103
MAX_RANK = 8


def require_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            found = "a list" if isinstance(value, list | tuple) else repr(value)
            raise InputError(f"{name} must be one tensor, not {found}")


def require_cast(name: str, source: DType, role: str, target: DType) -> None:
    if not can_cast(source, target):
        raise RefusedError(f"{name} ({source}) cannot be cast to {role} ({target})", PARAM_INVALID)
