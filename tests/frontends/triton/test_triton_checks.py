"""What is refused, and what is reported."""

import pytest
import torch

import npusim
from npusim.base.errors import (
    BufferOverflowError,
    InputError,
    NpusimWarning,
    ProgramError,
    RefusedError,
)

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    for start in range(0, count, BLOCK):
        places = start + tl.arange(0, BLOCK)
        left = tl.load(x + places, places < count)
        right = tl.load(y + places, places < count)
        tl.store(out + places, left + right, places < count)


@triton.jit
def fill(out, step, IS_ATOMIC: tl.constexpr = False):
    pointers = out + tl.program_id(0) * step + tl.arange(0, 8)
    if IS_ATOMIC:
        tl.atomic_add(pointers, 1.0)
    else:
        tl.store(pointers, 1.0)


def test_an_overflow_is_refused_before_anything_is_stored(device):
    x, out = torch.ones(40_000).npu(), torch.zeros(40_000).npu()
    with pytest.raises(BufferOverflowError) as caught:
        add[(1,)](x, x, out, 40_000, BLOCK=16384)
    message = str(caught.value)
    # Two loads of 64 KiB, each twice; the sum takes the place of one.
    assert "needs 262144 B" in message and "has 196608 B" in message
    assert message.count("2 x 65536 B = 131072 B") == 2
    assert f"{__file__}:{add.fn.__code__.co_firstlineno + 4}" in message
    assert "BLOCK=8192 (131072 B)" in message and "multibuffer=False it needs 131072 B" in message
    assert "estimate" in message and not out.cpu().any()
    add[(1,)](x, x, out, 40_000, BLOCK=16384, multibuffer=False)
    assert (out.cpu() == 2).all()


@pytest.mark.parametrize("block", [11_600, 13_200])
def test_near_the_limit_it_only_warns(device, block):
    x, out = torch.ones(40_000).npu(), torch.zeros(40_000).npu()
    with pytest.warns(NpusimWarning, match=f"may overflow .* needs {16 * block} B"):
        add[(1,)](x, x, out, 40_000, BLOCK=block)
    assert (out.cpu() == 2).all()


def test_a_grid_past_the_limit(monkeypatch):
    with npusim.Device("a2", timing_only=True) as device:
        out = torch.empty(8 << 16, device="npu")
        with pytest.raises(RefusedError, match=r"65536 instances.* at most 65535"):
            fill[(1 << 16,)](out, 8)
        monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
        fill[(1 << 16,)](out, 8)
    assert device.trace.calls[-1].kernels[0].written_bytes == pytest.approx(out.nbytes, rel=0.01)


@pytest.mark.parametrize("timing_only", [False, True])
def test_faults_in_memory_belong_to_their_own_launch(timing_only):
    with npusim.Device("a2", timing_only=timing_only) as device:
        out = torch.empty(30, device="npu")
        for grid, step, is_atomic in ((4, 8, False), (3, 7, False), (3, 8, False), (3, 7, True)):
            fill[(grid,)](out, step, is_atomic)
    outside, race, *sound = (call.all_hazards for call in device.trace.calls[-4:])
    assert sound == [[], []]
    assert [hazard.kind for hazard in outside + race] == ["out-of-bounds", "write-after-write"]
    assert "instance 3 reaches element 30 of 'out', which holds 30" in outside[0].message
    assert "instances 0 and 1 both store element 7 of 'out'" in race[0].message


def test_bad_launches_say_what_to_change(device):
    @triton.jit
    def branching(out):
        if tl.arange(0, 4) > 1:
            tl.store(out, 1.0)

    out = torch.empty(8, device="npu")
    with pytest.raises(InputError, match=r"'out'.*\.npu\(\)"):
        fill[(1,)](torch.empty(8), 8)
    with pytest.raises(InputError, match="one to three counts"):
        fill[4](out, 8)
    with pytest.raises(InputError, match="'step'"):
        fill[(1,)](out)
    with pytest.raises(ProgramError, match=r"test_triton_checks\.py:\d+: .*tl\.where"):
        branching[(1,)](out)
    with npusim.Device("910"), pytest.raises(RefusedError, match="--product a2"):
        fill[(1,)](torch.empty(8, device="npu"), 8)


def test_another_version_of_triton_is_refused_at_launch(monkeypatch):
    from npusim.frontends.triton import internals

    monkeypatch.setattr(triton, "__version__", "9.0.0")
    monkeypatch.setattr(triton.JITFunction, "run", triton.JITFunction.run)
    assert internals.refuse_unfit_version()
    with pytest.raises(InputError, match=r"9\.0\.0 is installed.*npusim\[triton\]"):
        fill.run(grid=(1,))
