"""Which timing-only devices answer a read with stand-in values, and the reads so far."""

import warnings
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from npusim.base.errors import NpusimWarning
from npusim.device import Device

_reads: WeakKeyDictionary[Device, Counter[tuple[str, str, str]]] = WeakKeyDictionary()


def allow(device: Device) -> None:
    _reads[device] = Counter()


def are_allowed(device: Device) -> bool:
    return device in _reads


def record(device: Device, dtype: str) -> None:
    """Note that the latest call read stand-in values of this dtype."""
    call, reads = device.last_call, _reads[device]
    is_first = not reads
    reads[call.source, call.op, dtype] += 1
    if is_first:
        message = (
            f"{call.source} reads values that a timing-only run does not compute. This read and "
            "later ones get stand-ins, so what the script prints or saves means nothing; "
            "--strict makes such a read an error"
        )
        warnings.warn(message, NpusimWarning, stacklevel=1)


def entries(device: Device) -> list[dict[str, Any]]:
    return [
        {"source": source, "op": op, "dtype": dtype, "count": count}
        for (source, op, dtype), count in _reads.get(device, {}).items()
    ]
