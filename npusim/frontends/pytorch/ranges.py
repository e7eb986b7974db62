"""A Python number that a tensor's dtype cannot hold is an error wherever it is one on the CPU.

Which arguments PyTorch checks, and against which dtype, differs from op to op. So the CPU is asked,
with tiny tensors, in the rare call that has such a number.
"""

import math
from functools import cache
from typing import Any

import torch

from npusim.frontends.pytorch.operands import Operands, mapped, tensors_in

# The CPU has other rules for a fill of one element, so longer axes keep two.
_MOST_LENGTH = 2


def require_in_range(operands: Operands) -> None:
    numbers = [scalar.item() for scalar in operands.on_host if not scalar.ndim]
    for position, name in _scalar_parameters(operands.op):
        is_positional = position < len(operands.args)
        given = operands.args[position] if is_positional else operands.kwargs.get(name)
        numbers += given if isinstance(given, list) else [] if given is None else [given]
    if not numbers or operands.signature.random:
        return
    ranges = {_range_of(tensor.dtype) for tensor in tensors_in(operands.args)}
    parts = [part for number in numbers for part in (number.real, number.imag)]
    if all(low <= part <= high for low, high in ranges for part in parts):
        return
    args, kwargs = mapped(_tiny, (operands.args, operands.kwargs))
    try:
        with torch._C._DisableAutocast():
            operands.op(*args, **kwargs)
    except Exception as error:
        # Any other error may be due to the tiny tensors. The call itself finds a true one.
        if "without overflow" in str(error):
            raise RuntimeError(f"{operands.signature.name}: {error}") from None


@cache
def _scalar_parameters(op: Any) -> list[tuple[int, str]]:
    return [(n, a.name) for n, a in enumerate(op._schema.arguments) if "number" in str(a.type)]


@cache
def _range_of(dtype: torch.dtype) -> tuple[float, float]:
    if dtype is torch.bool:
        return -math.inf, math.inf
    limits = (torch.finfo if dtype.is_floating_point or dtype.is_complex else torch.iinfo)(dtype)
    return limits.min, limits.max


def _tiny(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not isinstance(value, torch.Tensor) or (value.is_cpu and not value.ndim):
        return value
    shape = [min(length, _MOST_LENGTH) for length in value.shape]
    return torch.zeros(shape, dtype=value.dtype, device="cpu")
