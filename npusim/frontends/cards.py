"""The cards of one host: which there are, which is current, and copies between them."""

from npusim.base.errors import InputError
from npusim.base.limits import MAX_DEVICES
from npusim.base.tensor import Tensor
from npusim.device import Device, current_device
from npusim.device.device import default_devices


def check_count(name: str, count: object, most: int = MAX_DEVICES) -> None:
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"{name} is {count!r}; give a whole number from 1 to {most}")


def beside(first: Device, index: int) -> Device:
    """Another card of the same product and host."""
    device = Device(first.product, timing_only=first.timing_only, beside=first)
    device.index = index
    device.memory.move_to(index)
    return device


def cards() -> list[Device]:
    """Those that `install` made. Any other device is alone in its host while it is current."""
    device = current_device()
    return [*default_devices()] if device in default_devices() else [device]


def no_such_card() -> str:
    count = len(cards())
    there = "only device 0" if count == 1 else f"devices 0 to {count - 1}"
    return f"this run has {there}. Ask for more with `npusim exec --devices N`"


def time_copy(
    source: Device, read: Tensor, target: Device, written: Tensor, /, **labels: str
) -> None:
    """It starts when the current streams of both cards are free, and occupies both."""
    marks = [device.timeline.mark(device.stream) for device in (target, source)]
    ends = (source, "HcclSend", read, target), (target, "HcclRecv", written, source)
    for (device, op, tensor, peer), mark in zip(ends, marks, strict=True):
        device.timeline.wait(device.stream, mark)
        device.call(op, tensor, device.index, peer.index, **labels)  # type: ignore[arg-type]
