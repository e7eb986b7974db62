"""The values of ops whose kernels give timing alone."""

import warnings
from typing import Any

from npusim.base.errors import NpusimWarning
from npusim.device import Device
from npusim.ops.fused.hosted import Hosted


def with_values(device: Device, results: Any) -> Any:
    """The results of the latest op, which computes their values. If it cannot, this warns."""
    call = device.last_call
    if isinstance(results, Hosted):
        if not device.timing_only:
            results.supply(device.memory.array)
        return results[0] if len(results) == 1 else tuple(results)
    if call.values == "host" and not device.timing_only:
        message = f"{call.op} gives timing alone: its outputs hold no computed values"
        warnings.warn(message, NpusimWarning, 3)
    return results
