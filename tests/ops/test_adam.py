"""AdamW against PyTorch."""

import numpy as np
import pytest
import torch

from npusim import Device
from npusim.base.errors import RefusedError


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(("product", "op"), [("a2", "ApplyAdamW"), ("950", "ApplyAdamWV2")])
def test_three_steps_match_pytorch(product, op, maximize):
    start, *grads = np.random.default_rng(0).standard_normal((4, 7, 999), dtype="f4")
    weights = torch.tensor(start)
    settings = {"lr": 0.1, "weight_decay": 0.3, "maximize": maximize}
    optimiser = torch.optim.AdamW([weights], **settings)
    device = Device(product)
    states = [device.upload(values) for values in (start, 0 * start, 0 * start)]
    for step, grad in enumerate(grads, 1):
        weights.grad = torch.tensor(grad)
        optimiser.step()
        device.call(op, *states, device.upload(grad), step, **settings)
    np.testing.assert_allclose(device.read(states[0]), weights.numpy(), atol=1e-5)
    assert [kernel.name for kernel in device.trace.calls[-1].kernels] == [op]


def test_step_zero_is_refused():
    device = Device("a2", timing_only=True)
    with pytest.raises(RefusedError, match="count from 1"):
        device.call("ApplyAdamW", *(device.empty([8], "float32") for _ in range(4)), 0)
