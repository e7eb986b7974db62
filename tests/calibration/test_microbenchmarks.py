"""The engine against silicon. `pytest -s` prints the figures of docs/accuracy.md."""

import csv

import numpy as np
import pytest

from npusim import Device
from npusim.base.errors import InputError
from npusim.calibration.microbenchmarks import add_kernel, add_setup, copy_setup, run_add, run_copy

CHIPS = [("910b1", "A2"), ("910b2", "A2"), ("950pr", "950")]


def measured(shared, name, chip):
    with open(shared / "reference" / "hardware" / name, encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["chip"].startswith(chip)]
    return [{name.replace("_", ""): cell for name, cell in row.items()} for row in rows]


def error_of(call, row, product):
    error = call.duration_us / float(row["taskus"]) - 1
    print(f"\n{product} {row['case']}: {call.duration_us:.1f} us, {error:+.1%}", end="")
    return abs(error)


@pytest.mark.parametrize(("product", "chip"), CHIPS)
def test_add_matches_silicon(shared, product, chip):
    rows = measured(shared, "add_fp16_8192x8192.csv", chip)
    assert len(rows) >= 6
    for row in rows:
        call = run_add(Device(product, timing_only=True), **add_setup(row))
        assert error_of(call, row, product) < (0.2 if row["cores"] == "1" else 0.1), row
        (run,) = call.kernels
        assert run.hazards == ()
        if row["note"] != "scalar loop":
            assert run.loads_us["vector"] == pytest.approx(float(row["vecus"]), rel=0.1), row


def test_the_950_matches_with_its_tile_uncut(shared):
    row = measured(shared, "add_fp16_8192x8192.csv", "950")[4]
    device = Device("950pr", overrides=["vector.unified_buffer=256KiB"], timing_only=True)
    call = run_add(device, **add_setup(row))
    assert call.kernels[0].buffer_bytes == {"ub": 255 << 10}
    assert error_of(call, row, "950pr, 256 KiB") < 0.1


@pytest.mark.parametrize(("product", "chip"), [CHIPS[0], CHIPS[2]])
def test_copies_match_silicon(shared, product, chip):
    # Many cores on one address queue up, which the engine does not model.
    rows = [r for r in measured(shared, "dma_all_cores.csv", chip) if "one matrix" not in r["case"]]
    assert len(rows) == 11
    for row in rows:
        call = run_copy(Device(product, timing_only=True), **copy_setup(row))
        assert call.kernels[0].read_bytes == pytest.approx(int(row["totalbytes"]), rel=1e-3)
        assert error_of(call, row, product) < 0.15, row


@pytest.mark.parametrize("elements", [1, 1000, 5001])
@pytest.mark.parametrize("setup", [{}, {"buffers": 2, "staggered": True}, {"scalar_loop": True}])
def test_add_gives_numpys_sum_tails_included(elements, setup):
    device = Device()
    left, right = np.random.default_rng(0).normal(size=(2, elements)).astype(np.float16)
    x, y, z = device.upload(left), device.upload(right), device.empty([elements], "float16")
    device.launch(add_kernel(x, y, z, cores=3, tile_elements=384, **setup))
    np.testing.assert_array_equal(device.read(z), left + right)
    assert device.trace.hazards == []


@pytest.mark.parametrize("cores", [4, 5])
def test_a_copy_reads_each_byte_once_and_frees_its_matrix(cores):
    device = Device()
    setup = {"bytes_per_instruction": 512, "contiguous_bytes": 128, "shape": (32, 200)}
    assert run_copy(device, cores=cores, **setup).kernels[0].read_bytes == 32 * 200 * 2
    assert device.memory.allocated_bytes == 0


def test_impossible_set_ups_are_bad_input():
    with pytest.raises(InputError, match="cores must be at least 1"):
        run_add(Device(), cores=0, tile_elements=128)
    with pytest.raises(InputError, match="do not split"):
        run_copy(Device(), cores=1, bytes_per_instruction=640, contiguous_bytes=128)
