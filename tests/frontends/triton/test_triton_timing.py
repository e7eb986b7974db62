"""The programs that Triton kernels become, and the shortcuts in timing them."""

import pytest
import torch

import npusim
from npusim.base.errors import NpusimWarning

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def scale(x, out, count, BLOCK: tl.constexpr, TURNS: tl.constexpr = 1, STRIDE: tl.constexpr = 1):
    for turn in range(TURNS):
        places = (tl.program_id(0) * TURNS + turn) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + places * STRIDE, places < count)
        tl.store(out + places, tl.exp(values), places < count)


@triton.jit
def pick_rows(table, indices, out, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, WIDTH)
    chosen = tl.load(indices + rows)
    values = tl.load(table + chosen[:, None] * WIDTH + columns[None, :])
    tl.store(out + rows[:, None] * WIDTH + columns[None, :], values)


def timed(count, block, turns=1, stride=1, multibuffer=True, **options):
    with npusim.Device("910b3", **{"timing_only": True} | options) as device:
        x, out = torch.empty(count * stride, device="npu"), torch.empty(count, device="npu")
        grid = (triton.cdiv(count, block * turns),)
        scale[grid](x, out, count, block, turns, stride, multibuffer=multibuffer)
    return device.trace.calls[-1]


def test_sampled_instances_take_the_time_of_all():
    sampled, with_values = timed(300_000, 1024), timed(300_000, 1024, timing_only=False)
    reference = timed(300_000, 1024, shortcuts=False)
    assert sampled.duration_us == with_values.duration_us
    assert sampled.duration_us == pytest.approx(reference.duration_us, rel=0.02)
    assert reference.kernels[0].read_bytes == 4 * 300_000 and not reference.all_hazards
    assert int(sampled.notes[0].split()[0]) < 10 and not with_values.notes


def test_each_instance_pays_a_prologue():
    few, many = (
        timed(40 * 64 * rounds, 64, overrides={"classes.triton.prologue_cycles": 18_000})
        for rounds in (10, 20)
    )
    # Ten more on each of 40 cores, at 1800 MHz.
    assert many.duration_us - few.duration_us == pytest.approx(10 * 10, rel=0.05)
    assert many.kernels[0].bound == "scalar"


def test_a_loop_overlaps_its_turns_only_with_two_copies():
    double, single = (timed(1 << 17, 8192, 16, multibuffer=m).kernels[0] for m in (True, False))
    assert (double.buffer_bytes["ub"], single.buffer_bytes["ub"]) == (4 * 32768, 2 * 32768)
    assert double.duration_us < 0.9 * single.duration_us
    first = scale.fn.__code__.co_firstlineno
    assert {("gm_to_ub", f"{__file__}:{first + 4}"), ("exp", f"{__file__}:{first + 5}")} <= set(
        double.labels
    )


def test_strides_cost_a_burst_for_each_element():
    dense, strided = (timed(4096, 4096, stride=stride).kernels[0] for stride in (1, 2))
    assert dense.read_bytes == strided.read_bytes
    assert strided.duration_us > dense.duration_us + 4096 * 4 / 1800


def test_a_dot_of_loads_stays_on_the_cube(device):
    @triton.jit
    def matmul(a, b, out):
        places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        total = tl.zeros((32, 32), tl.float32)
        for part in range(3):
            total += tl.dot(tl.load(a + part * 1024 + places), tl.load(b + part * 1024 + places))
        tl.store(out + places, total.to(tl.float16))

    a, b = torch.randn(2, 3, 32, 32).half()
    out = torch.empty(32, 32, dtype=torch.float16, device="npu")
    matmul[(1,)](a.npu(), b.npu(), out)
    (run,) = device.trace.calls[-1].kernels
    assert (run.unit, run.cube_flops, run.written_bytes) == ("cube", 3 * 2 * 32**3, 2048)
    torch.testing.assert_close(out.cpu(), (a.float() @ b.float()).sum(0).half())


def test_addresses_from_unknown_data_are_said_to_be_assumed():
    with npusim.Device("a2", timing_only=True) as device:
        table, out = torch.empty(2, 16, 64, device="npu")
        pick_rows[(1,)](table, torch.arange(16).npu(), out, 64)
        with pytest.warns(NpusimWarning, match="depends on 'indices'.*taken as 0"):
            pick_rows[(1,)](table, torch.empty(16, device="npu").exp().long(), out, 64)
    known, assumed = (call for call in device.trace.calls if call.op == "pick_rows")
    assert not known.notes and "'indices'" in assumed.notes[0]
    for call in (known, assumed):
        assert "addresses" in dict(call.kernels[0].labels)
        assert call.kernels[0].read_bytes == 16 * 8 + 16 * 64 * 4


def test_autotune_picks_by_simulated_time_and_stores_once(device):
    blocks = [{"BLOCK": block} for block in (64, 1 << 16, 4096, 256)]

    @triton.autotune([triton.Config(each) for each in blocks], key=["count"])
    @triton.jit
    def increment(x, count, BLOCK: tl.constexpr):
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + places, tl.load(x + places, places < count) + 1, places < count)

    def launch():
        increment[lambda meta: (triton.cdiv(160_000, meta["BLOCK"]),)](x, 160_000)

    x = torch.zeros(160_000).npu()
    time_ms = triton.testing.do_bench(launch)
    (call,) = (call for call in device.trace.calls if call.op == "increment")
    assert increment.best_config.kwargs == {"BLOCK": 4096}
    assert time_ms == call.duration_us / 1000 and (x.cpu() == 1).all()
