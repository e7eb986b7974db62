"""The programs that Triton kernels become, and the shortcuts in timing them."""

import pytest
import torch

import npusim
from npusim.base.errors import NpusimWarning, ProgramError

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


def traced(count, block, turns=1, stride=1, multibuffer=True, **options):
    with npusim.Device("910b3", **{"timing_only": True} | options) as device:
        x, out = torch.empty(count * stride, device="npu"), torch.empty(count, device="npu")
        grid = (triton.cdiv(count, block * turns),)
        scale[grid](x, out, count, block, turns, stride, multibuffer=multibuffer)
    return device.trace


def timed(*args, **kwargs):
    return traced(*args, **kwargs).calls[-1]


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


@pytest.mark.parametrize(
    ("block", "turns", "multibuffer", "kind", "words"),
    [
        (4096, 1, True, "tiles", "Each of 1,024 instances pays a prologue"),
        (1024, 16, True, "tiles", "too little to hide their latency"),
        (2048, 8, False, "tiles", "too little to hide their latency"),
        (8192, 16, False, "buffers", "multibuffer=True"),
    ],
)
@pytest.mark.parametrize("timing_only", [True, False])
def test_an_explained_gain_is_that_of_the_edit(block, turns, multibuffer, kind, words, timing_only):
    found = traced(
        1 << 22, block, turns, multibuffer=multibuffer, timing_only=timing_only
    ).explain()
    (edit,) = (each for each in found.suggestions if each.kind == kind)
    factor = edit.settings.get("tile_factor", 1)
    multibuffer |= kind == "buffers"
    edited = timed(1 << 22, block * factor, max(1, turns // factor), multibuffer=multibuffer)
    assert edit.duration_us == pytest.approx(edited.duration_us, rel=0.1)
    assert words in str(edit)


def test_the_prologue_has_the_kernels_line():
    found = traced(1 << 20, 128).explain()
    assert next(iter(found.sources_us)) == f"{__file__}:{scale.fn.__code__.co_firstlineno}"
    assert found.cause == "scalar" and "loops over elements" not in str(found)


def test_a_gather_of_single_elements_is_explained():
    @triton.jit
    def gather(x, indices, out):
        places = tl.program_id(0) * 512 + tl.arange(0, 512)
        tl.store(out + places, tl.load(x + tl.load(indices + places)))

    with npusim.Device("a2") as device:
        x, out = torch.zeros(2, 48 * 512).npu()
        gather[(48,)](x, torch.arange(48 * 512).npu(), out)
    assert "load whole rows" in str(device.trace.explain("gather"))


def test_a_kernel_may_ask_for_two_buffers_of_one_value():
    from triton.language.extra.cann import extension

    @triton.jit
    def kernel(x, out, size: tl.constexpr):
        for turn in range(4):
            values = tl.load(x + turn * 1024 + tl.arange(0, 1024))
            extension.multibuffer(values, size)
            tl.store(out + turn * 1024 + tl.arange(0, 1024), tl.exp(values))

    with npusim.Device("950") as device:
        x, out = torch.zeros(2, 4096).npu()
        kernel[(1,)](x, out, 2)
        with pytest.raises(ProgramError, match="the size 2, not 3"):
            kernel[(1,)](x, out, 3)
    # Two of the load, and one of the result.
    assert device.trace.calls[-1].kernels[0].buffer_bytes["ub"] == 3 * 4096


@pytest.mark.parametrize("hinted", ["load", "store"])
def test_the_discrete_access_hint_moves_elements_one_by_one(hinted):
    from triton.language.extra.cann import extension

    @triton.jit
    def kernel(x, out, hinted: tl.constexpr):
        values = tl.load(x + tl.arange(0, 4096))
        doubled = values + values
        if hinted:
            extension.compile_hint(values if hinted == "load" else doubled, "mayDiscretememaccess")
        tl.store(out + tl.arange(0, 4096), doubled)

    with npusim.Device("910b3", overrides={"scalar.element_cycles": 36}) as device:
        x, out = torch.rand(2, 4096).npu()
        for each in ("", hinted):
            kernel[(1,)](x, out, each)
        plain, slow = device.trace.calls[-2:]
        assert torch.equal(out.cpu(), 2 * x.cpu())
    assert slow.duration_us - plain.duration_us == pytest.approx(4096 * 36 / 1800, rel=0.03)
    assert slow.kernels[0].bound == "scalar" and not slow.all_hazards


def test_a_dot_waits_for_the_elements_that_the_vector_cores_gather(device):
    @triton.jit
    def kernel(a, indices, out):
        places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        picked = tl.load(a + tl.load(indices + places))
        tl.store(out + places, tl.dot(picked, tl.load(a + places)))

    a, out = torch.ones(32, 32).half().npu(), torch.empty(32, 32, device="npu")
    kernel[(1,)](a, torch.arange(1024).int().npu(), out)
    (run,) = device.trace.calls[-1].kernels
    rows = device.trace.instructions
    gathers, (matmul,) = (rows[rows.instruction == name].start_us for name in ("gather", "matmul"))
    assert len(gathers) == 2 and matmul > gathers.max()
    assert max(run.pipe_busy, key=run.pipe_busy.get) == "vector.S" and not run.hazards
