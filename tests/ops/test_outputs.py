"""Results that go to a caller's tensors, which may be strided or overlap the inputs."""

import pytest
import torch
from torch.nn import functional

from npusim import Device
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.frontends.workload import load_workload, run_workload
from tests.oracle import assert_same, kernel_names, sample, to_numpy, to_torch

X = sample((300, 64), torch.float32)
ROW, BYTES = X[0], sample((64, 64), torch.int8)
CALLS = {
    "aclnnMean": (X, 1),
    "aclnnReduceSum": (X[:0], 0),
    "aclnnMaxDim": (X, 0),
    "aclnnSoftmax": (X,),
    "aclnnLayerNorm": (X, [64], ROW),
    "aclnnLayerNormBackward": (X, X, [64], X[:, 0], X[:, 1], ROW, [True, False, True]),
    "aclnnAddRmsNormDynamicQuant": (X.half(), X.half(), ROW.half()),
    "aclnnSwiGluGrad": (X[:, :32], X),
    "aclnnGroupedMatmul": (X, X[None, :64], [300]),
    "aclnnQuantMatmul": (BYTES, BYTES, ROW / 1e3),
}


def upload(device, *values):
    return [device.upload(to_numpy(v)) if torch.is_tensor(v) else v for v in values]


def listed(results):
    return [results] if isinstance(results, Tensor) else [t for t in results if t]


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("op", CALLS)
def test_out_gets_the_same_results_from_the_same_kernels(op, product):
    device = Device(product)
    arguments = upload(device, *CALLS[op])
    made = listed(device.call(op, *arguments))
    kernels, out = kernel_names(device), [device.empty(t.shape, t.dtype) for t in made]
    assert listed(device.call(op, *arguments, out=out)) == out
    assert kernel_names(device) == kernels
    for target, expected in zip(out, made, strict=True):
        assert_same(device, target, to_torch(device.read(expected)), 0)


def test_out_may_be_strided_or_an_input():
    device = Device()
    (x,), transposed = upload(device, X), device.empty((64, 300), "float32").permute(1, 0)
    for out in (transposed, x):
        device.call("aclnnSoftmax", x, 0, out=out)
        assert_same(device, out, X.softmax(0))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([((64,), "float32")], r"each result \(float32\[64\], int64\[64\]\), not 1"),
        ([((64,), "float32"), ((64,), "float16")], r"out\[1\] is float16, but must be int64"),
        ([((3,), "float32"), ((64,), "int64")], r"out\[0\] has shape \[3\], but must have \[64\]"),
    ],
)
def test_an_out_that_does_not_fit_is_refused(outputs, message):
    device = Device()
    with pytest.raises(InputError, match=message):
        device.call("aclnnMaxDim", *upload(device, X), 0, out=[device.empty(*o) for o in outputs])


def test_a_workload_declares_the_outputs_of_reductions(tmp_path):
    (tmp_path / "w.yaml").write_text("""
tensors:
  x: {values: [[1.0, 5.0], [4.0, 2.0]]}
  total: {shape: [2], dtype: float32}
  best: {shape: [2], dtype: float32}
  place: {shape: [2], dtype: int64}
ops:
  - {op: aclnnReduceSum, inputs: [x], dim: 0, outputs: [total]}
  - {op: aclnnMaxDim, inputs: [x], dim: 1, outputs: [best, place]}
""")
    device = Device()
    written = run_workload(load_workload(tmp_path / "w.yaml"), device)
    values = {name: device.read(tensor).tolist() for name, tensor in written.items()}
    assert values == {"total": [5, 7], "best": [5, 4], "place": [1, 0]}


@pytest.mark.parametrize("index", range(3))
def test_attention_may_overwrite_any_input(index):
    device, values = Device(), [sample((1, 2, 300, 16), torch.float32, n) / 2 for n in range(3)]
    inputs = upload(device, *values)
    out = device.call("aclnnFlashAttentionScore", *inputs, out=inputs[index])
    assert_same(device, out, functional.scaled_dot_product_attention(*values), 1e-4)


def test_inputs_are_read_before_an_overlapping_out_is_written():
    device, backwards = Device(), torch.arange(300).flip(0)
    table, whole, rolled, summed, x, index = upload(device, X, X, X, X, X, backwards)
    assert_same(device, device.call("aclnnEmbedding", table, index, out=table), X[backwards])
    lower = device.call("aclnnTril", whole.narrow(0, 0, 299), out=whole.narrow(0, 1, 299))
    assert_same(device, lower, X[:299].tril())
    device.call("aclnnConstantPadNd", rolled, [0, 0, 1, -1], out=rolled)
    assert_same(device, rolled, functional.pad(X, [0, 0, 1, -1]))
    device.call("aclnnMatmul", x, x.narrow(0, 0, 64), summed.select(0, 0), out=summed)
    assert_same(device, summed, X @ X[:64] + ROW, 1e-4)
