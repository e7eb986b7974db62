"""`torch.npu.amp`."""

from functools import partial

import torch

GradScaler = partial(torch.GradScaler, "npu")


def autocast(
    enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
) -> torch.autocast:
    return torch.autocast("npu", dtype, enabled, cache_enabled)
