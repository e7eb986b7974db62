"""The ops that move or make data, beside PyTorch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.base.errors import ProgramError, RefusedError
from tests.oracle import assert_same, kernel_names, sample, to_numpy

F = torch.nn.functional
X = sample((6, 50, 70), torch.float16, specials=True)
WIDE = sample((3, 40000), torch.float32)
TABLE = sample((500, 96), torch.bfloat16)
PICKS = sample((4, 90), torch.int64) % 500
FEW = (PICKS[0] % 50).int()


def run(device, op, *args):
    def up(value):
        if isinstance(value, list):
            return [up(item) for item in value]
        return device.upload(to_numpy(value).copy()) if isinstance(value, torch.Tensor) else value

    return device.call(op, *map(up, args))


CASES = [
    ("aclnnCast", (X, "float32"), X.float(), "Cast"),
    ("aclnnCast", (X, "bool"), X.bool(), "Cast"),
    ("aclnnPermute", (X, (2, 0, -2)), X.permute(2, 0, 1), "Transpose"),
    ("aclnnInplaceCopy", (X, X[0, :, :1]), X[0, :, :1].expand(X.shape), "BroadcastTo"),
    ("aclnnInplaceFillScalar", (X, -1.5), torch.full_like(X, -1.5), "Fill"),
    ("aclnnInplaceZero", (PICKS,), torch.zeros_like(PICKS), "ZerosLike"),
    ("aclnnInplaceOne", (TABLE,), torch.ones_like(TABLE), "OnesLike"),
    ("aclnnArange", (2**60, 2**60 - 70000, -3), torch.arange(70000)[::3].neg() + 2**60, "Range"),
    ("aclnnArange", (0.5, 900, 0.1), torch.arange(0.5, 900, 0.1), "Range"),
    ("aclnnTril", (X, 3), X.tril(3), "Tril"),
    ("aclnnTriu", (WIDE, -1), WIDE.triu(-1), "Triu"),
    ("aclnnCat", ([X, X[..., :9]], -1), torch.cat([X, X[..., :9]], -1), "ConcatD"),
    ("aclnnCat", ([WIDE, WIDE[:, :5]], 1), torch.cat([WIDE, WIDE[:, :5]], 1), "ConcatD"),
    ("aclnnCat", ([X, torch.empty(0), X[:2]],), torch.cat([X, X[:2]]).float(), "ConcatD"),
    ("aclnnStack", ([X, -X], 3), torch.stack([X, -X], 3), "Pack"),
    ("aclnnStack", (list(TABLE[:40]), 1), TABLE[:40].T, "Pack"),
    ("aclnnConstantPadNd", (X, (1, 2, -3, 4), 7), F.pad(X, (1, 2, -3, 4), value=7), "PadV3"),
    ("aclnnEmbedding", (TABLE, PICKS), TABLE[PICKS], "GatherV2"),
    ("aclnnEmbedding", (TABLE[:2], PICKS % 2), TABLE[PICKS % 2], "GatherV2"),
    ("aclnnEmbedding", (WIDE, FEW[:5] % 3), WIDE[FEW[:5] % 3], "GatherV2"),
    ("aclnnIndexSelect", (X, 1, FEW), X[:, FEW], "GatherV2"),
    ("aclnnIndexSelect", (X, 2, FEW), X[..., FEW], "GatherV2"),
    ("aclnnIndexSelect", (X[:2], 2, FEW), X[:2, :, FEW], "GatherV2"),
]


@pytest.mark.parametrize("product", ["910b2", "950pr"])
@pytest.mark.parametrize(("op", "args", "expected", "kernel"), CASES, ids=[c[0] for c in CASES])
def test_values_and_the_time_without_them(product, op, args, expected, kernel):
    device, quick = npusim.Device(product), npusim.Device(product, timing_only=True)
    assert_same(device, run(device, op, *args), expected)
    assert kernel_names(device)[-1] == kernel
    run(quick, op, *args)
    assert quick.trace.total_us == pytest.approx(device.trace.total_us, rel=0.03)


@st.composite
def views(draw):
    """A 3 x 4 x 4 view of an 8 x 8 x 10 array, as a function of the array."""
    order = draw(st.permutations(range(3)))
    steps = [draw(st.sampled_from([1, 2, -1])) for _ in order]
    cuts = tuple(slice(None, None, step) for step in steps)
    return lambda base: base.transpose(order)[cuts][:3, :4, :4]


@given(views(), views(), st.sampled_from(["float32", "int16", "itself"]))
def test_copy_between_any_views_even_of_one_array(source_of, target_of, dtype):
    source = np.arange(640, dtype=np.float32).reshape(8, 8, 10)
    target = source if dtype == "itself" else np.zeros(source.shape, dtype)
    expected = target.copy()
    target_of(expected)[...] = source_of(source)
    with npusim.Device() as device:
        npusim.call("aclnnInplaceCopy", target_of(target), source_of(source))
    np.testing.assert_array_equal(target, expected)
    assert device.trace.hazards == []


def test_gather_reads_only_the_chosen_rows_whichever_they_are():
    def gathered(indices):
        device = npusim.Device()
        run(device, "aclnnEmbedding", torch.zeros(4000, 256), indices)
        return device

    spread, same = gathered(torch.arange(64) * 60), gathered(torch.zeros(64, dtype=torch.int64))
    assert spread.trace.total_us == same.trace.total_us
    rows = spread.trace.calls[-1].kernels[0].instructions
    assert rows["hbm_read_bytes"].sum() == pytest.approx(64 * (256 * 4 + 8))


@pytest.mark.parametrize(
    ("op", "args", "error", "message"),
    [
        ("aclnnEmbedding", (TABLE, PICKS + 500), ProgramError, "out of range for an axis of 500"),
        ("aclnnEmbedding", (TABLE, X), RefusedError, "use one of int32, int64"),
        ("aclnnInplaceCopy", (X[0], X), RefusedError, "self has shape"),
        ("aclnnPermute", (X, (0, 0, 1)), RefusedError, "each of the 3 axes once"),
        ("aclnnCat", ([X, X[:, :3]], 0), RefusedError, r"tensors\[1\] has shape"),
        ("aclnnCat", ([X], 3), RefusedError, "dim is 3"),
        ("aclnnArange", (0, 5, -1), RefusedError, "does not lead"),
        ("aclnnConstantPadNd", (X, (1,)), RefusedError, "give two for each"),
        ("aclnnTril", (FEW,), RefusedError, "the least is 2"),
    ],
)
def test_bad_arguments_are_named(op, args, error, message):
    with pytest.raises(error, match=message):
        run(npusim.Device(), op, *args)
