"""Reductions, softmax and norms, against PyTorch on the CPU."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from npusim import Device, Tiling
from npusim.base.errors import BufferOverflowError, RefusedError
from tests.oracle import assert_same, kernel_names, sample, to_numpy

INF = float("inf")
TINY = {"vector.unified_buffer": "2 KiB"}
REDUCTIONS = {
    "aclnnReduceSum": torch.sum,
    "aclnnMean": torch.mean,
    "aclnnAmax": torch.amax,
    "aclnnAmin": torch.amin,
    "aclnnAny": torch.any,
    "aclnnAll": torch.all,
    "aclnnVarCorrection": torch.var,
    "aclnnStd": torch.std,
    "aclnnLinalgVectorNorm": torch.linalg.vector_norm,
}
LOCATING = {
    "aclnnMaxDim": torch.max,
    "aclnnMinDim": torch.min,
    "aclnnArgMax": torch.argmax,
    "aclnnArgMin": torch.argmin,
}
SOFTMAXES = {"aclnnSoftmax": torch.softmax, "aclnnLogSoftmax": torch.log_softmax}
# Short rows, long rows, an inner axis, and few long rows that are split over the cores.
LAYOUTS = [
    ("a2", {}, (100, 7), 1, Tiling()),
    ("950", TINY, (3, 1001), -1, Tiling()),
    ("a2", TINY, (2, 37, 45), 1, Tiling()),
    ("950", {}, (5, 9, 70), 1, Tiling(buffers=3)),
    ("a2", {}, (2, 3001), 1, Tiling(256, 1, 7)),
    ("950", {}, (301, 5), 0, Tiling(100, cores=4)),
]
every_layout = pytest.mark.parametrize(("product", "overrides", "shape", "dim", "tiling"), LAYOUTS)
pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def call(device, op, *args, **kwargs):
    args = [device.upload(to_numpy(a.detach())) if torch.is_tensor(a) else a for a in args]
    return device.call(op, *args, **kwargs)


def assert_all_same(device, results, expected, tolerance=None):
    if torch.is_tensor(expected):
        results, expected = [results], [expected]
    for result, wanted in zip(results, expected, strict=True):
        assert_same(device, result, wanted.detach(), tolerance)


@every_layout
@pytest.mark.parametrize("specials", [False, True])
def test_ops_along_one_axis(product, overrides, shape, dim, tiling, specials):
    device, x = Device(product, overrides=overrides), sample(shape, torch.float32, 3, specials)
    x[x == torch.finfo(x.dtype).max] = 1
    for op, reference in (REDUCTIONS | LOCATING | SOFTMAXES).items():
        result = call(device, op, x, dim=dim, tiling=tiling)
        assert_all_same(device, result, reference(x, dim=dim), 1e-4)


@settings(max_examples=60)
@given(st.data(), st.lists(st.sampled_from([0, 1, 2, 3, 17]), max_size=4), st.booleans())
def test_any_axes_of_any_shape(data, shape, keepdim):
    op = data.draw(st.sampled_from(list(REDUCTIONS)))
    rank = max(1, len(shape))
    dims = data.draw(st.lists(st.integers(-rank, -1), min_size=1, unique=True))
    takes_double = op not in ("aclnnVarCorrection", "aclnnStd", "aclnnLinalgVectorNorm")
    widest = torch.float64 if takes_double else torch.float32
    x = sample(shape, data.draw(st.sampled_from([torch.float16, torch.bfloat16, widest])))
    device = Device("a2")
    try:
        expected = REDUCTIONS[op](x, dim=dims, keepdim=keepdim)
    except IndexError:
        with pytest.raises(RefusedError, match="no elements along dim"):
            call(device, op, x, dim=dims, keepdim=keepdim)
    else:
        assert_same(device, call(device, op, x, dim=dims, keepdim=keepdim), expected)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64])
def test_integers_are_exact_and_ties_go_to_the_first(dtype):
    device, x = Device("a2"), sample((2, 700), dtype)
    exact = {op: REDUCTIONS[op] for op in ("aclnnReduceSum", "aclnnAmax", "aclnnAny", "aclnnAll")}
    exact |= {"aclnnProdDim": torch.prod, "aclnnMaxDim": torch.max, "aclnnMinDim": torch.min}
    if dtype not in (torch.bool, torch.int64):
        del exact["aclnnMaxDim"], exact["aclnnMinDim"]
        exact |= {"aclnnArgMax": torch.argmax, "aclnnArgMin": torch.argmin}
    for op, reference in exact.items():
        assert_all_same(device, call(device, op, x, 1, tiling=Tiling(128)), reference(x, 1))


@pytest.mark.parametrize("order", [0, 1, 3, 0.5, -1, INF, -INF])
def test_orders_of_the_vector_norm(order):
    device, x = Device("950", overrides=TINY), sample((3, 700), torch.float32)
    result = call(device, "aclnnLinalgVectorNorm", x, order, 1)
    assert_same(device, result, torch.linalg.vector_norm(x, order, 1), 1e-4)


def test_variance_of_large_values_does_not_cancel():
    device, x = Device("a2", overrides=TINY), sample((2, 3000), torch.float32) + 10_000
    expected = [t.float() for t in torch.var_mean(x.double(), 1, correction=0)]
    assert_all_same(device, call(device, "aclnnVarMean", x, 1, 0), expected, 1e-3)


def test_softmax_of_masked_stretches_and_rows():
    device, x = Device("a2", overrides=TINY), sample((3, 900), torch.float16)
    x[0, :600] = x[1, 300:] = x[2] = -INF
    for op, reference in (SOFTMAXES | {"SafeSoftmax": torch.ops.aten._safe_softmax}).items():
        assert_same(device, call(device, op, x, 1), reference(x.float(), 1).half())


@every_layout
def test_softmax_gradients(product, overrides, shape, dim, tiling):
    device, dy = Device(product, overrides=overrides), sample(shape, torch.float32, 1)
    x = sample(shape, torch.float32).requires_grad_()
    for op, reference in SOFTMAXES.items():
        y = reference(x, dim)
        result = call(device, f"{op}Backward", dy, y, dim, tiling=tiling)
        assert_all_same(device, [result], torch.autograd.grad(y, x, dy), 1e-4)


@every_layout
def test_norms_and_their_gradients(product, overrides, shape, dim, tiling):
    device, row = Device(product, overrides=overrides), shape[1:]
    x, gamma, beta, dy = (
        sample(size, torch.float32, seed).requires_grad_()
        for seed, size in enumerate([shape, row, row, shape])
    )
    y, mean, rstd = expected = torch.native_layer_norm(x, row, gamma, beta, 1e-5)
    results = call(device, "aclnnLayerNorm", x, row, gamma, beta, tiling=tiling)
    assert_all_same(device, results, expected, 1e-4)
    results = call(device, "aclnnLayerNormBackward", dy, x, row, mean, rstd, gamma, tiling=tiling)
    assert_all_same(device, results, torch.autograd.grad(y, [x, gamma, beta], dy), 1e-4)

    y = functional.rms_norm(x, row, gamma, 1e-6)
    rstd = (x.square().mean(list(range(1, x.ndim)), keepdim=True) + 1e-6).rsqrt()
    assert_all_same(device, call(device, "aclnnRmsNorm", x, gamma, tiling=tiling), [y, rstd], 1e-4)
    results = call(device, "aclnnRmsNormGrad", dy, x, rstd, gamma, tiling=tiling)
    assert_all_same(device, results, torch.autograd.grad(y, [x, gamma], dy), 1e-4)


@pytest.mark.parametrize(
    ("op", "arguments", "cause"),
    [
        ("aclnnReduceSum", [2], r"dim is 2, but must be in \[-2, 1\]"),
        ("aclnnMean", [[1, -1]], "twice"),
        ("aclnnLayerNorm", [[4]], r"must end with \[4\]"),
        ("aclnnLayerNorm", [[3], torch.ones(4)], r"weight has shape \[4\]"),
        ("aclnnRmsNorm", [torch.ones(3, dtype=torch.int32)], "gamma is int32"),
    ],
)
def test_refusals(op, arguments, cause):
    with pytest.raises(RefusedError, match=cause):
        call(Device("a2"), op, torch.ones(4, 3), *arguments)


def timed(product, op, shape, *arguments, shortcuts=True, **options):
    device = Device(product, timing_only=True, shortcuts=shortcuts)
    device.call(op, device.empty(shape, "float16"), *arguments, **options)
    return device


def test_tiling_is_the_callers_choice():
    device = timed("a2", "aclnnSoftmax", (64, 100), tiling=Tiling(400, 3, 4))
    (kernel,) = device.trace.calls[0].kernels
    assert (kernel.block_dim, kernel.tiles) == (4, 16)
    with pytest.raises(BufferOverflowError):
        timed("a2", "aclnnSoftmax", (1, 1 << 20), tiling=Tiling(1 << 20))


def test_one_long_row_is_split_over_the_cores():
    split, alone = (
        timed("a2", "aclnnReduceSum", [1 << 24], tiling=Tiling(cores=n)) for n in (40, 1)
    )
    assert kernel_names(split) == ["ReduceSum", "ReduceSum"]
    assert kernel_names(alone) == ["ReduceSum"]
    assert split.trace.total_us < alone.trace.total_us / 5


def test_a_row_is_read_twice_only_if_it_does_not_fit():
    for length, passes in (4096, 1), (1 << 18, 2):
        (kernel,) = timed("a2", "aclnnSoftmax", (8, length)).trace.calls[0].kernels
        assert kernel.read_bytes == pytest.approx(passes * 8 * length * 2)


def test_ragged_rows_cost_more_without_registers():
    ragged, aligned = (timed("a2", "aclnnRmsNorm", (1 << 18, n)).trace.total_us for n in (15, 16))
    assert ragged > 2 * aligned


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize(
    ("op", "shape", "arguments"),
    [
        ("aclnnRmsNorm", (9001, 2049), []),
        ("aclnnSoftmax", (70, 300_007), [1]),
        ("aclnnSoftmax", (127, 257, 523), [1]),
        ("aclnnReduceSum", (30_000_001,), []),
        ("aclnnArgMax", (20_011, 1001), [0]),
    ],
)
def test_timing_only_agrees_with_the_run_that_skips_nothing(product, op, shape, arguments):
    short, whole = (timed(product, op, shape, *arguments, shortcuts=s) for s in (True, False))
    assert short.trace.total_us == pytest.approx(whole.trace.total_us, rel=0.02)
    assert whole.trace.hazards == []


@pytest.mark.parametrize("shape", [(1 << 21, 4096), (1 << 14, 1 << 19), (4, 1 << 31)])
def test_a_huge_tensor_takes_few_instructions(shape):
    (kernel,) = timed("a2", "aclnnSoftmax", shape).trace.calls[0].kernels
    assert len(kernel.instructions) < 10_000
