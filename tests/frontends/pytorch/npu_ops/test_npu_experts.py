import pytest
import torch
from torch.testing import assert_close

from npusim.frontends.pytorch import torch_npu


def test_gating(a2):
    x, bias = torch.randn(5, 16), torch.randn(16)
    weights, experts, _ = a2.npu_moe_gating_top_k_softmax(x, None, 3)
    assert_close((weights, experts.long()), tuple(x.softmax(-1).topk(3)))
    scores = (x.sigmoid() + bias).view(5, 4, 4)
    closed = scores.topk(2).values.sum(-1).topk(2, largest=False).indices
    chosen = (
        scores.scatter(1, closed[..., None].expand(-1, -1, 4), -torch.inf)
        .flatten(1)
        .topk(3)
        .indices
    )
    options = {"k_group": 2, "group_count": 4, "group_select_mode": 1, "norm_type": 1}
    weights, experts, _ = a2.npu_moe_gating_top_k(
        x, 3, bias=bias, routed_scaling_factor=2.0, **options
    )
    picked = x.sigmoid().gather(1, chosen)
    assert_close((weights, experts.long()), (2 * picked / picked.sum(1, keepdim=True), chosen))


def test_routing(a2):
    x, experts = torch.randn(3, 16), torch.tensor([[2, 0], [1, 2], [2, 3]]).int()
    options = {"expert_num": 4, "expert_tokens_num_flag": True, "expert_tokens_num_type": 1}
    y, places, counts, _ = a2.npu_moe_init_routing_v2(
        x, experts, active_expert_range=[1, 3], **options
    )
    assert torch.equal(y[:4], x[[1, 0, 1, 2]])
    assert (places.tolist(), counts.tolist()) == ([1, -1, 0, 2, 3, -1], [1, 3])
    y, places, _, scales = a2.npu_moe_init_routing_v2(
        x, experts, drop_pad_mode=1, expert_capacity=2, quant_mode=1, **options
    )
    assert places.tolist() == [4, 0, 2, 5, -1, 6]
    expected = x[[0, 0, 1, 0, 0, 1, 2, 0]] * torch.tensor([1, 0, 1, 0, 1, 1, 1, 0])[:, None]
    assert_close(y.flatten(0, 1) * scales[:, None], expected, rtol=0, atol=scales.max().item())


def same_gradients(ours, theirs, *inputs):
    found = []
    for function, place in ((ours, "npu"), (theirs, "cpu")):
        leaves = [t.to(place, copy=True).requires_grad_() for t in inputs]
        y = function(*leaves)
        found.append([t.cpu() for t in (y, *torch.autograd.grad(y.square().sum(), leaves))])
    assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("device")
def test_tokens_go_to_their_experts_and_back():
    experts, gains = torch.randint(4, (5, 2)), torch.arange(10.0)[:, None]

    def ours(x, probs):
        rows, places = torch_npu.npu_moe_token_permute(x, experts.npu())
        return torch_npu.npu_moe_token_unpermute(rows * gains.npu(), places, probs)

    places = experts.flatten().argsort(stable=True).argsort().view(5, 2)
    same_gradients(
        ours,
        lambda x, probs: x * (probs * places).sum(1, keepdim=True),
        torch.randn(5, 16),
        torch.rand(5, 2),
    )


@pytest.mark.usefixtures("device")
def test_gradients_of_activations():
    x, mask = torch.randn(1, 2, 4, 8), torch.ones(4, 8).bool().triu(2)
    same_gradients(torch_npu.npu_fast_gelu, lambda x: x * (1.702 * x).sigmoid(), x)
    same_gradients(
        lambda x: torch_npu.npu_scaled_masked_softmax(x, mask.npu(), 0.5),
        lambda x: (x / 2).masked_fill(mask, -torch.inf).softmax(-1),
        x,
    )
    same_gradients(
        torch_npu.npu_rotary_mul,
        lambda x, cos, sin: x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin,
        x,
        *torch.randn(2, 1, 1, 4, 8),
    )


def test_gradients_by_name(a2):
    x, gamma, dy = (
        torch.randn(1, 2, 4, 8, requires_grad=True),
        torch.randn(8, requires_grad=True),
        torch.randn(1, 2, 4, 8),
    )
    expected = torch.autograd.grad(
        torch.nn.functional.rms_norm(x, (8,), gamma, 1e-6), (x, gamma), dy
    )
    assert_close(a2.npu_rms_norm_backward(dy, x, gamma, a2.npu_rms_norm(x, gamma)[1]), expected)
    assert_close(
        a2.npu_fast_gelu_backward(dy, x), *torch.autograd.grad(x * (1.702 * x).sigmoid(), x, dy)
    )
    y, mask = (x / 2).softmax(-1), torch.zeros(4, 8).bool()
    assert_close(
        a2.npu_scaled_masked_softmax_backward(dy, y, mask, 0.5, False),
        *torch.autograd.grad(y, x, dy),
    )


def test_clipping_filtering_and_casting(a2):
    x = torch.randn(3, 16) * 5
    gate, value = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    assert_close(a2.npu_clipped_swiglu(x), gate * (1.702 * gate).sigmoid() * (value + 1))
    for cast in (a2.npu_dtype_cast, a2._npu_dtype_cast):
        assert torch.equal(cast(x, torch.half), x.half())
    logits = torch.tensor([[0.1, 0.4, 0.2, 0.3]] * 2).log()
    got = a2.npu_top_k_top_p(logits, torch.tensor([0.6, 0.99]), torch.tensor([4, 3]).int())
    assert_close(
        got, logits.masked_fill(torch.tensor([[1, 0, 1, 0], [1, 0, 0, 0]]).bool(), -torch.inf)
    )
