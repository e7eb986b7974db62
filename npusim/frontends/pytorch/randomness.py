"""The device's own stream of random numbers: the CPU's generator, with a separate state."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import torch

generator = torch.Generator("cpu").manual_seed(torch.initial_seed())
_swapping = RLock()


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
