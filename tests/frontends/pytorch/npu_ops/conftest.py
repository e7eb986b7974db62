import pytest
import torch
from torch.utils._pytree import tree_map as mapped

from npusim import Device
from npusim.frontends.pytorch import torch_npu


def _moved(value, place):
    return mapped(lambda t: t.to(place) if isinstance(t, torch.Tensor) else t, value)


class _Functions:
    """torch_npu's functions on CPU tensors, which also get what is written in place.

    Each call is made without values too, and must then take the same time.
    """

    def __init__(self, product):
        self.product = product

    def __getattr__(self, name):
        def call(*args, **kwargs):
            times = []
            for timing_only in (True, False):
                with Device(self.product, timing_only=timing_only) as device:
                    pairs = []

                    def moved(t, pairs=pairs):
                        if isinstance(t, torch.Tensor):
                            pairs.append((t, t := t.detach().npu(), t._version))
                        return t

                    given = mapped(moved, (args, kwargs))
                    results = getattr(torch_npu, name)(*given[0], **given[1])
                    times.append(device.trace.total_us)
            assert times[0] == pytest.approx(times[1], rel=0.05)
            for own, on_device, version in pairs:
                if on_device._version > version:
                    own.copy_(on_device.cpu())
            return _moved(results, "cpu")

        return call


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def a2():
    return _Functions("a2")


@pytest.fixture
def newest():
    """A 950."""
    return _Functions("950")
