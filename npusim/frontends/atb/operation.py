"""`torch_atb.Operation`: from a parameter object and a list of tensors to an Elewise op."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from npusim.base.errors import InputError, OutOfMemoryError
from npusim.base.tensor import Tensor
from npusim.device import current_device
from npusim.frontends import arrays
from npusim.frontends.acl import enum_values as constants
from npusim.frontends.atb.params import AclDataType, ElewiseParam, ElewiseType
from npusim.frontends.capturing import recorded
from npusim.ops.atb import rules
from npusim.ops.atb.rules import ElewiseError, Status
from npusim.ops.registry import find_op

_VENDOR_TEXTS = {
    "create": "Failed to create operation: ",
    "conversion": "",
    "infer_shape": "call operation_->InferShape fail: ",
    "setup": "call operation_->Setup fail: ",
}
_INPUTS = ("x", "y", "scale", "offset")
# The 8-bit floats have no member in AclDataType, but their numbers reach the library.
_DTYPE_NAMES = {int(member): member.name for member in AclDataType} | {
    constants.ACL_HIFLOAT8: "ACL_HIFLOAT8",
    constants.ACL_FLOAT8_E5M2: "ACL_FLOAT8_E5M2",
    constants.ACL_FLOAT8_E4M3FN: "ACL_FLOAT8_E4M3FN",
}


@contextmanager
def _as_the_vendor_raises() -> Iterator[None]:
    try:
        yield
    except ElewiseError as error:
        cause = f"{error.args[0]} (status {error.status})"
        raise RuntimeError(_VENDOR_TEXTS[error.stage] + cause) from None
    except InputError as error:
        raise RuntimeError(str(error)) from None


class Operation:
    """One Elewise type, with its parameters as they were when the operation was made."""

    def __init__(self, param: ElewiseParam) -> None:
        if not isinstance(param, ElewiseParam):
            raise TypeError(f"Operation takes an ElewiseParam, not {param!r}")
        kind = param.elewise_type
        with _as_the_vendor_raises():
            rules.require(
                ElewiseType.ELEWISE_CAST <= kind <= ElewiseType.ELEWISE_TANH,
                "create",
                Status.INVALID_PARAM,
                f"elewise_type is {kind!r}; set it to one of the 20 types, such as ELEWISE_ADD",
            )
            rules.check_product(current_device().product, kind.name)
        self._op = kind.name
        taken = find_op(self._op).signature.parameters
        settings = vars(param.muls_param) | vars(param.quant_param)
        settings["out_tensor_type"] = _DTYPE_NAMES.get(param.out_tensor_type, "unknown")
        self._settings = {name: value for name, value in settings.items() if name in taken}
        self._input_num = sum(name in taken for name in _INPUTS)

    @property
    def name(self) -> str:
        return "ElewiseOperation"

    @property
    def input_num(self) -> int:
        return self._input_num

    @property
    def output_num(self) -> int:
        if self._op != ElewiseType.ELEWISE_DYNAMIC_QUANT.name:
            return 1
        return 3 if self._settings["asymmetric"] else 2

    def __repr__(self) -> str:
        return f"op name: {self.name}, input_num: {self.input_num}, output_num: {self.output_num}"

    def forward(self, tensors: Sequence[Any], /) -> list[Any]:
        """New npu tensors for npu tensors, or arrays for NumPy arrays (None if timing-only)."""
        torch = sys.modules.get("torch")
        kinds = (np.ndarray, torch.Tensor) if torch else (np.ndarray,)
        if not isinstance(tensors, list | tuple) or not any(
            all(isinstance(tensor, kind) for tensor in tensors) for kind in kinds
        ):
            raise TypeError("forward takes one list: of npu tensors, or of NumPy arrays")
        with _as_the_vendor_raises():
            for tensor in tensors:
                rules.check_rank(tensor.ndim)
            cause = f"{self._op} takes {self.input_num} inputs, not {len(tensors)}"
            counted = len(tensors) == self.input_num
            rules.require(counted, "infer_shape", Status.INVALID_IN_TENSOR_NUM, cause)
            if not isinstance(tensors[0], np.ndarray):
                return self._on_torch(tensors)
            results = arrays.call(self._op, *tensors, **self._settings)
        if results is None:
            return [None] * self.output_num
        return results if isinstance(results, list) else [results]

    @recorded
    def _on_torch(self, tensors: Sequence[Any]) -> list[Any]:
        from npusim.frontends.pytorch import activate

        activate()
        from npusim.frontends.pytorch import labels
        from npusim.frontends.pytorch import tensor_storage as storage

        # An omitted offset is often written as torch.tensor([]), and left on the host.
        if len(tensors) == 3 and not tensors[2].numel():
            tensors = tensors[:2]
        device = storage.common_device([storage.block_of(tensor) for tensor in tensors])
        inputs = [storage.describe(tensor) for tensor in tensors]
        try:
            results = labels.call(device, self._op, *inputs, **self._settings)
        except OutOfMemoryError as error:
            raise storage.torch_error(error) from None
        results = [results] if isinstance(results, Tensor) else results
        return [storage.from_descriptor(device, result) for result in results]
