"""A repeated aten call skips its translation, and must not show it."""

import pytest
import torch
from torch.testing import assert_close

import npusim

STEPS = [
    lambda x, y: x + y,
    lambda x, y: x + x,
    lambda x, y: x * 2,
    lambda x, y: x[1:] * y[:-1],
    lambda x, y: x[:-1] * y[1:],
    lambda x, y: x.t() @ y,
    lambda x, y: torch.cat([x, y, x]),
    lambda x, y: x.half(),
    lambda x, y: x.t().clone(),
    lambda x, y: x.int() * 2,
    lambda x, y: x.int() * 2.0,
    lambda x, y: (x > y).float(),
]


def run(**options):
    torch.manual_seed(0)
    with npusim.Device("a2", **options) as device:
        for _ in range(3):
            x, y = 10 * torch.randn(2, 8, 8)
            on_device = x.npu(), y.npu()
            for step in STEPS:
                result, expected = step(*on_device), step(x, y)
                assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
                if not device.timing_only:
                    assert_close(result.cpu(), expected, rtol=1e-3, atol=1e-3)
    return [(c.op, c.source, c.arguments, c.outputs) for c in device.trace.calls]


@pytest.mark.parametrize("timing_only", [False, True])
def test_repeats_are_the_calls_that_a_translation_makes(timing_only):
    assert run(timing_only=timing_only) == run(timing_only=timing_only, shortcuts=False)


def test_a_switch_still_counts_after_a_repeat():
    with npusim.Device("a2", timing_only=True) as device:
        x = torch.randn(1024, 1024, device="npu")
        for is_allowed in (False, False, True, False):
            torch.npu.matmul.allow_hf32 = is_allowed
            x @ x
    _, plain, quick, again = (call.duration_us for call in device.trace.calls[-4:])
    assert quick < 0.8 * plain
    assert again == pytest.approx(plain, rel=0.02)
