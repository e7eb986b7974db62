"""The device's own stream of random numbers: the CPU's generator, with a separate state."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from threading import RLock
from typing import Any

import torch

from npusim.frontends.pytorch.tensor_storage import card_at


class _DeviceGenerator(torch._C.Generator):
    """A CPU generator that says it is on the device, as the device draws with the CPU's ops."""

    device: torch.device = torch.device("npu")

    def clone_state(self) -> "_DeviceGenerator":
        return copy(self)

    def __reduce__(self) -> Any:
        return type(self), (), super().__reduce__()[2]


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(torch._C.Generator if cls is Generator else cls, instance)


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """Takes the place of `torch.Generator`, which asks C++ for a device's generator."""

    def __new__(cls, device: Any = "cpu") -> Any:
        place = torch.device(device)
        if place.type == "npu":
            card_at(place)
            return _DeviceGenerator()
        base: Any = torch._C.Generator
        return base.__new__(base if cls is Generator else cls, place)


generator = _DeviceGenerator().manual_seed(torch.initial_seed())
_swapping = RLock()


def install() -> None:
    torch.Generator = Generator  # type: ignore[misc]


@contextmanager
def device_stream() -> Iterator[None]:
    """Inside, CPU ops draw from the device's stream, and leave the host's as it was."""
    with _swapping:
        host_state = torch.get_rng_state()
        torch.set_rng_state(generator.get_state())
        try:
            yield
        finally:
            generator.set_state(torch.get_rng_state())
            torch.set_rng_state(host_state)
