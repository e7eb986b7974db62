"""A warning for the front ends that, unlike PyTorch, have no values to supply."""

import warnings

from npusim.base.errors import NpusimWarning
from npusim.device import Device


def warn_if_valueless(device: Device) -> None:
    """Call it after an op. Some programs give timing alone, and leave their outputs unwritten."""
    call = device.last_call
    if call.values == "host" and not device.timing_only:
        message = f"{call.op} gives timing alone: its outputs hold no computed values"
        warnings.warn(message, NpusimWarning, 3)
