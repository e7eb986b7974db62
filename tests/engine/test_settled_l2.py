"""L2 settled in advance agrees with L2 met transfer by transfer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import Device

MIB = 1 << 20
# An op, its tensors' shapes at a scale of n, and its other arguments.
CASES = {
    "add": lambda n: ("aclnnAdd", [(n, 2048)] * 2),
    "broadcast": lambda n: ("aclnnMul", [(8, n // 4, 2048), (n // 4, 2048)]),
    "norm": lambda n: ("aclnnRmsNorm", [(n, 4096), (4096,)]),
    "long softmax": lambda n: ("aclnnSoftmax", [(n // 32, 131072)]),
    "sum": lambda n: ("aclnnReduceSum", [(n, 4096)], 0),
    "transpose": lambda n: ("aclnnPermute", [(n, 2048)], (1, 0)),
    "gate": lambda n: ("aclnnSwiGlu", [(n, 4096)]),
    "matmul": lambda n: ("aclnnMatmul", [(n, 1024), (1024, 2048)]),
    "thin matmul": lambda n: ("aclnnMatmul", [(16, 2 * n), (2 * n, 4096)]),
    "batched matmul": lambda n: ("aclnnMatmul", [(n // 128, 512, 512)] * 2),
    "grouped matmul": lambda n: ("aclnnGroupedMatmul", [(n, 1024), (2, 1024, 1024)], (n // 2, n)),
    "convolution": lambda n: (
        "aclnnConvolution",
        [(n // 256, 128, 28, 28), (256, 128, 3, 3), (n // 256, 256, 28, 28)],
    ),
    "attention": lambda n: ("aclnnFlashAttentionScore", [(1, n // 256, 1024, 128)] * 3),
    "decoding": lambda n: (
        "aclnnFusedInferAttentionScore",
        [(4, 32, 1, 128), *[(4, 8, n, 128)] * 2],
    ),
}


def run(product, l2_mib, settle_l2, op, shapes, *arguments):
    overrides = {"l2.size": f"{l2_mib} MiB"}
    device = Device(product, overrides=overrides, timing_only=True, settle_l2=settle_l2)
    device.call(op, *(device.empty(shape, "float16") for shape in shapes), *arguments)
    (row,) = device.trace.summary()["ops"]
    return row["duration_us"], row["hbm_read_bytes"] + row["hbm_written_bytes"]


def errors(product, l2_mib, *case):
    settled, live = (run(product, l2_mib, settle, *case) for settle in (True, False))
    return [abs(a / b - 1) for a, b in zip(settled, live, strict=True)]


def test_both_ways_agree():
    time_errors = []

    @settings(max_examples=30)
    @given(
        st.sampled_from(["910", "a2", "950"]),
        st.sampled_from([1, 2, 3, 4, 8, 16, 32, 192]),
        st.sampled_from(list(CASES)),
        st.sampled_from([512, 1024, 2048]),
    )
    def check(product, l2_mib, case, scale):
        time_error, bytes_error = errors(product, l2_mib, *CASES[case](scale))
        assert time_error < 0.1 and bytes_error < 0.15
        time_errors.append(time_error)

    check()
    # Settled misses keep the cores in step, where real ones scatter them; see docs/timing.md.
    assert sum(error < 0.05 for error in time_errors) >= 0.9 * len(time_errors)


def test_what_l2_cannot_keep_is_fetched_again():
    # Each of the 8 passes over the 4 MiB factor finds it gone from an L2 of 1 MiB.
    shapes = [(8, 1024, 2048), (1024, 2048)]
    device = Device("a2", overrides={"l2.size": "1 MiB", "vector.cores": 1}, timing_only=True)
    device.call("aclnnMul", *(device.empty(shape, "float16") for shape in shapes))
    assert device.trace.ops["hbm_read_bytes"][0] == pytest.approx(64 * MIB, rel=0.02)


def test_a_program_too_long_to_walk_still_loses_its_rereads():
    # Neither 512 MiB matrix fits, so one comes from HBM once for each band of the other.
    _, moved_bytes = run("a2", 192, True, "aclnnMatmul", [(16384, 16384)] * 2)
    assert 8 * 512 * MIB < moved_bytes < 16 * 512 * MIB
