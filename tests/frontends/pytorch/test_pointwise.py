"""Elementwise and data-movement ops on the npu device: right, and from a model of their own."""

import pytest
import torch
from torch.utils._pytree import tree_map

import npusim
from npusim.ops.pointwise.forms import forms
from tests.ops.test_pointwise import SINGLE, arguments_for, given_in_order, label
from tests.oracle import sample

F = torch.nn.functional


def assert_modelled(function, *args, **kwargs):
    def moved(place):
        return tree_map(
            lambda v: v.clone().to(place) if isinstance(v, torch.Tensor) else v, (args, kwargs)
        )

    on_cpu = moved("cpu")
    expected = function(*on_cpu[0], **on_cpu[1])
    with npusim.Device() as device:
        on_npu = moved("npu")
        result = tree_map(torch.Tensor.cpu, function(*on_npu[0], **on_npu[1]))
    torch.testing.assert_close(result, expected, equal_nan=True)
    ran = [call for call in device.trace.calls if not call.op.startswith("Memcpy")]
    assert ran and all(call.values == "schedule" for call in ran), [call.op for call in ran]
    assert device.trace.hazards == []
    return [call.op for call in ran]


@pytest.mark.parametrize("entry", SINGLE, ids=label)
def test_each_entry_answers_to_its_aten_op(entry, own_kernels):
    dtype = torch.float32 if "float" in entry.rule.kinds else torch.int32
    args, kwargs = given_in_order(entry, arguments_for(entry, dtype))
    ops = assert_modelled(getattr(torch.ops.aten, entry.aten.split()[0]), *args, **kwargs)
    assert ops == [f"aclnn{entry.name}"]


@pytest.mark.parametrize("entry", [entry for entry in forms() if entry.foreach], ids=label)
def test_each_foreach_form(entry):
    lists = [
        [sample(shape, torch.float32, seed) for shape in [(4, 5), (300,)]]
        for seed in range(len(entry.operands))
    ]
    name = f"_foreach_{entry.aten.split()[0]}"
    assert len(assert_modelled(getattr(torch, name), *lists)) == 1
    assert len(assert_modelled(lambda *a: (getattr(torch, f"{name}_")(*a), a[0])[1], *lists)) == 1


X, H = sample((4, 6), torch.float32), sample((4, 6), torch.float16, 1)
N = sample((4, 6), torch.int64, 2) % 4
EXPRESSIONS = {
    "numbers": lambda x, h, n: (
        2 - x,
        x * 3,
        x / 7,
        1 / x,
        2**x,
        n // 2,
        n % 3,
        n - 1,
        7 // (n + 1),
    ),
    "promotion": lambda x, h, n: (h * x, n * 0.5, n / 2, h * x[0, 0], n.int() * n[0, 0], n > 1.5),
    "narrow integers": lambda x, h, n: (n.byte() - 5, n.byte() > -1, n.char() < 300),
    "masks": lambda x, h, n: (~(x > 0) & (n == 1) | (h <= 0), (x > 0) * h, (n != 0) * (n < 2)),
    "selection": lambda x, h, n: (torch.where(x > 0, h, -1.0), h.masked_fill(x > 0, -torch.inf)),
    "clamps": lambda x, h, n: (x.clamp(min=0), x.clamp(max=h), x.clamp(-1, 1), n.clamp(0.5, 2)),
    "rounded division": lambda x, h, n: [
        x.div(0.3, rounding_mode=m) for m in ("floor", "trunc", None)
    ],
    "in place": lambda x, h, n: (h.mul_(x).sub_(1, alpha=2), x.T[1:].relu_(), x, n.gt_(1)),
    "out": lambda x, h, n: (torch.mul(x, x, out=h), torch.exp(x, out=x.new_empty(0))),
    "foreach": lambda x, h, n: (
        torch._foreach_mul([x, x.T], [2.0, 3.0]),
        torch._foreach_mul([h], x[0, 0]),
        torch._foreach_add([x], [x], alpha=0.5),
        torch._foreach_lerp([x], [-x], 0.9),
        torch._foreach_addcdiv([x], [x], [-x], [0.1]),
    ),
    "fills": lambda x, h, n: (torch.zeros_like(h), x[:, 1].fill_(2), x, h.fill_(x[0, 0])),
    "ranges": lambda x, h, n: [
        torch.arange(*b, device=x.device) for b in [(5,), (1, 4), (0, 1, 0.3)]
    ],
    "joins": lambda x, h, n: (
        torch.cat([x, h], 1),
        torch.stack([n, n], -1),
        F.pad(x, (1, -1, 2, 0)),
    ),
    "triangles": lambda x, h, n: (x.tril(), (n > 0).triu(1), h.T.triu_(-1)),
    "gathers": lambda x, h, n: (F.embedding(n, x, padding_idx=0), h.index_select(1, n[:, 0])),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expressions(name):
    assert_modelled(EXPRESSIONS[name], X, H, N)


@pytest.mark.parametrize("activation", [F.gelu, F.silu, F.mish, F.elu, F.softplus, F.hardtanh])
def test_gradients(activation):
    def gradient(x):
        return torch.autograd.grad(activation(x.requires_grad_()), x, torch.ones_like(x))

    assert_modelled(gradient, X)


def test_what_the_table_lacks_is_left_to_pytorch():
    z = sample((5,), torch.complex64)
    with npusim.Device() as device:
        torch.testing.assert_close(z.to("npu").abs().cpu(), z.abs())
        torch.testing.assert_close(X.to("npu").round(decimals=1).cpu(), X.round(decimals=1))
        assert "generic" in {call.basis for call in device.trace.calls}
        with pytest.raises(RuntimeError, match="must match the size"):
            X.to("npu") * X.T.to("npu")
        with pytest.raises(RuntimeError, match="can't be cast"):
            N.to("npu").div_(2)


def test_integers_turn_into_the_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        with npusim.Device():
            torch.testing.assert_close((N.to("npu") / 3).cpu(), N / 3)
    finally:
        torch.set_default_dtype(torch.float32)
