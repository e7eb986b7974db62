"""Importing this sends what a script asks of `cuda` to `npu`."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from npusim.frontends.pytorch import npu

_NAMES = """
    Event Stream current_device current_stream default_stream device_count empty_cache
    get_device_name get_device_properties is_available is_bf16_supported is_current_stream_capturing
    manual_seed manual_seed_all max_memory_allocated max_memory_reserved mem_get_info
    memory_allocated memory_reserved memory_stats reset_peak_memory_stats set_device stream
    synchronize
"""


def _renamed(value: Any) -> Any:
    if isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda":
        return torch.device(str(value).replace("cuda", "npu"))
    return value


def _redirected(function: Any) -> Any:
    if isinstance(function, type):
        return function
    return lambda *args, **kwargs: function(
        *map(_renamed, args), **{key: _renamed(value) for key, value in kwargs.items()}
    )


class _Redirect(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.cuda:
            func = torch.Tensor.npu  # type: ignore[attr-defined]
        return _redirected(func)(*args, **(kwargs or {}))


for _name in _NAMES.split():
    setattr(torch.cuda, _name, _redirected(getattr(npu, _name)))
torch.cuda.amp.autocast = npu.amp.autocast  # type: ignore[misc, assignment]
torch.cuda.amp.GradScaler = npu.amp.GradScaler  # type: ignore[misc, assignment]
_Redirect().__enter__()  # type: ignore[no-untyped-call]
