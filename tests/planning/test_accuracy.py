import json

import pytest

import npusim
from conformance import whole_models
from npusim.planning.serving import collectives


@pytest.mark.parametrize(
    ("group", "every"),
    [
        ("llama-prefill", 2),
        ("llama-decode", 2),
        ("hust-tpot", 1),
        ("hust-ttft", 1),
        ("prefill-long", 1),
    ],
)
def test_plans_are_near_published_times(group, every, shared):
    cases = whole_models.read_cases(shared / "silicon")[group][::every]
    summary, most = whole_models.TARGETS[group]
    assert len(cases) >= 3
    assert summary(abs(whole_models.error(case)) for case in cases) <= most


def test_no_kind_of_layer_is_far_off(shared):
    """The target is for the median of all these rows, which takes the script a minute."""
    cases = whole_models.read_cases(shared / "silicon")["experts"]
    by_model = {case.model: case for case in reversed(cases)}
    for model in ("deepseek-v3.2", "deepseek-v4-flash", "gemma-4-26b-a4b"):
        assert abs(whole_models.error(by_model[model])) < 0.5


@pytest.mark.parametrize(("hidden", "batch", "length"), [(1024, 2, 1024)])
def test_a_small_llama_takes_as_long_as_in_pytorch(hidden, batch, length, tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    fields = {
        "model_type": "llama",
        "hidden_size": hidden,
        "intermediate_size": hidden * 11 // 4,
        "num_hidden_layers": 2,
        "num_attention_heads": hidden // 128,
        "num_key_value_heads": hidden // 256,
        "vocab_size": 8000,
    }
    (tmp_path / "config.json").write_text(json.dumps(fields))
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    npusim.install("a2")
    with npusim.Device("a2", timing_only=True) as device, torch.no_grad():
        with torch.device("npu"):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            tokens = torch.zeros(batch, length, dtype=torch.long)
        model.eval()(tokens, logits_to_keep=1)
    ops = "aclnnMatmul", "aclnnFlashAttentionScore"
    expected_us = sum(call.duration_us for call in device.trace.calls if call.op in ops)
    (plan,) = npusim.plan(tmp_path, "a2", batch=batch, prompt=length, output=1).plans
    planned_ms = plan["prefill_ms"]["matmul"] + plan["prefill_ms"]["attention"]
    assert planned_ms == pytest.approx(expected_us / 1e3, rel=0.1)


@pytest.mark.parametrize(
    ("product", "formats"), [("a2", ("fp16", "int8", "w4a8")), ("950", ("bf16", "fp8", "mxfp4"))]
)
def test_narrower_weights_shorten_decoding(product, formats):
    options = {"tp": 4, "ep": 2, "batch": 4, "prompt": 1, "output": 2}
    plans = [npusim.plan("mixtral-8x7b", product, weights=w, **options).plans[0] for w in formats]
    wide, narrow, packed = (plan["decode_ms"]["matmul"] for plan in plans)
    assert 0.4 < narrow / wide < 0.9
    assert 0.4 < packed / narrow < 0.9


def test_a_plan_takes_the_kernels_time_for_a_collective():
    device = npusim.Device("a2", timing_only=True)
    device.call("HcclAllReduce", device.empty([56_000_000], "uint8"), 16)
    assert collectives.all_reduce_us(device.product, 16, 56e6) == device.trace.total_us
