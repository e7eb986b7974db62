from functools import partial

import pytest

from npusim import Device, load_product
from npusim.base.dtypes import dtype_of
from npusim.frontends.profile import Row, estimate_rows, estimating
from npusim.frontends.profile.profile_row import Operand


def operand(*shape, dtype="float16", format="ND"):
    return Operand(shape, dtype_of(dtype), format)


half, index = operand, partial(operand, dtype="int64")
nz, blocked, filters = (partial(operand, format=f) for f in ("FRACTAL_NZ", "NC1HWC0", "FRACTAL_Z"))

# The type, the inputs and the outputs; then the 16-bit words that are read and written.
CASES = [
    ("TensorMove", [half(512, 512)], [half(512, 512)], 512 * 512, 512 * 512),
    ("Slice", [half(900, 512), index(2), index(2)], [half(900, 128)], 900 * 128, 900 * 128),
    ("StridedSliceD", [half(8, 4096)], [half(4096)], 4096, 4096),
    ("ConcatV2", [half(600, 64), half(600, 32), index()], [half(600, 96)], 57600, 57600),
    ("Pack", [half(64, 256)] * 3, [half(3, 64, 256)], 49152, 49152),
    ("Unpack", [half(3, 64, 256)], [half(64, 256)] * 3, 49152, 49152),
    ("SplitVD", [half(600, 96)], [half(600, 64), half(600, 32)], 57600, 57600),
    ("BroadcastTo", [half(1, 16), index(2)], [half(4, 16)], 16, 64),
    ("GatherV2", [half(9000, 512), index(4), index(1)], [half(4, 512)], 2048 + 16, 2048),
    ("Index", [half(9000, 512), index(1), index(2), index(4)], [half(4, 512)], 2048 + 16, 2048),
    ("GatherElements", [half(64, 64), index(64, 64)], [half(64, 64)], 5 * 4096, 4096),
    ("IndexPutV2", [half(9000, 512), half(4, 512), index(4)], [half(9000, 512)], 2048, 2048),
    ("ZerosLike", [half(512, 512)], [half(512, 512)], 0, 512 * 512),
    ("Fill", [index(1), half()], [half(4096)], 0, 4096),
    ("Range", [index()] * 3, [index(4096)], 0, 4 * 4096),
    ("Tril", [half(256, 256)], [half(256, 256)], 65536, 65536),
    ("PadV3", [half(100, 60), index(4)], [half(100, 64)], 6000, 6400),
    ("TransData", [half(4096, 1000)], [nz(63, 256, 16, 16)], 4096000, 4096 * 1008),
    ("TransData", [nz(64, 256, 16, 16)], [half(4096, 1024)], 1 << 22, 1 << 22),
    ("TransData", [half(8, 3, 32, 32)], [blocked(8, 1, 32, 32, 16)], 3 * 8192, 16 * 8192),
    ("TransData", [filters(36, 8, 16, 16)], [half(128, 64, 3, 3)], 73728, 73728),
    ("MaxPoolV3", [blocked(8, 4, 64, 64, 16)], [blocked(8, 4, 32, 32, 16)], 1 << 21, 1 << 19),
    ("AvgPoolV2Grad", [index(4), half(8, 64, 32, 32)], [half(8, 64, 64, 64)], 1 << 19, 1 << 21),
]


@pytest.mark.parametrize("name", ["a2", "950"])
@pytest.mark.parametrize(("kind", "inputs", "outputs", "read", "written"), CASES)
def test_a_row_moves_its_bytes_in_one_safe_kernel(
    monkeypatch, name, kind, inputs, outputs, read, written
):
    rows, product = (
        [Row(1, kind, kind, "", tuple(inputs), tuple(outputs), None)],
        load_product(name),
    )
    (quick,) = estimate_rows(rows, product)
    monkeypatch.setattr(estimating, "Device", partial(Device, shortcuts=False))
    (whole,) = estimate_rows(rows, product)
    assert whole.basis == "modelled", whole.call.notes
    (kernel,) = whole.call.kernels
    assert kernel.hazards == ()
    assert (kernel.read_bytes, kernel.written_bytes) == pytest.approx((2 * read, 2 * written), 0.01)
    assert quick.duration_us == pytest.approx(whole.duration_us, rel=0.03)
