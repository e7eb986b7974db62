import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from npusim import Device, Tiling
from npusim.base.errors import NpusimWarning
from npusim.base.tensor import Tensor
from tests.oracle import TOLERANCES, assert_same, sample, to_numpy

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32]
DTYPES = [torch.bool, *INTEGERS, *FLOATS, torch.float64, torch.complex64, torch.complex128]
CASES = [
    pytest.param(product, dtype, id=f"{product}-{dtype}")
    for product in ("910", "a2", "a3", "950")
    for dtype in DTYPES
    if (product, dtype) != ("910", torch.bfloat16)
]
SHAPE = (37, 271)


def upload(device, tensor):
    return device.upload(to_numpy(tensor))


def is_exact(dtype):
    return dtype not in TOLERANCES


def widen(tensor):
    """The device rounds once, where PyTorch first rounds scalars to 16 bits."""
    return tensor.float() if tensor.dtype in FLOATS else tensor


@pytest.mark.parametrize(("product", "dtype"), CASES)
@pytest.mark.parametrize("scaled", [False, True])
def test_add_and_adds(product, dtype, scaled):
    x, y = sample(SHAPE, dtype, 0, specials=True), sample(SHAPE[1:], dtype, 3, specials=True)
    other = True if dtype == torch.bool else 3 if is_exact(dtype) else 2.5
    alpha = (2 if is_exact(dtype) else 0.5) if scaled else 1
    if scaled and dtype == torch.int32 and product != "950":
        x, y = x >> 10, y >> 10  # Axpy goes through float32.
    device = Device(product)
    a, b = upload(device, x), upload(device, y)
    assert_same(device, device.call("aclnnAdd", a, b, alpha), torch.add(x, y, alpha=alpha))
    assert_same(device, device.call("aclnnAdds", a, other, alpha), x.add(other, alpha=alpha))
    device.call("aclnnInplaceAdd", a, b, alpha)
    assert_same(device, a, x.add_(y, alpha=alpha))
    device.call("aclnnInplaceAdds", a, other, alpha)
    assert_same(device, a, x.add_(other, alpha=alpha))


@pytest.mark.parametrize("product", ["a2", "950"])
def test_every_pair_of_dtypes_promotes_as_in_pytorch(product):
    device = Device(product)
    for first, second in itertools.product(DTYPES, DTYPES):
        x, y = sample((5, 3), first, 1), sample((5, 1), second, 2)
        assert_same(device, device.call("aclnnAdd", upload(device, x), upload(device, y)), x + y)


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("other", [True, 3, 0.25, 1 + 2j])
def test_every_dtype_with_every_kind_of_scalar(product, other):
    device = Device(product)
    for dtype in DTYPES:
        if (dtype, other) != (torch.float16, 1 + 2j):  # PyTorch gives complex32.
            x = sample((9,), dtype)
            assert_same(device, device.call("aclnnAdds", upload(device, x), other), x + other)


@pytest.mark.parametrize(("product", "dtype"), CASES)
def test_pow(product, dtype):
    device = Device(product)
    x = sample((4099,), dtype, specials=product != "910")
    if product == "910" and dtype in INTEGERS:
        x = x % 3  # The 910 saturates.
    exponents = [0, 1, 2, 3, 5] if is_exact(dtype) else [0, 1, 2, 3, 0.5, -0.5, -1, -2, 2.5, -3]
    for exponent in exponents:
        expected = widen(x).pow(exponent).to(x.pow(exponent).dtype)
        if product == "910" and dtype == torch.float16:
            expected = expected.clamp(-65504, 65504)
        a = upload(device, x)
        assert_same(device, device.call("aclnnPowTensorScalar", a, exponent), expected)
        if dtype != torch.bool:
            device.call("aclnnInplacePowTensorScalar", a, exponent)
            assert_same(device, a, expected)


def test_where_the_device_differs_from_pytorch():
    def run(product, op, values, dtype, *arguments):
        device = Device(product)
        return device.read(device.call(op, device.upload(np.array(values, dtype)), *arguments))

    power = "aclnnPowTensorScalar"
    assert run("a2", power, [1, -1, 0, 2], "i4", -3).tolist() == [1, -1, 0, 0]
    assert run("a2", power, [-1], "i8", -2).tolist() == [1]
    assert run("910", power, [300, -300], "f2", 3).tolist() == [65504, -65504]
    assert run("910", power, [7], "i1", 3).tolist() == [127]
    assert run("a2", power, [8], "f2", 4.1)[0] == np.float16(8**4.1015625)
    assert run("a2", "aclnnAdds", [2**24 + 1], "i4", 0, 2).tolist() == [2**24]
    assert run("950", "aclnnAdds", [2**24 + 1], "i4", 0, 2).tolist() == [2**24 + 1]


@pytest.mark.parametrize("product", ["a2", "a3", "950"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("on_device", [False, True])
def test_foreach_addcdiv(product, dtype, on_device):
    shapes = [(3, 5), (0, 2), (), (700_001,), (17,)]
    lists = [[sample(s, dtype, n, specials=s == (17,)) for s in shapes] for n in range(3)]
    device = Device(product)
    scalar = device.upload(np.array([0.5], "f2" if dtype == torch.float16 else "f4"))
    tensors = [[upload(device, tensor) for tensor in tensors] for tensors in lists]
    results = device.call("aclnnForeachAddcdivScalar", *tensors, scalar if on_device else 0.5)
    expected = torch._foreach_addcdiv(*([widen(t) for t in tensors] for tensors in lists), 0.5)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(device, result, wanted.to(dtype))


def test_a2_reads_only_256_tensors_of_a_list_and_says_so():
    device = Device("a2")
    ones = [device.upload(np.ones(1, "f4"))] * 257
    with pytest.warns(NpusimWarning, match="257 tensors"):
        results = device.call("aclnnForeachAddcdivScalar", ones, ones, ones, 1.0)
    assert [device.read(results[n]).item() for n in (255, 256)] == [2, 0]


@st.composite
def views(draw, shape, writable=False):
    """Strides and an offset for `shape`: permuted, stepped, padded and perhaps broadcast."""
    strides, stride = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        if writable or draw(st.integers(0, 4)):
            strides[axis] = stride = stride * draw(st.sampled_from([1, 1, 2]))
            stride = stride * max(1, shape[axis]) + draw(st.sampled_from([0, 0, 0, 1]))
    return strides, draw(st.integers(0, 3)), stride + 3


SHAPES = st.one_of(
    st.lists(st.integers(1, 3), max_size=8), st.lists(st.integers(0, 40), max_size=3)
)


@given(
    st.data(),
    SHAPES,
    st.sampled_from(["a2", "950", "910"]),
    st.sampled_from([torch.float32, torch.float16, torch.int16, torch.int64]),
    st.sampled_from([None, 7, 256]),
)
def test_any_shape_and_strides(data, shape, product, dtype, tile_elements):
    device = Device(product)

    def make(seed, writable):
        strides, offset, size = data.draw(views(shape, writable))
        storage = sample((size,), dtype, seed)
        whole = upload(device, storage)
        address = whole.address + offset * dtype.itemsize
        view = Tensor.at(address, whole.dtype, shape, strides)
        return storage, whole, storage.as_strided(shape, strides, offset), view

    (storage, whole, x, a), (_, _, y, b) = make(0, True), make(1, False)
    tiling = Tiling(tile_elements=tile_elements if x.numel() < 3000 else None)
    device.call("aclnnInplaceAdd", a, b, tiling=tiling)
    x.add_(y)
    assert_same(device, whole, storage)
    if product != "910":
        device.call("aclnnPowTensorScalar", b, 2, a, tiling=tiling)
        x.copy_(y.pow(2))
        assert_same(device, whole, storage)
