"""`torch.npu.FloatTensor` and its kin, which older scripts call to make a tensor."""

from typing import Any

import torch


class _TensorType(type):
    dtype: torch.dtype

    def __call__(cls, *args: Any) -> Any:
        """From lengths or from values."""
        if all(isinstance(arg, int | torch.Size) for arg in args):
            return torch.empty(*args or (0,), dtype=cls.dtype, device="npu")
        (values,) = args
        return torch.tensor(values, dtype=cls.dtype, device="npu")

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, torch.Tensor) and (x.device.type, x.dtype) == ("npu", cls.dtype)


_NAMES = """
    BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor
    LongTensor ShortTensor
"""
TENSOR_TYPES = {
    name: _TensorType(name, (), {"dtype": getattr(torch, name).dtype}) for name in _NAMES.split()
}
