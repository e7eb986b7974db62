"""A product with its memory, clock and trace, on which ops are launched."""

from npusim.device.device import Device, current_device

__all__ = ["Device", "current_device"]
