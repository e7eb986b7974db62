import json
from statistics import median

import pytest

import npusim
from conformance import whole_models
from npusim.base.dtypes import BFLOAT16, FLOAT8_E4M3, FLOAT16, INT8
from npusim.base.errors import InputError
from npusim.planning.models.configs import load_model
from npusim.planning.models.language_model import Precision
from npusim.planning.serving import collectives
from npusim.planning.serving.blocks import Blocks
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.step_times import Steps


def steps(model, product, layout, precision):
    deployment = Deployment(load_model(model), npusim.load_product(product), layout, precision)
    return Steps(deployment, Blocks(deployment.model, deployment.product, precision))


@pytest.mark.parametrize("phase", whole_models.PHASES)
def test_llama_2_70b_is_near_its_published_times(phase, shared):
    rows = whole_models.read_rows(shared / "silicon" / "e2e.csv")
    rows = [row for row in rows if (row["model"], row["phase"]) == ("Llama-2-70B", phase)]
    assert len(rows) == 6
    assert median(abs(whole_models.error(row)) for row in rows) <= 0.12


@pytest.mark.parametrize(
    ("hidden", "batch", "length"),
    [
        (512, 1, 512),
        (512, 4, 1024),
        (1024, 1, 128),
        (1024, 2, 1024),
        (2048, 1, 512),
        (2048, 1, 2048),
    ],
)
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
    planned = steps(tmp_path, "a2", Layout(), Precision()).prefill(batch, length)
    assert planned["matmul"] + planned["attention"] == pytest.approx(expected_us, rel=0.1)


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ("qwen3-8b", Layout(tp=2, pp=2)),
        ("mixtral-8x7b", Layout(tp=4, ep=2)),
        ("deepseek-v3", Layout(tp=2, ep=16)),
    ],
)
@pytest.mark.parametrize(
    ("product", "wide", "narrow"), [("a2", FLOAT16, INT8), ("950", BFLOAT16, FLOAT8_E4M3)]
)
def test_8_bit_dtypes_shorten_decoding(model, layout, product, wide, narrow):
    slow, fast = (
        steps(model, product, layout, Precision(dtype, dtype)).decode(32, 4096)
        for dtype in (wide, narrow)
    )
    assert 0.4 < fast["matmul"] / slow["matmul"] < 1


@pytest.mark.parametrize(("product", "dtype"), [("a2", FLOAT8_E4M3), ("910", BFLOAT16)])
def test_a_dtype_that_the_product_lacks_is_refused(product, dtype):
    with pytest.raises(InputError, match=f"has no {dtype}"):
        steps("gpt2", product, Layout(), Precision(dtype, FLOAT16))


def test_a_plan_takes_the_kernels_time_for_a_collective():
    device = npusim.Device("a2", timing_only=True)
    device.call("HcclAllReduce", device.empty([56_000_000], "uint8"), 16)
    assert collectives.all_reduce_us(device.product, 16, 56e6) == device.trace.total_us
