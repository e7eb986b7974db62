"""A call that is planned, scheduled and replayed once for many gives what each would alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim

# Each takes two square matrices, which may be one and the same.
CALLS = {
    "add": lambda call, a, b: call("aclnnAdd", a, b, 0.5),
    "add in place": lambda call, a, b: call("aclnnInplaceAdd", a, b, -1.0) and a,
    "negative zero": lambda call, a, b: call("aclnnMuls", a, -0.0),
    "zero": lambda call, a, b: call("aclnnMuls", a, 0.0),
    "transposed": lambda call, a, b: call("aclnnSub", a, b.view(b.shape, b.strides[::-1])),
    "softmax": lambda call, a, b: call("aclnnSoftmax", a, -1),
    "matmul": lambda call, a, b: call("aclnnMatmul", a, b),
}
STEPS = st.tuples(st.sampled_from(sorted(CALLS)), st.integers(0, 2), st.integers(0, 2))


def run(product, side, steps, **options):
    device = npusim.Device(product, **options)
    values = np.random.default_rng(0).uniform(-0.2, 0.2, (3, side, side)).astype(np.float16)
    tensors = [device.upload(each) for each in values]
    for name, first, second in 2 * steps:
        tensors[first] = CALLS[name](device.call, tensors[first], tensors[second])
        tensors.append(tensors.pop(0))
    return device, tensors


@settings(max_examples=25)
@given(
    st.sampled_from(["a2", "950"]),
    st.sampled_from([3, 64, 130]),
    st.lists(STEPS, min_size=1, max_size=4),
)
def test_repeated_calls_give_the_references_bytes_and_times(product, side, steps):
    (reference, expected), (fast, found) = (
        run(product, side, steps, shortcuts=each) for each in (False, True)
    )
    timed, _ = run(product, side, steps, timing_only=True)
    assert [fast.read(t).tobytes() for t in found] == [
        reference.read(t).tobytes() for t in expected
    ]
    assert fast.trace.hazards == reference.trace.hazards
    for device in (fast, timed):
        for call, wanted in zip(device.trace.calls, reference.trace.calls, strict=True):
            assert call.duration_us == pytest.approx(wanted.duration_us, rel=0.02)
            assert (call.arguments, call.outputs) == (wanted.arguments, wanted.outputs)
        assert device.memory.allocated_bytes == reference.memory.allocated_bytes


def test_a_large_float16_op_is_exact_for_every_value():
    values = np.arange(1 << 20).astype(np.uint16).view(np.float16)
    device = npusim.Device("a2")
    result = device.read(device.call("aclnnMuls", device.upload(values), 3.0))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, (values.astype(np.float32) * 3).astype(np.float16))
