"""A call launches what op-plugin's host code launches, and gives the CPU's values."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import npusim
from npusim.base.errors import NpusimWarning
from npusim.frontends.pytorch import switches


@pytest.fixture(autouse=True)
def default_switches(monkeypatch):
    monkeypatch.setattr(switches, "settings", switches.Settings())


def launched(function, *shapes, product="a2", dtype=torch.float16):
    """The calls of `function` on empty tensors."""
    with npusim.Device(product, timing_only=True) as device:
        function(*(torch.empty(shape, dtype=dtype, device="npu") for shape in shapes))
    assert device.trace.hazards == []
    return device.trace.calls


def ops(calls):
    return [call.op.removeprefix("aclnn") for call in calls]


def kernels(calls):
    return [kernel.name for call in calls for kernel in call.kernels]


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (F.linear, [(2, 4, 16), (8, 16), (8,)], ["Addmm"]),
        (F.linear, [(2, 4, 16), (8, 16)], ["Matmul"]),
        (torch.mm, [(4, 16), (16, 8)], ["Mm"]),
        (torch.mv, [(4, 16), (16,)], ["Mv"]),
        (torch.bmm, [(2, 4, 16), (2, 16, 8)], ["BatchMatMul"]),
        (lambda *t: torch.baddbmm(*t, beta=2), [(8,), (2, 4, 16), (2, 16, 8)], ["Baddbmm"]),
        (lambda x: F.dropout(x, 0.5), [(4, 16)], ["DropoutDoMask"]),
        (lambda x: torch._foreach_norm([x, x]), [(4, 16)], ["ForeachNorm"]),
    ],
)
def test_names(function, shapes, expected):
    assert ops(launched(function, *shapes)) == expected


@pytest.mark.parametrize("left", [(5,), (3, 5), (2, 3, 5), (4, 1, 3, 5)])
@pytest.mark.parametrize("right", [(5,), (5, 3), (2, 5, 3)])
def test_the_gradients_of_matmul(device, left, right):
    def gradients(place):
        torch.manual_seed(0)
        leaves = [torch.randn(shape).to(place).requires_grad_() for shape in (left, right)]
        return torch.autograd.grad(torch.matmul(*leaves).square().sum(), leaves)

    assert_close(gradients("npu"), gradients("cpu"), check_device=False, atol=1e-4, rtol=1e-4)
    assert ops(device.trace.calls).count("Matmul") == 3


def test_a_linear_layer_on_a_slice_is_one_product():
    sliced = launched(lambda h, w: F.linear(h[:, -1:], w), (64, 8, 256), (512, 256))
    assert kernels(sliced) == ["Slice", "MatMulV2"]
    dense = launched(F.linear, (64, 1, 256), (512, 256))
    assert sliced[0].kernels[1].duration_us < 1.2 * dense[0].duration_us


HEADS = [(1, 2, 32, 16)] * 3


@pytest.mark.parametrize(
    ("shapes", "options", "product", "is_fused"),
    [
        (HEADS, {}, "a2", True),
        (HEADS, {"dropout_p": 0.1}, "a2", True),
        (HEADS, {"attn_mask": torch.bool}, "a2", True),
        (HEADS, {"attn_mask": torch.float16}, "a2", False),
        ([(2, 32, 16)] * 3, {}, "a2", False),
        (HEADS, {}, "910", False),
    ],
)
@pytest.mark.parametrize("needs_grad", [False, True])
def test_when_attention_is_fused(shapes, options, product, is_fused, needs_grad):
    def attend(q, k, v):
        masks = {n: q.new_empty(32, 32, dtype=d) for n, d in options.items() if n == "attn_mask"}
        F.scaled_dot_product_attention(q.requires_grad_(needs_grad), k, v, **options | masks)

    assert ("FlashAttentionScore" in ops(launched(attend, *shapes, product=product))) == is_fused


def test_attention_makes_its_operands_contiguous():
    def attend(*heads):
        assert F.scaled_dot_product_attention(*(t.transpose(1, 2) for t in heads)).is_contiguous()

    assert kernels(launched(attend, *HEADS)) == ["Transpose"] * 3 + ["FlashAttentionScore"]


def test_attention_drops_the_same_weights_each_way(device):
    def results(place):
        torch.manual_seed(0)
        leaves = [torch.randn(shape).to(place).requires_grad_() for shape in HEADS]
        torch.manual_seed(1)
        output = F.scaled_dot_product_attention(*leaves, dropout_p=0.5)
        return output, torch.autograd.grad(output, leaves, output.detach())

    assert_close(results("npu"), results("cpu"), check_device=False)


@pytest.mark.parametrize("function", [lambda x: x * 2, torch.atan])
def test_a_pointwise_result_is_contiguous(device, function):
    w = torch.arange(6.0).view(2, 3)
    assert_close(function(w.npu().t()).view(-1).cpu(), function(w.t()).reshape(-1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b, c: torch._foreach_mul_(a, 2), ["ForeachMul"] * 2),
        (lambda a, b, c: torch._foreach_div_(a, [2.0] * 50), ["ForeachDiv"]),
        (lambda a, b, c: torch._foreach_sqrt(a), ["ForeachSqrt"] * 3),
        (lambda a, b, c: torch._foreach_zero_(a), ["ForeachZeroInplace"] * 2),
        (lambda a, b, c: torch._foreach_copy_(a, b), ["ForeachCopy"] * 2),
        (torch._foreach_addcdiv_, ["ForeachAddcdivScalar"] * 4),
        (torch._foreach_addcdiv, ["ForeachAddcdivScalar"] * 5),
        (lambda *t: torch._foreach_addcdiv_(*t, [2.0] * 50), ["InplaceAddcdiv"] * 50),
    ],
)
def test_foreach_launches(device, function, expected):
    def results(place):
        lists = [list((torch.arange(200.0) + n).view(50, 4).to(place)) for n in (1, 2, 3)]
        return function(*lists) or lists[0]

    found = results("npu")
    assert ops(device.trace.calls)[3:] == expected
    assert_close(list(found), list(results("cpu")), check_device=False)


@pytest.mark.parametrize(("product", "uses_lists"), [("a2", True), ("910", False)])
def test_optimisers_use_foreach_ops_where_they_exist(product, uses_lists):
    def step(weight, grad):
        parameter = torch.nn.Parameter(weight)
        parameter.grad = grad
        torch.optim.Adam([parameter]).step()

    names = ops(launched(step, (8,), (8,), product=product))
    assert any("Foreach" in name or "foreach" in name for name in names) == uses_lists


def test_fused_adamw_is_one_kernel_for_each_parameter(device):
    def trained(place):
        parameters = [torch.nn.Parameter(torch.arange(4.0).to(place) + n) for n in range(3)]
        optimizer = torch.optim.AdamW(parameters, lr=0.1, fused=True)
        for _ in range(2):
            for parameter in parameters:
                parameter.grad = parameter.detach().square()
            optimizer.step()
        return parameters

    assert_close(trained("npu"), trained("cpu"), check_device=False)
    assert ops(device.trace.calls).count("ApplyAdamWV2") == 6


def test_rms_norm_is_decomposed_and_autocast_leaves_it(device):
    x, weight = torch.randn(4, 16).half(), torch.randn(16).half()
    with torch.autocast("npu"):
        found = F.rms_norm(x.npu(), (16,), weight.npu())
        assert x.npu().sum().dtype == torch.float32
        assert x.npu().softmax(0, torch.float16).dtype == torch.float16
    assert_close(found.cpu(), F.rms_norm(x, (16,), weight))
    assert "RmsNorm" not in ops(device.trace.calls)


def test_a_cast_to_float64_warns_once_and_gives_float32(device, recwarn):
    from npusim.frontends.pytorch import copies

    copies._warn_of_double.cache_clear()
    x = torch.ones(2, dtype=torch.float16).npu()
    assert x.double().dtype == x.to(torch.float64).dtype == torch.float32
    assert [each.category for each in recwarn] == [NpusimWarning]
    assert x.to("npu", torch.float64).dtype == torch.float64


def test_the_910_multiplies_float32_as_float16():
    a, b = torch.randn(8, 16), torch.randn(8, 16)
    with npusim.Device("910") as device:
        assert_close((a.npu() @ b.npu().T).cpu(), a.half().float() @ b.half().float().T)
    assert kernels(device.trace.calls[2:3]) == ["Cast", "Cast", "MatMulV2"]


@pytest.mark.parametrize(
    ("group", "function", "shapes", "default"),
    [
        ("matmul", torch.mm, [(1024, 1024)] * 2, False),
        ("conv", F.conv2d, [(24, 128, 16, 16), (128, 128, 3, 3)], True),
    ],
)
def test_hf32_doubles_the_rate_of_the_cube(group, function, shapes, default):
    def cube_us(allowed):
        getattr(torch.npu, group).allow_hf32 = allowed
        (call,) = launched(function, *shapes, dtype=torch.float32)
        # Over all cores, as the two may use different numbers of them.
        return sum(k.block_dim * k.duration_us * k.pipe_busy.get("M", 0) for k in call.kernels)

    assert getattr(torch.npu, group).allow_hf32 is default
    assert 1.8 < cube_us(False) / cube_us(True) <= 2
    with pytest.raises(TypeError, match="must be a bool"):
        cube_us(1)


def test_formats(device):
    from npusim.frontends.pytorch.torch_npu import (
        Format,
        empty_with_format,
        get_npu_format,
        npu_format_cast,
    )

    x = torch.randn(2, 3, 4, 5)
    assert get_npu_format(x.npu()) is Format.NCHW
    for format in list(Format)[1:]:
        cast = npu_format_cast(x.npu(), format.value)
        assert get_npu_format(torch.nn.Parameter(cast)) is format
        assert torch.equal(cast.cpu(), x)
        empty = empty_with_format(x.shape, dtype=torch.half, acl_format=format.value)
        assert (get_npu_format(empty), empty.shape, empty.dtype) == (format, x.shape, torch.half)
    assert kernels(device.trace.calls).count("TransData") == 11
    torch.npu.config.allow_internal_format = False
    with pytest.warns(NpusimWarning, match="allow_internal_format"):
        assert get_npu_format(npu_format_cast(x.npu(), Format.NC1HWC0)) is Format.NCHW
    with pytest.raises(ValueError, match="no format 7"):
        npu_format_cast(x.npu(), 7)


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (torch.atan2, "Tanh"),
        (F.mse_loss, "ReduceSum"),
        (lambda x, y: x.median(-1), "Sort"),
        (lambda x, y: x.masked_scatter(y.new_empty(32, dtype=torch.bool), y), "Cumsum"),
        (lambda x, y: F.interpolate(x, scale_factor=2, mode="linear"), "AvgPoolGrad"),
        (lambda x, y: torch.cdist(x, y, 1), "BatchMatMulV2"),
        (lambda x, y: x.flip(0), "aten.flip"),
    ],
)
def test_an_op_with_no_model_goes_to_its_class(function, kernel):
    call = launched(function, (2, 16, 32), (2, 16, 32), dtype=torch.float32)[-1]
    assert call.basis == "generic"
    assert kernel in kernels([call])


def test_the_parts_of_sync_batch_norm_make_a_batch_norm(device):
    x, grad, weight, bias = torch.randn(6, 3, 4), torch.randn(6, 3, 4), *torch.randn(2, 3)
    running = [torch.zeros(3), torch.ones(3)]
    on_x, on_grad, on_weight, on_bias, *kept = (t.npu() for t in (x, grad, weight, bias, *running))
    leaves = [t.requires_grad_() for t in (x, weight, bias)]
    y = F.batch_norm(x, *running, weight, bias, True)

    counts = torch.tensor([8, 16], dtype=torch.int32).npu()
    parts = zip(*(torch.batch_norm_stats(part, 1e-5) for part in on_x.split([2, 4])), strict=True)
    gather = torch.batch_norm_gather_stats_with_counts
    stats = gather(on_x, *map(torch.stack, parts), *kept, 0.1, 1e-5, counts)
    found = torch.batch_norm_elemt(on_x, on_weight, on_bias, *stats, 1e-5)
    sums = torch.batch_norm_backward_reduce(on_grad, on_x, *stats, on_weight, True, True, True)
    of_x = torch.batch_norm_backward_elemt(on_grad, on_x, *stats, on_weight, *sums[:2], counts)
    expected = [y, *running, *torch.autograd.grad(y, leaves, grad)]
    assert_close([found, *kept, of_x, *sums[2:]], expected, check_device=False)


@pytest.mark.parametrize(
    ("name", "arguments", "reference"),
    [
        ("npu_broadcast", [(2, 2, 3)], lambda x: torch.stack([x, x])),
        ("npu_transpose", [(1, 0)], lambda x: x.T),
        ("npu_confusion_transpose", [(1, 0), (6,), True], lambda x: x.T.flatten()),
        ("npu_confusion_transpose", [(1, 0), (3, 2), False], lambda x: x.view(3, 2).T),
        ("npu_indexing", [(0, 0), (1, 3), (1, 2)], lambda x: x[:1, ::2]),
        ("npu_slice", [(1, 1), (1, -1)], lambda x: x[1:, 1:]),
        ("npu_one_hot", [0, 6, 2], lambda x: 2.0 * F.one_hot(x.long()).permute(2, 0, 1)),
        ("npu_sort_v2", [1, True], lambda x: x.flip(1)),
        ("npu_bmmV2", [torch.ones(3, 1), [2]], lambda x: x.sum(1)),
        ("npu_linear", [torch.ones(1, 3)], lambda x: x.sum(1, keepdim=True)),
        ("npu_max", [1], lambda x: (x[:, 2], torch.tensor([2, 2]).int())),
        ("npu_min", [0, True], lambda x: (x[:1], torch.zeros(1, 3).int())),
        ("npu_gelu", [], F.gelu),
        ("npu_mish", [], F.mish),
        ("npu_silu", [], F.silu),
        # Rows whose norm is under the limit pass the gradient on.
        ("npu_renorm_backward", [torch.ones(2, 3), 2, 0, 9], lambda x: x),
    ],
)
def test_older_names(device, name, arguments, reference):
    from npusim.frontends.pytorch import torch_npu

    x = torch.arange(6.0).view(2, 3)
    moved = [each.npu() if torch.is_tensor(each) else each for each in (x, *arguments)]
    assert_close(getattr(torch_npu, name)(*moved), reference(x), check_device=False)


def test_a_loss_takes_int32_classes(device):
    x, classes = torch.randn(3, 4), torch.tensor([0, 3, 1])
    assert_close(F.nll_loss(x.npu(), classes.int().npu()).cpu(), F.nll_loss(x, classes))


def test_a_loss_of_halves_is_summed_in_float32(device):
    x, classes = torch.full((4096, 1), -1.0).half(), torch.zeros(4096).long()
    x[::2] = -1.5
    assert F.nll_loss(x.npu(), classes.npu()).item() == 1.25


@pytest.mark.parametrize("name", ["ceil", "round", "trunc"])
def test_rounding_only_copies_integers(device, name):
    x = torch.tensor([-3, 7], dtype=torch.int8).npu()
    device.trace.calls.clear()
    results = getattr(x, name)(), getattr(x, f"{name}_")()
    assert ops(device.trace.calls) == ["InplaceCopy"] and results[0].data_ptr() != x.data_ptr()
    assert [result.tolist() for result in results] == [[-3, 7]] * 2


def test_a_list_op_may_span_devices(device):
    targets = [torch.zeros(2), torch.zeros(2).npu()]
    torch._foreach_copy_(targets, [torch.tensor([3.0, 4]).npu(), torch.tensor([6.0, 8])])
    norms = [(norm.item(), norm.device.type) for norm in torch._foreach_norm(targets)]
    assert norms == [(5, "cpu"), (10, "npu")]
    with pytest.raises(RuntimeError, match="same device"):
        torch._foreach_add_(targets, targets[::-1])


def test_one_hot_keeps_int32(device):
    classes = torch.tensor([2, 0])
    assert_close(F.one_hot(classes.int().npu()).cpu(), F.one_hot(classes).int())


def test_softmax_widens_halves(device):
    x, grad = torch.randn(3, 8).half().requires_grad_(), torch.randn(3, 8)
    found, expected = torch._softmax(x.npu(), 1, True).cpu(), x.float().softmax(1)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y, x, grad) for y in (found, expected)))


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
def test_a_quantizer_is_lacking(device):
    with pytest.raises(NotImplementedError, match="npusim has no tensors with a quantizer"):
        torch.quantize_per_tensor(torch.ones(2).npu(), 0.1, 0, torch.qint8)


def test_a_format_changes_in_place(device):
    from npusim.frontends.pytorch import torch_npu

    x = torch.eye(16).npu()
    assert torch_npu.npu_format_cast_(x, 29) is x and torch.equal(x.cpu(), torch.eye(16))
    torch_npu.npu_format_cast_(x, torch.ones_like(x))
    assert torch_npu.get_npu_format(x) == 29 and x.cpu().sum() == 256
