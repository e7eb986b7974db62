"""A launch's arguments, as the interpreter's values and the device's operands."""

import inspect
import numbers
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np
import triton.language as tl

from npusim.base.dtypes import UINT8
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.frontends.triton import internals
from npusim.frontends.triton.memory import Operand


class Arguments:
    """Keywords that the kernel does not name are `options` for the compiler."""

    def __init__(
        self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        from npusim.frontends.pytorch import tensor_storage

        self._storage, self._kernel = tensor_storage, function.__name__
        signature = inspect.signature(function)
        parameters = signature.parameters
        self.options = {name: value for name, value in kwargs.items() if name not in parameters}
        try:
            bound = signature.bind(*args, **{n: v for n, v in kwargs.items() if n in parameters})
        except TypeError as error:
            raise InputError(f"{self._kernel}: {error}") from None
        bound.apply_defaults()
        self.given = {name: internals.unwrapped(value) for name, value in bound.arguments.items()}
        self.operands: list[Operand] = []
        self.blocks: list[tensor_storage.Block] = []
        self.constants: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        for name, value in self.given.items():
            annotation = parameters[name].annotation
            if "constexpr" in str(annotation) and not hasattr(value, "data_ptr"):
                self.constants[name] = value
            else:
                self.values[name] = self._converted(name, value, annotation)
        self.device = tensor_storage.common_device(self.blocks)

    def _converted(self, name: str, value: Any, annotation: Any = None) -> Any:
        if hasattr(value, "data_ptr"):
            return self._pointer(name, value)
        if isinstance(value, tuple):
            items = [self._converted(f"{name}[{i}]", item) for i, item in enumerate(value)]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, np.ndarray | list | Mapping):
            found = type(value).__name__
            raise InputError(
                f"{self._kernel}: '{name}' must be an npu tensor or a number, not {found}"
            )
        if not isinstance(value, numbers.Real):
            return value
        if isinstance(annotation, tl.dtype) and not annotation.is_ptr():
            return internals.scalar(value, annotation)
        if not isinstance(value, numbers.Integral):
            return internals.scalar(value, tl.float32)
        wide = tl.int32 if -(1 << 31) <= int(value) < 1 << 31 else tl.int64
        dtype = tl.int1 if isinstance(value, bool) else tl.uint64 if int(value) >> 63 > 0 else wide
        return internals.scalar(value, dtype)

    def _pointer(self, name: str, value: Any) -> Any:
        tensor, dtype = internals.reinterpreted(value), internals.element_dtype(value.dtype)
        if tensor.device.type != "npu":
            raise InputError(
                f"{self._kernel}: Pointer argument '{name}' cannot be accessed from Triton "
                f"(cpu tensor?); move it with .npu()"
            )
        if dtype is None:
            raise InputError(f"{self._kernel}: '{name}' is {value.dtype}, which Triton lacks")
        block, view = self._storage.block_of(tensor), self._storage.describe(tensor)
        storage = Tensor.at(block.address, UINT8, (block.size_bytes,))
        has_values = block.known or not block.device.timing_only
        self.operands.append(Operand(name, view._replace(origin=view.address), storage, has_values))
        self.blocks.append(block)
        return internals.scalar(view.address, tl.pointer_type(dtype), len(self.operands) - 1)
