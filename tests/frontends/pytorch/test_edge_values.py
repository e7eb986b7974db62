"""Values at the edge of a dtype's range, and operands that share memory, against the CPU."""

import math
from functools import partial

import pytest
import torch
from torch.utils._pytree import tree_map

import npusim

HALVES = torch.tensor([6e4, -6e4, 1e-3, 3]).half()


def on(place, function, *args):
    results = function(*(tensor.to(place, copy=True) for tensor in args))
    return tree_map(torch.Tensor.cpu, results)


def assert_as_on_cpu(function, *args, product="a2", **tolerances):
    with npusim.Device(product) as device:
        actual = on("npu", function, *args)
    torch.testing.assert_close(actual, on("cpu", function, *args), equal_nan=True, **tolerances)
    assert not [call.op for call in device.trace.calls if call.op.startswith("aten.")]
    assert device.trace.hazards == []


@pytest.mark.parametrize(("beta", "alpha"), [(0, 1 / 128), (1, 1 / 128), (-4, 1), (-8, 2)])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("addmm", [(2, 3), (2, 128), (128, 3)]),
        ("addmm_", [(2, 3), (2, 128), (128, 3)]),
        ("baddbmm", [(3,), (2, 2, 128), (2, 128, 3)]),
        ("addbmm", [(2, 3), (2, 2, 64), (2, 64, 3)]),
        ("addmv", [(2,), (2, 128), (128,)]),
    ],
)
def test_a_product_is_scaled_before_it_is_rounded(name, shapes, beta, alpha):
    values = zip(shapes, (30720, 32, 32), strict=True)
    with npusim.Device("a2"):
        addend, *factors = (torch.full(shape, v).half().npu() for shape, v in values)
        result = getattr(addend, name)(*factors, beta=beta, alpha=alpha).cpu()
    assert result.dtype is torch.float16
    assert result.unique().tolist() == [beta * 30720 + alpha * 128 * 32 * 32]


@pytest.mark.parametrize("scalar", [1e5, 1e-9, 100_000])
@pytest.mark.parametrize(
    "function",
    [
        *(torch.mul, torch.div, torch.Tensor.div_, torch.floor_divide, torch.lt, torch.maximum),
        partial(torch.div, rounding_mode="trunc"),
        lambda x, scalar: scalar * x,
    ],
)
def test_a_0d_operand_outside_the_range_of_float16(function, scalar):
    assert_as_on_cpu(function, HALVES, torch.tensor(scalar), atol=0, rtol=1e-3)


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("function", [torch.add, torch.sub])
def test_an_integer_alpha_is_exact(function, product):
    x = torch.tensor([0, 2**24 + 1, 2**31 - 1], dtype=torch.int32)
    assert_as_on_cpu(partial(function, alpha=2**24 + 1), x, x.sign() + 1, product=product)


@pytest.mark.parametrize("source", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("target", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_cast_to_float8_that_overflows(source, target):
    x = torch.tensor([448, 465, -500, 6e4, 1e6, math.inf, -math.inf, math.nan]).to(source)
    assert_as_on_cpu(lambda x: x.to(target).float(), x, product="950")


def test_nan_is_cast_to_the_integer_0_as_on_the_vendors_page():
    with npusim.Device("a2"):
        assert torch.tensor([math.nan, -2.5]).npu().int().tolist() == [0, -2]


@pytest.mark.parametrize(
    "update",
    [
        lambda x, y: torch._foreach_add_([x, y, x], 1.0),
        lambda x, y: torch._foreach_add_([x, y], [y, x]),
        lambda x, y: torch._foreach_mul_([x, x[5:], x[::2], x[:0]], [2.0, 3.0, 4.0, 5.0]),
        lambda x, y: torch._foreach_addcdiv_([x, x], [y, y], [y, y], 2),
    ],
)
def test_members_of_a_list_that_share_memory_are_updated_in_turn(update):
    x = torch.arange(20_000.0)
    assert_as_on_cpu(lambda x, y: (update(x, y), x, y)[1:], x, x + 1)


def test_parts_of_one_buffer_share_a_launch():
    with npusim.Device("a2") as device:
        torch._foreach_add_(torch.zeros(4096, device="npu").chunk(8), 1.0)
    assert len(device.trace.calls[-1].kernels) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_the_statistics_of_a_layer_norm(dtype, is_mixed):
    x = torch.arange(96.0).view(3, 32).to(dtype)
    weight = torch.ones(32, dtype=torch.float32 if is_mixed else dtype)
    assert_as_on_cpu(lambda x, w: torch.native_layer_norm(x, [32], w, None, 1e-5), x, weight)


def first(x):
    return torch.zeros(1, dtype=torch.long, device=x.device)


WITH_A_NUMBER = {
    "fill_": lambda x, n: x.fill_(n),
    "full": lambda x, n: torch.full((4,), n, dtype=x.dtype, device=x.device),
    "clamp": lambda x, n: x.clamp(max=n),
    "pow": lambda x, n: x.pow(n),
    "masked_fill": lambda x, n: x.masked_fill(x > 0, n),
    "masked_fill by a host tensor": lambda x, n: x.masked_fill(x > 0, torch.tensor(n)),
    "index_fill": lambda x, n: x.index_fill(0, first(x), n),
    "scatter": lambda x, n: x.scatter(0, first(x), n),
    "alpha": lambda x, n: x.add(x, alpha=n),
    "pad": lambda x, n: torch.nn.functional.pad(x, (1, 1), value=n),
    "a list": lambda x, n: torch._foreach_maximum([x], [n]),
}


@pytest.mark.parametrize("name", WITH_A_NUMBER)
@pytest.mark.parametrize(("dtype", "number"), [(torch.int8, 300), (torch.float16, -1e9)])
@pytest.mark.parametrize("timing_only", [False, True])
def test_a_number_out_of_range_raises_as_on_the_cpu(name, dtype, number, timing_only):
    with npusim.Device("a2", timing_only=timing_only):
        for place in ("cpu", "npu"):
            with pytest.raises(RuntimeError, match="without overflow"):
                WITH_A_NUMBER[name](torch.ones(4, dtype=dtype, device=place), number)


def test_a_number_out_of_range_that_the_cpu_takes_is_taken():
    def run(x, small):
        filled = x.masked_fill(x > 0, -math.inf)
        return filled, x.addcmul(x, x * 0, value=1e5), small + 300, small.clone().fill_(-1)

    assert_as_on_cpu(run, HALVES, torch.ones(4, dtype=torch.uint8))
