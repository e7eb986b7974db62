import json

import pytest

from npusim import load_product
from npusim.base.dtypes import BFLOAT16, FLOAT16, INT8
from npusim.base.errors import InputError
from npusim.planning.models.architectures import ARCHITECTURES
from npusim.planning.models.configs import load_model, preset_names
from npusim.planning.models.layers import Attention
from npusim.planning.models.precision import Precision
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.product.names import CONFIGS

SMALL = {
    "hidden_size": 96,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "num_hidden_layers": 7,
    "intermediate_size": 200,
    "vocab_size": 1001,
}
SLIDING = {"use_sliding_window": True, "sliding_window": 64}
ODD = [
    ("llama", {"head_dim": 40, "attention_bias": True, "mlp_bias": True}),
    ("llama", {"tie_word_embeddings": True, "num_key_value_heads": None}),
    ("mistral", {"head_dim": 24, "sliding_window": None, "attention_bias": True}),
    ("mistral", {"sliding_window": 64}),
    ("mixtral", {"num_local_experts": 5, "num_experts_per_tok": 3, "sliding_window": 64}),
    ("qwen2", {"head_dim": 24, "max_window_layers": 2, **SLIDING}),
    ("qwen2", {"max_window_layers": 2, "sliding_window": 64}),
    ("qwen3", {"attention_bias": True, "tie_word_embeddings": True}),
    ("qwen3", {"layer_types": ["sliding_attention"] * 3 + ["full_attention"] * 4, **SLIDING}),
    ("qwen2_moe", {"decoder_sparse_step": 2, "mlp_only_layers": [0, 3], "qkv_bias": False}),
    ("qwen2_moe", {"max_window_layers": 5, "num_experts": 0, **SLIDING}),
    ("qwen3_moe", {"num_local_experts": 9, "mlp_only_layers": [1], "attention_bias": True}),
    ("qwen3_moe", {"num_experts": 10, "decoder_sparse_step": 3, "head_dim": 32, **SLIDING}),
    ("deepseek_v3", {"q_lora_rank": None, "n_shared_experts": 2, "attention_bias": True}),
    ("deepseek_v3", {"first_k_dense_replace": 0, "v_head_dim": 48, "attention_bias": True}),
    ("deepseek_v3", {"first_k_dense_replace": 9, "head_dim": 64}),
    ("deepseek_v32", {"index_n_heads": 3, "attention_bias": True, "num_key_value_heads": 6}),
    ("glm_moe_dsa", {"index_topk_freq": 3, "num_key_value_heads": 6}),
    ("glm4_moe", {"use_qk_norm": True, "attention_bias": True, "head_dim": 32}),
    ("deepseek_v4", {"compress_ratios": [0, 4, 128, 4, 0, 128, 4], "hc_mult": 3, "o_groups": 2}),
    ("qwen3_5_text", {"full_attention_interval": 3, "attention_bias": True}),
    ("gpt_oss", {"attention_bias": False, "num_local_experts": 5}),
    (
        "gemma4_text",
        {"num_hidden_layers": 12, "num_kv_shared_layers": 4, "use_double_wide_mlp": True},
    ),
    ("gemma4_text", {"attention_k_eq_v": True, "num_global_key_value_heads": 1}),
    ("gpt2", {"n_inner": 100, "n_positions": 77, "tie_word_embeddings": False}),
]


def write(folder, fields):
    (folder / "config.json").write_text(fields if isinstance(fields, str) else json.dumps(fields))
    return folder


def assert_agrees_with_transformers(model, fields):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    # These are other names for one language model. Qwen3-VL's text has no head of its own.
    kinds = {"kimi_k2": "deepseek_v3", "qwen3_vl_text": "qwen3"}
    fields = fields | {"model_type": kinds.get(fields["model_type"], fields["model_type"])}
    is_headless = fields["model_type"] == "qwen3_vl_moe_text"
    config = transformers.AutoConfig.for_model(**fields)
    with torch.device("meta"):
        auto = transformers.AutoModel if is_headless else transformers.AutoModelForCausalLM
        counted = sum(each.numel() for each in auto.from_config(config).parameters())
    assert model.parameters == counted + is_headless * model.hidden * model.vocabulary
    if all(isinstance(mixer, Attention) and mixer.kv_projections for mixer in model.mixers):
        layers = transformers.DynamicCache(config=config).layers
        windows = [layer.sliding_window if layer.is_sliding else 0 for layer in layers]
        assert windows == [layer.mixer.window for layer in model.layers]


def test_published_configs_agree_with_transformers(shared):
    paths = sorted((shared / "models").glob("*.json"))
    assert paths
    for path in paths:
        fields = json.loads(path.read_text())
        text = fields.get("text_config", fields)
        text = {key: text[key] for key in text.keys() - {"auto_map", "quantization_config"}}
        assert_agrees_with_transformers(load_model(path), text)


@pytest.mark.parametrize("name", preset_names())
def test_presets_agree_with_transformers(name):
    fields = json.loads((CONFIGS / "models" / f"{name}.json").read_text())
    assert_agrees_with_transformers(load_model(name), fields)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_absent_keys_take_the_defaults_of_transformers(kind, tmp_path):
    fields = {"model_type": kind}
    assert_agrees_with_transformers(load_model(write(tmp_path, fields)), fields)


@pytest.mark.parametrize(("kind", "changes"), ODD)
def test_odd_variants_agree_with_transformers(kind, changes, tmp_path):
    fields = {"model_type": kind} | SMALL | changes
    assert_agrees_with_transformers(load_model(write(tmp_path, fields)), fields)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("meta-llama/Meta-Llama-3-8B-Instruct", 8.03),
        ("meta-llama/Llama-2-7b-chat-hf", 6.74),
        ("Qwen/Qwen3-32B", 32.8),
        ("Qwen3-30B-A3B", 30.5),
        ("MIXTRAL-8x7B", 46.7),
        ("deepseek-ai/DeepSeek-V3", 671),
        ("openai/gpt-oss-120b", 116.8),
        ("DeepSeek-V4-Flash", 284),
    ],
)
def test_published_names_give_published_sizes(name, billions):
    assert load_model(name).parameters / 1e9 == pytest.approx(billions, rel=2e-3)


def test_a_nested_text_config_is_the_model(tmp_path):
    text = {"model_type": "qwen2"} | SMALL
    outer = {"model_type": "llava", "hidden_size": 8, "text_config": text}
    assert load_model(write(tmp_path, outer)) == load_model(write(tmp_path, text) / "config.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(encoding, tmp_path):
    text = json.dumps({"model_type": "llama"} | SMALL, indent=2)
    (tmp_path / "config.json").write_text(text, encoding=encoding, newline="\r\n")
    assert load_model(tmp_path).layers[0].feed_forward.width == 200


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("", "empty"),
        ('{\n"model_type": llama}', "line 2, column 15: not valid JSON"),
        ("[1]", "one JSON object"),
        pytest.param("[" * 100_000, "nested deeper", id="endless"),
        pytest.param('{"a":' * 70 + "1" + "}" * 70, "nested deeper", id="deep"),
        pytest.param('{"a":' + "9" * 5000 + "}", "too long", id="digits"),
        ('{"vocab_size": 1, "vocab_size": 2}', "'vocab_size' is given twice"),
        ({}, "model_type is missing"),
        ({"model_type": "mamba"}, "'mamba' is not an architecture"),
        ({"model_type": "llama", "text_config": {"model_type": "gemma3_text"}}, "'gemma3_text'"),
        ({"model_type": "llama", "hidden_size": -1}, "hidden_size is -1"),
        ({"model_type": "llama", "vocab_size": True}, "vocab_size is True"),
        ({"model_type": "llama", "num_hidden_layers": 10**9}, "num_hidden_layers is"),
        ({"model_type": "llama", "num_key_value_heads": 5}, "must divide"),
        ({"model_type": "llama", "hidden_size": 100}, "do not divide"),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, "only 8 experts"),
        ({"model_type": "qwen3", "layer_types": ["linear_attention"]}, "'linear_attention'"),
        ({"model_type": "qwen3", "layer_types": ["full_attention"]}, "lists 1 layers"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(fields, message, tmp_path):
    with pytest.raises(InputError, match=rf"config\.json: .*{message}"):
        load_model(write(tmp_path, fields))


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(InputError, match=r"llama-9: no such .* qwen3-32b"):
        load_model("llama-9")


@pytest.mark.parametrize(
    ("name", "kv", "size_bytes"),
    [
        ("qwen3-32b", BFLOAT16, 262_144),
        ("qwen3-32b", INT8, 131_072),
        ("llama-2-7b", FLOAT16, 32 * 2 * 32 * 128 * 2),
        ("gpt2", FLOAT16, 12 * 2 * 768 * 2),
        ("deepseek-v3", BFLOAT16, 61 * (512 + 64) * 2),
        ("deepseek-v3.2", BFLOAT16, 61 * (512 + 64 + 128) * 2),
        ("qwen3.5-27b", BFLOAT16, 16 * 2 * 4 * 256 * 2),
    ],
)
def test_kv_bytes_per_token(name, kv, size_bytes):
    assert load_model(name).kv_bytes_per_token(Precision(kv=kv)) == size_bytes


@pytest.mark.parametrize(
    ("name", "size_bytes"),
    [
        # Sliding layers keep their window, and full ones every token.
        ("gpt-oss-20b", 12 * (128 + 4096) * 2 * 8 * 64 * 2),
        ("gemma-4-26b-a4b", (25 * 1024 * 8 * 256 + 5 * 4096 * 2 * 512) * 2 * 2),
        # Linear layers keep a float32 matrix for each head, and three tokens to convolve.
        ("qwen3.5-27b", 4096 * 65536 + 48 * (48 * 128 * 128 * 4 + 3 * 10240 * 2)),
        # A window in each layer; compressed keys, and the indexer's; the compressors' open groups.
        (
            "deepseek-v4-flash",
            (43 * 128 * 512 + 21 * 1024 * (512 + 128) + 20 * 32 * 512) * 2
            + (21 * 4 * 2 * (512 + 128) + 20 * 128 * 512) * 2 * 4,
        ),
    ],
)
def test_the_cache_of_4096_tokens(name, size_bytes):
    assert deploy(name).sequence_kv_bytes(4096) == size_bytes


def deploy(name, **layout):
    return Deployment(load_model(name), load_product("a3"), Layout(**layout), Precision())


def test_kv_heads_are_copied_once_chips_outnumber_them():
    sizes = [deploy("qwen3-32b", tp=tp).sequence_kv_bytes(1) for tp in (4, 8, 16)]
    assert sizes == [262_144 // 4, 262_144 // 8, 262_144 // 8]


def test_a_window_bounds_the_cache():
    assert deploy("mistral-7b").sequence_kv_bytes(30_000) == 4096 * 32 * 2 * 8 * 128 * 2


@pytest.mark.parametrize("ep", [2, 8])
def test_experts_are_divided_over_chips(ep):
    whole, part = (deploy("mixtral-8x7b", ep=n).memory(1, 1, 1).weights_bytes for n in (1, ep))
    expert_bytes = 32 * 3 * 4096 * 14336 * 2
    assert whole == 2 * 46_702_792_704
    assert part == whole - (8 - 8 // ep) * expert_bytes
