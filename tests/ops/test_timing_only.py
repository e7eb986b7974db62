"""The shortcuts of a timing-only run agree with the run that skips nothing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import Device, Tiling

CALLS = st.tuples(
    st.sampled_from(["adds", "add", "pow", "power", "foreach", "transposed"]),
    st.permutations(range(3)),
    st.sampled_from([Tiling(), Tiling(), Tiling(buffers=1), Tiling(2048, 2, 7)]),
)


def run(device, elements, dtype, calls):
    tensors = [device.empty([elements], dtype) for _ in range(3)]
    for name, order, tiling in calls:
        x, y, z = (tensors[n] for n in order)
        side = int(elements**0.5)
        op, *arguments = {
            "adds": ("aclnnInplaceAdds", x, 2.0, 1.2),
            "add": ("aclnnAdd", x, y, 1, z),
            "pow": ("aclnnPowTensorScalar", x, 2, y),
            "power": ("aclnnInplacePowTensorScalar", x, 1.7),
            "foreach": ("aclnnForeachAddcdivScalar", [x, y], [y, x], [x, x], 0.5),
            "transposed": ("aclnnAdds", x.view((side, side), (1, side)), 1.0),
        }[name]
        device.call(op, *arguments, tiling=tiling)
    return [call.duration_us for call in device.trace.calls]


@settings(max_examples=25)
@given(
    st.sampled_from(["a2", "950", "910b4"]),
    st.sampled_from([{}, {"l2.size": "1 MiB"}]),
    st.integers(1, 3000).map(lambda n: n * 1009),
    st.sampled_from(["float16", "float32"]),
    st.lists(CALLS, min_size=1, max_size=3),
)
def test_sequences_of_ops(product, overrides, elements, dtype, calls):
    overrides = overrides | {"vector.unified_buffer": "96 KiB"}
    short, whole = (
        run(
            Device(product, overrides=overrides, timing_only=True, shortcuts=s),
            elements,
            dtype,
            calls,
        )
        for s in (True, False)
    )
    assert short == pytest.approx(whole, rel=0.02)


def test_data_does_not_change_the_time():
    calls = [("add", (0, 1, 2), Tiling()), ("foreach", (2, 1, 0), Tiling())]
    full = run(Device("a2"), 300_007, "float16", calls)
    assert run(Device("a2", timing_only=True, shortcuts=False), 300_007, "float16", calls) == full


def test_a_huge_tensor_takes_few_instructions():
    device = Device("a2", timing_only=True)
    device.call("aclnnInplaceAdds", device.empty([1 << 34], np.float16), 2.0)
    (kernel,) = device.trace.calls[0].kernels
    assert len(kernel.instructions) < 2000
    assert kernel.read_bytes == pytest.approx(2 << 34, rel=1e-3)
