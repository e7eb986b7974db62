import pytest
import torch
from torch.testing import assert_close

from npusim.frontends.pytorch import torch_npu

CAUSAL = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def close(got, expected):
    assert_close(got.float().cpu(), expected.float(), rtol=1e-2, atol=5e-3)


def scores(q, k, hidden=None):
    """On [..., head, position, feature], with a scale of a quarter."""
    values = q.float() @ k.float().repeat_interleave(q.shape[-3] // k.shape[-3], -3).mT / 4
    return values if hidden is None else values.masked_fill(hidden, -torch.inf)


def attend(q, k, v, hidden=None):
    return scores(q, k, hidden).softmax(-1) @ v.float().repeat_interleave(
        q.shape[-3] // v.shape[-3], -3
    )


def packed(q, k, v, lengths, causal=True):
    parts = zip(
        *(
            t.transpose(0, 1).split(n, 1)
            for t, n in zip((q, k, v), (*lengths, lengths[1]), strict=True)
        ),
        strict=True,
    )
    return torch.cat(
        [
            attend(a, b, c, CAUSAL[b.shape[1] - a.shape[1] : b.shape[1], : b.shape[1]] & causal)
            for a, b, c in parts
        ],
        1,
    ).transpose(0, 1)


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ({"sparse_mode": 2}, -9, 0),
        ({"sparse_mode": 3}, -9, 2),
        ({"sparse_mode": 4, "pre_tockens": 1, "next_tockens": 0}, 1, 2),
        ({"atten_mask": torch.zeros(5, 7).bool(), "next_tockens": 0}, -9, 0),
    ],
)
def test_sparse_modes_and_statistics(a2, options, low, high):
    q, (k, v) = torch.randn(2, 4, 5, 16), torch.randn(2, 2, 2, 7, 16)
    hidden = ~torch.ones(5, 7).bool().tril(high).triu(low)
    options = {"atten_mask": CAUSAL, "scale": 0.25} | options
    y, peak, total, _, *numbers = a2.npu_fusion_attention(q, k, v, 4, "BNSD", **options)
    close(y, attend(q, k, v, hidden))
    close(peak, scores(q, k, hidden).amax(-1, keepdim=True).expand(-1, -1, -1, 8))
    close((peak + total.log())[..., 0], scores(q, k, hidden).logsumexp(-1))
    assert numbers == [0, 0, 0]


@pytest.mark.usefixtures("device")
def test_gradients_with_pse_sink_and_dropout():
    given = [*torch.randn(3, 2, 2, 5, 16), torch.randn(1, 2, 5, 5), torch.randn(2)]
    ours, theirs = (
        [t.to(place, copy=True).requires_grad_() for t in given] for place in ("npu", "cpu")
    )
    y, *_, seed, offset, count = torch_npu.npu_fusion_attention(
        *ours[:3], 2, "BNSD", ours[3], None, None, 0.25, 0.8, sink=ours[4]
    )
    bits = torch_npu._npu_dropout_gen_mask(y, [count], 0.2, seed, offset).cpu()
    kept = (bits[:, None] >> torch.arange(8) & 1).flatten()[:count].view(2, 2, 5, 5)
    assert 0.6 < kept.float().mean() < 0.95
    q, k, v, pse, sink = theirs
    logits = torch.cat([scores(q, k) + pse / 4, sink.view(2, 1, 1).expand(2, 2, 5, 1)], -1)
    expected = logits.softmax(-1)[..., :5] * kept / 0.8 @ v
    close(y, expected)
    for output in (y, expected):
        output.square().sum().backward()
    for got, wanted in zip(ours, theirs, strict=True):
        close(got.grad, wanted.grad)


def test_packed_training_and_its_gradient(a2):
    q, k, v = (
        torch.randn(n, heads, 16, requires_grad=True) for n, heads in ((7, 4), (9, 2), (9, 2))
    )
    expected, dy = packed(q, k, v, ([2, 5], [4, 5])), torch.randn(7, 4, 16)
    options = {
        "atten_mask": CAUSAL,
        "sparse_mode": 3,
        "actual_seq_qlen": [2, 7],
        "actual_seq_kvlen": [4, 9],
    }
    y, peak, total, *_ = a2.npu_fusion_attention(q, k, v, 4, "TND", scale=0.25, **options)
    close(y, expected)
    assert torch.equal(a2.npu_fusion_attention_v3(q, k, v, 4, "TND", scale=0.25, **options)[0], y)
    options |= {"softmax_max": peak, "softmax_sum": total, "attention_in": y, "scale_value": 0.25}
    gradients = torch.autograd.grad(expected, (q, k, v), dy)
    for function in (a2.npu_fusion_attention_grad, a2.npu_fusion_attention_grad_v3):
        for got, wanted in zip(function(q, k, v, dy, 4, "TND", **options), gradients, strict=False):
            close(got, wanted)


def test_prefill(a2):
    q, k, v = (torch.randn(n, heads, 16).half() for n, heads in ((7, 4), (7, 2), (7, 2)))
    y, _ = a2.npu_fused_infer_attention_score(
        q,
        k,
        v,
        atten_mask=CAUSAL,
        sparse_mode=3,
        actual_seq_lengths=[2, 7],
        actual_seq_lengths_kv=[2, 7],
        num_heads=4,
        num_key_value_heads=2,
        scale=0.25,
        input_layout="TND",
    )
    close(y, packed(q, k, v, ([2, 5], [2, 5])))
    a2._npu_flash_attention_unpad(q, k, v, torch.tensor([2, 5]), 0.25, 4, 2, y)
    close(y, packed(q, k, v, ([2, 5], [2, 5]), causal=False))
    a2._npu_flash_attention_unpad_v2(q, k, v, torch.tensor([7]), 0.25, 4, 2, kernel_type=2, out=y)
    close(y, packed(q, k, v, ([7], [7]), causal=False))
    rows = [t.flatten(1)[None] for t in (q, k, v)]
    options = {"num_heads": 4, "num_key_value_heads": 2, "scale_value": 0.25}
    y = a2.npu_incre_flash_attention(
        rows[0][:, :1], *rows[1:], actual_seq_lengths=[torch.tensor(5)], **options
    )
    close(y, packed(q[:1], k[:5], v[:5], ([1], [5])).flatten(1)[None])
    y = a2.npu_prompt_flash_attention(*rows, atten_mask=CAUSAL[:7, :7], **options)
    close(y, packed(q, k, v, ([7], [7])).flatten(1)[None])


def test_decoding_from_pages(a2):
    q, (k, v) = torch.randn(2, 4, 16).half(), torch.randn(2, 5, 16, 2, 16).half()
    table, lengths = torch.tensor([[3, 0], [4, 1]]).int(), [20, 9]
    keys, values = (
        torch.cat([t[row].flatten(0, 1)[:n] for row, n in zip(table, lengths, strict=True)])
        for t in (k, v)
    )
    expected, out = packed(q, keys, values, ([1, 1], lengths)), torch.empty_like(q)
    a2._npu_paged_attention(q, k, v, 2, 4, 0.25, table, torch.tensor(lengths).int(), out)
    close(out, expected)
    y, lse = a2.npu_fused_infer_attention_score_v2(
        q[:, :, None],
        k.transpose(1, 2),
        v.transpose(1, 2),
        block_table=table,
        block_size=16,
        actual_seq_kvlen=lengths,
        num_query_heads=4,
        num_key_value_heads=2,
        softmax_scale=0.25,
        input_layout="BNSD",
        return_softmax_lse=True,
    )
    close(y[:, :, 0], expected)
    close(lse[0, :, 0], scores(q[0, :, None], keys[:20].transpose(0, 1)).logsumexp(-1))


def test_latent_attention_and_an_8_bit_cache(a2):
    q, k = torch.randn(2, 4, 1, 48).half(), torch.randn(2, 1, 9, 48).half()
    options = {"num_heads": 4, "num_key_value_heads": 1, "scale": 0.25}
    y, _ = a2.npu_fused_infer_attention_score(
        q[..., :32],
        k[..., :32],
        k[..., :32],
        query_rope=q[..., 32:],
        key_rope=k[..., 32:],
        input_layout="BNSD_NBSD",
        **options,
    )
    close(y.transpose(0, 1), attend(q, k, k[..., :32]))
    codes, scale = (k * 30).char(), torch.rand(1, 48).half() / 30
    y, _ = a2.npu_fused_infer_attention_score(
        q,
        codes,
        codes,
        key_antiquant_scale=scale,
        value_antiquant_scale=scale,
        input_layout="BNSD",
        **options,
    )
    close(y, attend(q, codes * scale.float(), codes * scale.float()))


def test_parts_merge_into_the_whole(a2):
    q, k, v = torch.randn(3, 1, 6, 16)
    parts = list(zip(k.split(3, 1), v.split(3, 1), strict=True))
    sums = [scores(q, keys)[0].logsumexp(-1) for keys, _ in parts]
    y, lse = a2.npu_attention_update(sums, [attend(q, *part)[0] for part in parts], 1)
    close(y, attend(q, k, v)[0])
    close(lse, scores(q, k)[0].logsumexp(-1))


@pytest.mark.usefixtures("device")
def test_a_workspace_and_out_tensors_are_taken():
    q = torch.randn(1, 1, 4, 16).half()
    inputs, out = [q.npu()] * 3, [torch.empty_like(q.npu()), torch.empty(1).npu()]
    for size in (
        torch_npu._npu_fused_infer_attention_score_get_max_workspace,
        torch_npu._npu_fused_infer_attention_score_v2_get_max_workspace,
        torch_npu._npu_paged_attention_get_workspace,
    ):
        options = {"input_layout": "BNSD", "scale": 0.25, "workspace": size(*inputs)}
        out[0].zero_()
        assert (
            torch_npu.npu_fused_infer_attention_score.out(*inputs, out=out, **options)[0] is out[0]
        )
        close(out[0], attend(q, q, q))


def test_caches_are_written_and_read_back(a2):
    (k, v), slots = torch.randn(2, 3, 2, 16).half(), torch.tensor([5, 6, 0]).int()
    expected = [
        torch.zeros(12, 2, 16).half().index_copy(0, slots.long(), t).view(3, 4, 2, 16)
        for t in (k, v)
    ]
    for write in (a2.npu_scatter_pa_kv_cache, a2._npu_reshape_and_cache):
        caches = [torch.zeros_like(t) for t in expected]
        assert write(k, v, *caches, slots) is None
        assert_close(caches, expected)
    blocked = [torch.zeros(3, 4, 4, 8).half() for _ in range(2)]
    a2.npu_scatter_pa_kv_cache(k, v, *blocked, slots, cache_mode="PA_NZ")
    assert torch.equal(blocked[1].transpose(1, 2).reshape(3, 4, 2, 16), expected[1])
    assert torch.equal(
        a2.npu_scatter_pa_cache(k, slots, key_cache=torch.zeros_like(caches[0])), expected[0]
    )
    outs = [torch.empty(4, 2, 16).half() for _ in range(2)]
    pages = torch.tensor([[1], [0]]).int(), torch.tensor([3, 1]).int()
    copies = a2.npu_gather_pa_kv_cache_functional(*caches, *pages, *outs)
    a2.npu_gather_pa_kv_cache(*caches, *pages, *outs)
    assert_close(list(copies), outs)
    assert_close(outs, [t.flatten(0, 1)[[4, 5, 6, 0]] for t in expected])
    places = torch.stack([slots // 4, slots % 4], 1)
    for update in (a2.npu_scatter_nd_update, a2.npu_scatter_nd_update_):
        target = torch.zeros_like(caches[0])
        assert torch.equal(update(target, places, k), expected[0])
    assert torch.equal(target, expected[0])
    with pytest.raises(RuntimeError, match="holds 12; it must be from 0 to 11"):
        a2.npu_scatter_pa_kv_cache(k, v, *caches, slots * 2)


def rotated(x, cos, sin):
    first, second = x.float().chunk(2, -1)
    return x * cos.float() + torch.cat([-second, first], -1) * sin


def unzipped(x):
    return x.unflatten(-1, (-1, 2)).mT.flatten(-2)


def test_rotary_forms(a2):
    (q, k), (cos, sin) = torch.randn(2, 1, 3, 2, 16).half(), torch.randn(2, 1, 3, 1, 16).half()
    close(a2.npu_interleave_rope(q, cos, sin), rotated(unzipped(q), cos, sin))
    expected = rotated(k, cos, sin)
    a2.npu_apply_rotary_pos_emb(q, k, cos, sin)
    close(k, expected)

    (q, k), table, positions = torch.randn(2, 3, 32), torch.randn(9, 16), torch.randint(9, (3, 3))

    def by_rows(x, angles):
        return rotated(
            x.view(3, 2, 16), *(t.repeat(1, 2)[:, None] for t in angles.chunk(2, -1))
        ).flatten(1)

    angles = torch.cat(
        [part[n % 3] for n, part in enumerate(table[positions].split([2, 3, 3] * 2, -1))], -1
    )
    close(a2.npu_mrope(positions, q, k, table, 16, mrope_section=[2, 3, 3])[1], by_rows(k, angles))
    expected = by_rows(q, table[positions[0]])
    a2._npu_rotary_embedding(positions[0], q, k, 16, table, True)
    close(q, expected)


@pytest.mark.parametrize(
    ("mode", "index"), [("PA", [4, 5, 0, 1]), ("PA_BLK_BNSD", [4, 0]), ("Norm", [[0, 1]] * 2)]
)
def test_the_latent_cache(a2, mode, index):
    kv, gamma, (cos, sin) = (
        torch.randn(2, 1, 2, 48).half(),
        torch.randn(32).half(),
        torch.randn(2, 2, 1, 2, 16).half(),
    )
    caches = [torch.zeros(2, *((1, 4) if mode == "Norm" else (4, 1)), n).half() for n in (16, 32)]
    results = a2.npu_kv_rmsnorm_rope_cache(
        kv, gamma, cos, sin, torch.tensor(index), *caches, cache_mode=mode, is_output_kv=True
    )
    normed = torch.nn.functional.rms_norm(kv[..., :32].float(), (32,), gamma.float(), 1e-5)
    for cache, part, expected in zip(
        caches, results[2:], (rotated(unzipped(kv[..., 32:]), cos, sin), normed), strict=True
    ):
        close(part, expected)
        close(
            cache.flatten(0, 2)[[0, 1, 4, 5] if mode == "Norm" else [4, 5, 0, 1]],
            expected.flatten(0, 2),
        )
