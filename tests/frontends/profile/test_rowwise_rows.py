"""Row-wise rows of a profile: the bytes that they move, counted by hand."""

import pytest

from npusim import Device
from npusim.base import dtypes as dt
from npusim.frontends.profile.estimating import estimate_rows
from npusim.frontends.profile.profile_row import Operand, Row
from npusim.product import load_product

X, HALF = (96, 256), (96, 128)
FULL = 96 * 256 * 4


def call_of(kind, inputs, outputs):
    operands = (tuple(Operand(s, dt.FLOAT32, "ND") for s in side) for side in (inputs, outputs))
    (estimate,) = estimate_rows([Row(1, kind, kind, "", *operands, None)], load_product("a2"))
    assert estimate.basis == "modelled", estimate.call.notes
    return estimate.call


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "written_bytes"),
    [
        ("SoftmaxV2", [X], [X], FULL),
        ("LogSoftmaxGrad", [X, X], [X], FULL),
        ("SwiGlu", [X], [HALF], FULL // 2),
        ("SwiGluGrad", [HALF, X], [X], FULL),
        ("RotaryMul", [X, (1, 256), (1, 256)], [X], FULL),
        ("ApplyRotaryPosEmb", [(1, 96, 1, 256)] * 2 + [HALF] * 2, [X, X], 2 * FULL),
        ("InplaceAddRmsNorm", [X, X, (256,)], [X, (96, 1), X], 2 * FULL + 96 * 4),
        ("LayerNormV3", [X, (256,), (256,)], [X, (96, 1), (96, 1)], FULL + 96 * 8),
        ("LayerNormXBackpropV3", [X, X, (96, 1), (96, 1), (256,)], [X], FULL),
        ("LayerNormBetaGammaBackpropV2", [X, X], [(256,), (256,)], 256 * 8),
        ("DynamicQuant", [X], [X, (96,)], FULL // 4 + 96 * 4),
        ("ReduceSum", [(4, 6, 10)], [(6,)], (24 + 6) * 4),
        ("ReduceMeanD", [X], [(1, 256)], 256 * 4),
        ("MoeGatingTopK", [X], [(96, 8), (96, 8)], 2 * 96 * 8 * 4),
    ],
)
def test_written_bytes(kind, inputs, outputs, written_bytes):
    kernels = call_of(kind, inputs, outputs).kernels
    assert sum(kernel.written_bytes for kernel in kernels) == pytest.approx(written_bytes)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("aclnnSwiGlu", [(2000, 2050)]),
        ("aclnnRmsNormGrad", [(3000, 512), (3000, 512), (3000,), (512,)]),
        ("MoeGatingTopK", [(4000, 256)]),
    ],
)
def test_shortcuts_keep_the_time(op, shapes):
    times_us = []
    for shortcuts in (True, False):
        device = Device("a2", timing_only=True, shortcuts=shortcuts)
        options = {"k": 8} if op == "MoeGatingTopK" else {}
        device.call(op, *(device.empty(shape, dt.FLOAT32) for shape in shapes), **options)
        assert not device.trace.hazards
        times_us.append(device.trace.calls[-1].duration_us)
    assert times_us[0] == pytest.approx(times_us[1], rel=0.03)
