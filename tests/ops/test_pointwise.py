"""Every entry of the table beside the aten op that it answers to."""

import math
from inspect import Parameter

import numpy as np
import pytest
import torch

import npusim
from npusim.base.errors import InputError, RefusedError, UnsupportedError
from npusim.cli import main
from npusim.kernels.elementwise import functions
from npusim.ops.pointwise.forms import forms
from npusim.ops.pointwise.operand_rules import MASKS
from tests.oracle import assert_same, kernel_names, sample, to_numpy

KINDS = {
    "bool": [torch.bool],
    "int": [torch.int32, torch.uint8, torch.int64],
    "float": [torch.float32, torch.float16, torch.bfloat16, torch.float64],
    "complex": [torch.complex64],
}
SETTINGS = {"alpha": 2, "value": 3, "threshold": 1, "beta": 2, "scale": 1.5, "input_scale": 0.5}
SINGLE = [entry for entry in forms() if entry.single]


def label(entry):
    return "-".join([entry.name, *(entry.when or ())[1:]])


@pytest.fixture(scope="module")
def device():
    return npusim.Device()


def call(device, op, *args, **kwargs):
    def up(value):
        if isinstance(value, list):
            return [up(item) for item in value]
        return device.upload(to_numpy(value)) if isinstance(value, torch.Tensor) else value

    return device.call(op, *map(up, args), **{key: up(value) for key, value in kwargs.items()})


def operand(name, shape, dtype, seed):
    if name in MASKS:
        return sample(shape, torch.bool, seed)
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        values = sample(shape, dtype, seed * 2, specials=True)
        # Near the largest float, the order of the arithmetic decides what overflows.
        return values.masked_fill(values.isfinite() & (values.to(torch.cdouble).abs() > 1e4), 30)
    values = (sample(shape, torch.int8, seed) % 13 - 6).to(dtype)
    return values + (values == 0) if seed else values


def arguments_for(entry, dtype):
    # Some of PyTorch's gradient kernels do not broadcast.
    shapes = [(3, 40), (3, 40) if "grad_output" in entry.operands else (40,), (3, 40)]
    given = {
        name: operand(name, shape, dtype, seed)
        for seed, (name, shape) in enumerate(zip(entry.operands, shapes, strict=False))
    }
    if entry.rule.follows_first:
        given["value"] = given["value"][0, -1]
    for name, default in entry.settings.items():
        given[name] = SETTINGS.get(name, 1 if default is Parameter.empty else default)
    return given | dict([entry.when] if entry.when else [])


def reference(entry, given):
    """PyTorch's result, rounded once: some of its 16-bit kernels round at every step."""
    function = getattr(torch.ops.aten, entry.aten.split()[0])
    args, kwargs = given_in_order(entry, given)
    dtype = function(*args, **kwargs).dtype
    halves = (torch.float16, torch.bfloat16)
    wide = {k: v.float() if getattr(v, "dtype", 0) in halves else v for k, v in given.items()}
    args, kwargs = given_in_order(entry, wide)
    return function(*args, **kwargs).to(dtype)


def given_in_order(entry, given):
    rest = {key: value for key, value in given.items() if key not in entry.operands}
    operands = [given[name] for name in entry.operands]
    if entry.aten == "elu_backward":
        return [operands[0], *rest.values(), operands[1]], {}
    return operands, rest


@pytest.mark.parametrize("entry", SINGLE, ids=label)
def test_entry_matches_pytorch_on_every_dtype_that_it_takes(device, entry, own_kernels):
    for dtype in (dtype for kind in entry.rule.kinds.split() for dtype in KINDS[kind]):
        given = arguments_for(entry, dtype)
        try:
            result = call(device, f"aclnn{entry.name}", **given)
        except UnsupportedError:
            # docs/op-support.md pins which are refused; no page leaves out one of these.
            assert dtype not in (torch.float32, torch.float16, torch.bfloat16)
            continue
        try:
            assert_same(device, result, reference(entry, given))
        except AssertionError as error:
            raise AssertionError(f"{dtype}: {error}") from None
        kernel = device.trace.calls[-1].kernels[-1]
        if dtype in (torch.float32, torch.float64):
            assert kernel.name == entry.kernel
            assert (kernel.unit == "aicpu") == (dtype == torch.float64)


@pytest.mark.parametrize("product", ["910", "950pr"])
def test_every_chain_has_a_cost_on_other_products(product):
    device = npusim.Device(product, timing_only=True)
    for entry in SINGLE:
        dtype = torch.float16 if "float" in entry.rule.kinds else torch.int32
        call(device, f"aclnn{entry.name}", **arguments_for(entry, dtype))
        assert device.trace.calls[-1].duration_us > 0


def test_erf_is_accurate_to_float32():
    x = np.concatenate([np.linspace(-7, 7, 20000), np.logspace(-30, 30, 61)]).astype(np.float32)
    exact = [math.erf(value) for value in x]
    np.testing.assert_allclose(functions.erf(x), exact, rtol=4e-7)
    assert (functions.erf(x[x >= 4.5]) == 1).all()


def test_views_and_other_dtypes_cost_kernels_of_their_own(device):
    x, y = sample((300, 200), torch.float32), sample((300,), torch.int32) % 100
    out = device.empty((200, 600), "float16").view((200, 300), (600, 2))
    device.call("aclnnDiv", device.upload(x.numpy()).permute(1, 0), device.upload(y.numpy()), out)
    assert kernel_names(device) == ["Transpose", "Cast", "RealDiv", "Cast", "ViewCopy"]
    assert_same(device, out, (x.T / y).half())


def test_in_place_op_reads_an_overlapping_operand_before_it_writes(device):
    values = sample((64, 2000), torch.float32)
    x = device.upload(values.numpy())
    device.call("aclnnInplaceMul", x, x.select(0, 0))
    assert_same(device, x, values * values[0])


def test_a_number_is_rounded_for_a_comparison_but_not_for_arithmetic(device):
    x = torch.tensor([0.1, 1e-4], dtype=torch.float16)
    assert_same(device, call(device, "aclnnEqScalar", x, 0.1), x == 0.1)
    assert_same(device, call(device, "aclnnMuls", x, 1e5), x * 1e5)


def test_foreach_is_one_kernel_with_a_number_for_each_tensor(device):
    xs = [sample(shape, torch.float32) for shape in [(5, 3), (0,), (40000,)]]
    results = call(device, "aclnnForeachDiv", xs, [2.0, 3.0, 4.0])
    assert kernel_names(device) == ["ForeachDivScalarList"]
    for result, expected in zip(results, torch._foreach_div(xs, [2.0, 3.0, 4.0]), strict=True):
        assert_same(device, result, expected)


def test_workload_files_and_numpy_reach_the_table(tmp_path):
    (tmp_path / "w.yaml").write_text(
        "tensors: {x: {values: [-1, 0, 2], dtype: float32}}\nops:\n"
        "  - {op: aclnnMuls, inputs: [x], other: 2, outputs: [y]}\n"
        "  - {op: aclnnForeachMul, inputs: [[y]], other: [0.5], outputs: [[z]]}\n"
        "  - {op: aclnnGelu, inputs: [z], approximate: tanh, outputs: [g]}\n"
    )
    assert not main(["run", str(tmp_path / "w.yaml"), "--save-outputs", str(tmp_path)])
    x = torch.tensor([-1.0, 0, 2])
    expected = torch.nn.functional.gelu(x, approximate="tanh").numpy()
    np.testing.assert_allclose(np.load(tmp_path / "g.npy"), expected, rtol=1e-6)
    with npusim.Device():
        np.testing.assert_allclose(npusim.call("aclnnGelu", x.numpy(), "tanh"), expected, rtol=1e-6)


FLOATS, INTS = torch.ones(3), torch.ones(3, dtype=torch.int32)


@pytest.mark.parametrize(
    ("op", "args", "error", "message"),
    [
        ("aclnnMul", (FLOATS, torch.ones(4)), RefusedError, "do not broadcast"),
        ("aclnnMul", (FLOATS, "x"), InputError, "other: expected a number"),
        ("aclnnMul", (2, 3), InputError, "self must be one tensor"),
        ("aclnnBitwiseNot", (FLOATS,), RefusedError, "float32; .* one of bool, int8"),
        ("aclnnInplaceDiv", (INTS, INTS), RefusedError, "cannot be cast"),
        ("aclnnSub", (INTS, INTS, 0.5), RefusedError, "alpha"),
        ("aclnnSWhere", (FLOATS, FLOATS, FLOATS), RefusedError, "condition is float32"),
        ("aclnnGelu", (FLOATS, "tan"), InputError, "Did you mean 'tanh'"),
        ("aclnnForeachMul", (FLOATS, 2), InputError, "list of tensors"),
        ("aclnnForeachMul", ([FLOATS], [1, 2]), RefusedError, "has 2 items"),
        ("aclnnForeachMul", ([FLOATS], [INTS]), RefusedError, "use float32 throughout"),
    ],
)
def test_bad_arguments_are_named(device, op, args, error, message):
    with pytest.raises(error, match=message):
        call(device, op, *args)
