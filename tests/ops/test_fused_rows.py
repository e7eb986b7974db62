"""Gates, rotations and fused norms, against PyTorch on the CPU."""

import pytest
import torch
from torch.nn import functional

from npusim import Device, Tiling
from npusim.base.errors import RefusedError
from tests.ops.test_rows import assert_all_same, call

every_case = pytest.mark.parametrize(
    ("product", "shape", "tiling"),
    [
        ("a2", (3, 5, 4, 14), Tiling()),
        ("a2", (1, 3, 2, 4100), Tiling()),
        ("a2", (2, 3, 2, 300), Tiling(64, 1, 3)),
        ("950", (2, 9, 3, 128), Tiling()),
    ],
)


def randoms(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def assert_quantises(device, y, scale, expected):
    step = expected.abs().amax(-1) / 127
    assert_all_same(device, scale, step, 1e-4)
    assert (torch.tensor(device.read(y)) - expected / step[..., None]).abs().max() < 0.501


def normed(x, gamma):
    return functional.rms_norm(x, gamma.shape, gamma, 1e-6)


@every_case
def test_swiglu_and_its_gradient(product, shape, tiling):
    device, (x,) = Device(product), randoms(shape)
    gate, value = x.requires_grad_().chunk(2, -1)
    y = functional.silu(gate) * value
    (dy,) = randoms(y.shape)
    assert_all_same(device, call(device, "aclnnSwiGlu", x, tiling=tiling), y, 1e-5)
    dx = call(device, "aclnnSwiGluGrad", dy, x, tiling=tiling)
    assert_all_same(device, dx, torch.autograd.grad(y, x, dy)[0], 1e-5)
    assert not device.trace.hazards


@every_case
def test_rotation_and_its_gradient(product, shape, tiling):
    device, table = Device(product), (1, shape[1], 1, shape[3])
    x, dy, cos, sin = randoms(shape, shape, table, table)
    first, second = x.requires_grad_().chunk(2, -1)
    y = x * cos + torch.cat([-second, first], -1) * sin
    name = "aclnnRotaryPositionEmbedding"
    assert_all_same(device, call(device, name, x, cos, sin, tiling=tiling), y, 1e-5)
    dx = call(device, f"{name}Grad", dy, cos, sin, tiling=tiling)
    assert_all_same(device, dx, torch.autograd.grad(y, x, dy)[0], 1e-5)


def test_interleaved_rotation_multiplies_complex_numbers():
    device, (x, angles) = Device("a2"), randoms((1, 5, 1, 8), (1, 5, 1, 4))
    rotated = torch.view_as_complex(x.view(1, 5, 1, 4, 2)) * torch.exp(1j * angles)
    cos, sin = (t.repeat_interleave(2, -1) for t in (angles.cos(), angles.sin()))
    y = call(device, "aclnnRotaryPositionEmbedding", x, cos, sin, 1)
    assert_all_same(device, y, torch.view_as_real(rotated).flatten(3), 1e-5)


@every_case
def test_norms_of_a_sum(product, shape, tiling):
    device, (a, b, gamma, smooth) = Device(product), randoms(shape, shape, shape[-1], shape[-1])
    y, _, x = call(device, "aclnnAddRmsNorm", a, b, gamma, tiling=tiling)
    assert_all_same(device, (y, x), (normed(a + b, gamma), a + b), 1e-5)
    # In sixteenths, so that the sum is exact in float16.
    halves = [((t * 16).round() / 16).half() for t in (a, b, gamma, smooth)]
    y, x, scale = call(device, "aclnnAddRmsNormDynamicQuant", *halves, tiling=tiling)
    a, b, gamma, smooth = (t.float() for t in halves)
    assert_all_same(device, x, (a + b).half())
    # A 950 stores the norm before it quantises.
    norm = normed(a + b, gamma).to(torch.float16 if product == "950" else torch.float32)
    assert_quantises(device, y, scale, norm.float() * smooth)
    assert not device.trace.hazards


@every_case
def test_quantisation(product, shape, tiling):
    device, width = Device(product), shape[-1]
    x, columns, rows, smooth = randoms(shape, width, shape[:-1], width // 2)
    results = call(device, "aclnnDynamicQuant", x.half(), columns.half(), tiling=tiling)
    assert_quantises(device, *results, x.half().float() * columns.half().float())
    x = (x * 5).int()
    value, gate = (x * columns * rows[..., None]).chunk(2, -1)
    results = call(device, "aclnnDequantSwigluQuant", x, columns, rows, smooth, tiling=tiling)
    assert_quantises(device, *results, functional.silu(gate) * value * smooth)


def test_an_odd_axis_is_refused():
    with pytest.raises(RefusedError, match="must be even"):
        call(Device("a2"), "aclnnSwiGlu", torch.ones(2, 3))
