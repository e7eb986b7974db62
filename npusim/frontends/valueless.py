"""The values of ops whose kernels give timing alone."""

import warnings

from npusim.base.errors import NpusimWarning
from npusim.device import Device
from npusim.ops.fused.hosted import Hosted


def supply_values(device: Device, results: object) -> None:
    """Call it after an op. It has the op compute its values, or warns that the op has none."""
    call = device.last_call
    if call.values != "host" or device.timing_only:
        return
    if isinstance(results, Hosted):
        results.supply(device.memory.array)
    else:
        message = f"{call.op} gives timing alone: its outputs hold no computed values"
        warnings.warn(message, NpusimWarning, 3)
