"""Times, against hand calculations and against what no chip could beat."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim import Device, load_product
from npusim.base.dtypes import FLOAT16
from npusim.base.tensor import Space, Tensor
from npusim.calibration.microbenchmarks import add_kernel, run_add, run_copy
from npusim.program import Compute, Copy, Loop, Program, SetFlag, Step, WaitFlag, group_blocks

MIB = 1 << 20
PRODUCTS = [load_product(name) for name in ("910", "910b2", "910b4", "950pr", "950dt")]
# Round figures, so that each expected time can be worked out in the head.
ROUND = load_product(
    "910b2",
    {
        "clock": "1 GHz",
        "dma.gm_to_ub": {"rate": "100 B/cycle", "miss_rate": "50 B/cycle", "latency": "100 ns"},
        "hbm": {
            "bandwidth": "1 TB/s",
            "efficiency": 1.0,
            "latency": "200 ns",
            "first_miss": "0 us",
        },
        "l2": {"size": "8 MiB", "usable": 1.0},
        "transfers": {"burst_overhead": "16 B"},
        "launch": {"base": "1 us", "per_core": "10 ns", "first_core_share": 0.5},
        "classes.elementwise": {"code": "1 B", "prologue_cycles": 0},
        "launch.fetch_rate": "1e9 B/cycle",
        "scalar": dict.fromkeys(
            ("issue_cycles", "transfer_cycles", "flag_cycles", "loop_cycles"), 0
        ),
        "vector": {"startup_cycles": 20, "bank_conflict_cycles": 1, "ragged_cycles": 16},
    },
)


def ub(address, elements):
    return Tensor.at(address, FLOAT16, (elements,), space=Space.UB)


def launch(device, stream, inputs=(), outputs=(), cores=1):
    groups = group_blocks([0] * cores, stream)
    return device.launch(Program("k", "vector", groups, inputs, outputs)).kernels[0]


def core_us(run):
    return run.duration_us - run.launch_us


def add(product="910b2", overrides=(), **setup):
    return run_add(Device(product, overrides=overrides, timing_only=True), **setup).kernels[0]


@pytest.mark.parametrize(("warm", "expected_us"), [(False, 0.4 + 0.3), (True, 0.2 + 0.1)])
def test_two_loads_pay_their_bytes_twice_and_their_latency_once(warm, expected_us):
    device = Device(ROUND, timing_only=True)
    x = device.empty([2, 5120], FLOAT16)
    if warm:
        device.warm(x)
    # 9984 B and 16 B of overhead each.
    loads = [Copy(ub(row * 10240, 4992), x.select(0, row).narrow(0, 0, 4992)) for row in (0, 1)]
    run = launch(device, lambda _: loads, [x])
    assert run.launch_us == pytest.approx(1.01)
    assert core_us(run) == pytest.approx(expected_us)


@pytest.mark.parametrize(("warm", "extra_us"), [(False, 0.5), (True, 0)])
def test_only_the_first_miss_waits_for_its_address(warm, extra_us):
    def time_us(first_miss):
        device = Device(ROUND, overrides={"hbm.first_miss": first_miss}, timing_only=True)
        x = device.empty([3, 5120], FLOAT16)
        if warm:
            device.warm(x)

        def stream(_):
            for row in range(3):
                yield (load := Copy(ub(0, 5120), x.select(0, row)))
                yield from (SetFlag(load.pipe, "landed"), WaitFlag(load.pipe, "landed"))

        return core_us(launch(device, stream, [x]))

    assert time_us("500 ns") - time_us("0 us") == pytest.approx(extra_us, abs=1e-6)


def test_cores_share_hbm():
    device = Device(ROUND, timing_only=True)
    x = device.empty([40, 5120], FLOAT16)

    def stream(block):
        yield Copy(ub(0, 4992), x.select(0, block).narrow(0, 0, 4992))

    assert core_us(launch(device, stream, [x], cores=40)) == pytest.approx(40 * 0.01 + 0.3)


@pytest.mark.parametrize(
    ("gap_bytes", "elements", "cycles"),
    [(8192, 4096, 20 + 2 * 32), (8448, 4096, 20 + 32), (8448, 4095, 20 + 16 + 32)],
    ids=["bank conflict", "staggered", "ragged"],
)
def test_the_cycles_of_a_vector_add(gap_bytes, elements, cycles):
    sources, steps = (ub(0, elements), ub(gap_bytes, elements)), (Step("add", FLOAT16, elements),)
    work = Compute("add", np.add, (ub(32768, elements),), sources, steps)
    assert core_us(launch(Device(ROUND), lambda _: [work])) == pytest.approx(cycles / 1000)


def test_blocks_beyond_the_cores_wait_their_turn():
    times_us = [core_us(launch(Device(ROUND), lambda _: [ABS], cores=n)) for n in (48, 49)]
    assert times_us == pytest.approx([0.021, 0.042])


ABS = Compute("abs", np.abs, (ub(0, 128),), (ub(0, 128),), (Step("abs", FLOAT16, 128),))


@pytest.mark.parametrize(("cores", "fetch_us", "waves"), [(24, 0.75, 1), (48, 1, 1), (49, 1, 2)])
def test_a_core_fetches_its_code_once_and_each_block_has_a_prologue(cores, fetch_us, waves):
    start = {"code": "500 B", "prologue_cycles": 300}
    overrides = {"classes.elementwise": start, "launch.fetch_rate": "0.5 B/cycle"}
    run = launch(Device(ROUND, overrides=overrides), lambda _: [ABS], cores=cores)
    assert run.startup_us == pytest.approx(fetch_us + 0.3)
    assert core_us(run) == pytest.approx(fetch_us + waves * (0.3 + 0.021))
    assert run.pipe_busy["S"] * run.duration_us == pytest.approx(0.3 * cores / min(cores, 48))


@pytest.mark.parametrize(
    ("issue_cycles", "cycles"), [(5, 5 + 10 * 21), (50, 10 * 50 + 21)], ids=["hidden", "bound"]
)
def test_an_instruction_waits_to_be_issued(issue_cycles, cycles):
    run = launch(
        Device(ROUND, overrides={"scalar.issue_cycles": issue_cycles}), lambda _: [ABS] * 10
    )
    assert core_us(run) == pytest.approx(cycles / 1000)
    assert run.pipe_busy["S"] * run.duration_us == pytest.approx(10 * issue_cycles / 1000)


def test_loops_and_flags_take_the_scalar_pipe():
    def body(_):
        return [SetFlag(ABS.pipe, "go"), WaitFlag(ABS.pipe, "go"), ABS]

    device = Device(ROUND, overrides={"scalar": {"loop_cycles": 40, "flag_cycles": 30}})
    run = launch(device, lambda _: [Loop(10, body)])
    assert core_us(run) == pytest.approx((10 * (40 + 2 * 30) + 21) / 1000)
    assert run.loads_us["scalar"] == pytest.approx(1.0)


@given(
    product=st.sampled_from(PRODUCTS),
    elements=st.integers(1, 1 << 26),
    cores=st.integers(1, 32),
    tile_elements=st.integers(64, 16000),
    buffers=st.integers(1, 2),
    staggered=st.booleans(),
)
def test_no_run_beats_bandwidth_or_compute(
    product, elements, cores, tile_elements, buffers, staggered
):
    run = add(
        product,
        elements=elements,
        cores=cores,
        tile_elements=tile_elements,
        buffers=buffers,
        staggered=staggered,
    )
    vector = product.vector
    hbm_bytes = 4 * elements + max(0, 2 * elements - product.l2.size_bytes)
    cycles = 2 * elements / vector.width_bytes / vector.issue_width / cores
    port_cycles = 4 * elements / cores / product.dma["gm_to_ub"].rate_bytes_per_cycle
    assert core_us(run) >= hbm_bytes / product.hbm.bandwidth_bytes_per_s * 1e6
    assert core_us(run) >= max(cycles, port_cycles) / product.clock_mhz
    assert run.hazards == ()


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("cores", [1, 48])
def test_two_buffers_beat_one(product, cores):
    single, double = (add(product, cores=cores, tile_elements=4096, buffers=n) for n in (1, 2))
    assert double.duration_us < 0.97 * single.duration_us


def test_half_the_bandwidth_doubles_only_a_memory_bound_run():
    def slowdown(**setup):
        full, half = (add("a2", {"hbm.bandwidth": f"{r} TB/s"}, **setup) for r in (1.6, 0.8))
        return full.bound, half.duration_us / full.duration_us

    setup = {"cores": 48, "tile_elements": 8192, "buffers": 2}
    assert slowdown(**setup) == ("hbm", pytest.approx(2, rel=0.03))
    assert slowdown(**setup, scalar_loop=True) == ("scalar", pytest.approx(1, rel=0.01))


def test_short_or_misaligned_bursts_waste_bandwidth():
    def copy_us(burst_bytes, columns):
        setup = {"bytes_per_instruction": 32768, "contiguous_bytes": burst_bytes}
        device = Device(ROUND, timing_only=True)
        return core_us(run_copy(device, cores=48, shape=(12288, columns), **setup).kernels[0])

    aligned_us = copy_us(2048, 8192)
    assert aligned_us == pytest.approx(12288 * 8 * (2048 + 16) / 1e6, rel=0.01)
    assert copy_us(128, 8192) / aligned_us == pytest.approx((144 / 128) / (2064 / 2048), rel=0.01)
    # A misaligned burst touches five 512 B lines in place of four.
    assert copy_us(2048, 8191) / aligned_us == pytest.approx(1.25, rel=0.01)


def add_twice(size_bytes, **setup):
    device = Device(ROUND, timing_only=True)
    x, y, z = (device.empty([size_bytes // 2], FLOAT16) for _ in range(3))
    kernel = add_kernel(x, y, z, cores=32, tile_elements=4096, buffers=2, **setup)
    return [device.launch(kernel).kernels[0] for _ in range(2)]


def test_operands_that_fit_stay_in_l2():
    cold, warm = add_twice(2 * MIB)
    assert (cold.hbm_read_bytes, cold.hbm_written_bytes) == (4 * MIB, 0)
    assert (warm.hbm_read_bytes, warm.hbm_written_bytes) == (0, 0)
    assert warm.duration_us < cold.duration_us


def test_operands_that_do_not_fit_miss_and_are_written_back():
    first, second = add_twice(32 * MIB)
    assert first.hbm_read_bytes == second.hbm_read_bytes == 64 * MIB
    # A third of L2 is still dirty when the first run ends, and the second pays for it.
    assert first.hbm_written_bytes == pytest.approx((32 - 8 / 3) * MIB, rel=0.02)
    assert second.hbm_written_bytes == pytest.approx(32 * MIB, rel=0.02)


def test_inputs_that_bypass_l2_leave_it_to_the_output():
    for run in add_twice(6 * MIB, inputs_bypass_l2=True):
        assert (run.hbm_read_bytes, run.hbm_written_bytes) == (12 * MIB, 0)
