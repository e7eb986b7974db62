"""Collectives: times by hand, values, and the measurements."""

import numpy as np
import pytest

import npusim
from npusim.calibration.collectives import fit_exchanges, read_exchanges
from npusim.frontends.profile import estimate_rows, read_profile

LINKS = {
    "interconnect": {"efficiency": 0.5, "launch": "3 us"},
    "collectives": {"ring_step": "4 us", "reducing_share": 0.8, "peer": "0.5 us"},
    "collectives.direct_efficiency": 0.5,
}


def time_us(product, op, size_bytes, *arguments, overrides=LINKS):
    device = npusim.Device(product, overrides=overrides, timing_only=True)
    device.call(op, device.empty([int(size_bytes)], "uint8"), *arguments)
    return device.trace.total_us


def test_large_ones_go_round_a_ring():
    # An A2 has 98 GB/s over seven links, or one link of them to one peer; and 12.5 GB/s to others.
    both = 1 + 1 / 0.8
    within_us = 2 * 7 * 4.5 + both * 56e6 * 7 / 8 / 98e3
    expected_us = {
        1: 0,
        2: 2 * 4.5 + both * 28e6 / 14e3,
        8: within_us,
        16: within_us + 2 * (8 * 4 + 10) + both * 56e6 / 16 / 12.5e3,
    }
    found_us = {ranks: time_us("a2", "HcclAllReduce", 56e6, ranks) for ranks in expected_us}
    assert found_us == pytest.approx(expected_us)


def test_small_ones_go_directly():
    expected_us = 3 + 7 * 0.5 + 7 * 4096 / 98e3
    assert time_us("a2", "HcclAllGather", 4096, 8) == pytest.approx(expected_us)
    assert time_us("a2", "HcclAllReduce", 4096, 8) == pytest.approx(expected_us)
    assert time_us("a2", "HcclReduceScatter", 8 * 4096, 8) == pytest.approx(expected_us)


@pytest.mark.parametrize(
    ("peer", "expected_us"),
    [(1, 3.2 + 1e6 / 112e3), (2, 3.5 + 1e6 / 98e3), (16, 8.5 + 1e6 / 98e3)],
)
def test_a_send_takes_the_link_between_the_two_dies(peer, expected_us):
    assert time_us("a3", "HcclSend", 1e6, 0, peer) == pytest.approx(expected_us)


def test_values_are_those_of_ranks_that_hold_the_same():
    x = np.arange(8, dtype=np.float16).reshape(4, 2)
    with npusim.Device("a2"):
        assert (npusim.call("HcclAllReduce", x, 4) == 4 * x).all()
        assert (npusim.call("HcclAllGather", x, 2) == np.vstack([x, x])).all()
        assert (npusim.call("HcclReduceScatter", x, 2) == 2 * x[:2]).all()
        assert (npusim.call("HcclAlltoAll", x, 2) == np.vstack([x[:2], x[:2]])).all()
        with pytest.raises(npusim.NpusimError, match="3 ranks cannot share"):
            npusim.call("HcclReduceScatter", x, 3)


@pytest.mark.parametrize(
    ("op", "measured_us"),
    [("Dispatch", (132, 139, 153)), ("Combine", (126, 135, 151))],
)
def test_expert_routing_is_near_the_published_times(op, measured_us):
    """The low-latency kernels of sgl-kernel-npu on 8, 16 and 32 dies, which are in no fit."""
    op, size_bytes = f"aclnnMoeDistribute{op}V2", 128 * 7168 * 2
    found_us = [time_us("a3", op, size_bytes, 8, ranks, overrides=()) for ranks in (8, 16, 32)]
    assert found_us == pytest.approx(measured_us, rel=0.2)


def test_a_profiles_collective_is_modelled_only_with_a_size(tmp_path):
    (path := tmp_path / "kernel_details.csv").write_text(
        "Type,Accelerator Core,Duration(us),Input Shapes,Input Data Types,Output Shapes,"
        "Output Data Types\n"
        "hcom_allGather_,COMMUNICATION,9,1024,FLOAT,4096,FLOAT\n"
        "hcom_allReduce_,COMMUNICATION,9,,,,\n"
    )
    gather, reduction = estimate_rows(read_profile(path), npusim.load_product("a2", LINKS))
    assert gather.duration_us == pytest.approx(3 + 3 * 0.5 + 3 * 4096 / (98e3 * 3 / 7))
    assert (gather.basis, reduction.basis, reduction.duration_us) == ("modelled", "carried", 9)


def test_the_sweep_cross_validated(shared, tmp_path):
    lines = (shared / "silicon/collectives.csv").read_text().splitlines(keepends=True)
    (path := tmp_path / "sweep.csv").write_text(
        "".join(line for line in lines if line.startswith(("set,", "a3-sweep,")))
    )
    rows = read_exchanges(path)
    fitted = fit_exchanges(npusim.load_product("a3"), rows)
    is_large = np.array([row.size_bytes >= 4 << 20 for row in rows])
    for held_out_us in (fitted.case_us, fitted.ranks_us):
        errors = abs(held_out_us / [row.measured_us for row in rows] - 1)
        assert np.median(errors) <= 0.2 and np.median(errors[is_large]) <= 0.12
