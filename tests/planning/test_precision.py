import json

import pytest

from npusim import load_product
from npusim.base.errors import InputError
from npusim.planning.models.configs import load_model
from npusim.planning.models.precision import ROLES, choose_precision, format_of

MODEL = {"model_type": "llama", "hidden_size": 1024, "intermediate_size": 2048}
MODEL |= {"num_hidden_layers": 8, "num_attention_heads": 8, "vocab_size": 1000}
ATTENTION, MLP, WIDE = 8 * 4 * 1024 * 1024, 8 * 3 * 1024 * 2048, (2 * 1000 + 17) * 1024
INT8, INT4 = {"num_bits": 8, "type": "int"}, {"num_bits": 4, "type": "int", "group_size": 32}


def tensors(weights, inputs=None, **more):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "config_groups": {"g": group}, **more}


@pytest.fixture
def read(tmp_path):
    def read(**fields):
        (tmp_path / "config.json").write_text(json.dumps(MODEL | fields))
        return load_model(tmp_path)

    return read


@pytest.mark.parametrize(
    ("scheme", "name", "attention_bits", "mlp_bits"),
    [
        (tensors(INT8, INT8, ignore=["lm_head"]), "int8", 8, 8),
        (tensors(INT8), "w8a16", 8, 8),
        (tensors(INT4, INT8), "w4a8", 4.5, 4.5),
        (tensors(INT4, ignore=["re:.*self_attn.*", "re:.*mlp.gate$"]), "w4a16", 16, 4.5),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, "w4a16", 4.125, 4.125),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, "w8a16", 8, 8),
        ({"quant_method": "fp8", "modules_to_not_convert": ["gate"]}, "float8_e4m3fn", 8, 8),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "mxfp4", 4.25, 4.25),
        ({"quant_method": "ascend", "model_quant_type": "W8A8_DYNAMIC"}, "int8", 8, 8),
    ],
)
def test_a_quantised_checkpoint_has_its_own_size(read, scheme, name, attention_bits, mlp_bits):
    model = read(quantization_config=scheme)
    precision, notes = choose_precision(model.checkpoint, load_product("950"))
    assert (precision.of("mlp").name, notes, model.notes) == (name, [], ())
    matrices_bytes = (ATTENTION * attention_bits + MLP * mlp_bits) / 8
    assert model.weight_bytes(precision) == matrices_bytes + 2 * WIDE


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"quantization_config": {"quant_method": "aqlm"}}, "'aqlm', is unknown and not applied"),
        ({"quantization_config": {"config_groups": {"g": 3}}}, "is unknown and not applied"),
        ({"quantization_config": tensors(INT8, ignore=["model.layers.0.mlp"])}, "1 of 8 layers"),
        ({"torch_dtype": "bfloat17"}, "'bfloat17', is unknown"),
        ({"vision_config": {}}, "vision tower"),
    ],
)
def test_what_is_not_applied_is_named(read, fields, words):
    (note,) = read(**fields).notes
    assert words in note


@pytest.mark.parametrize(
    ("name", "product", "attention", "experts"),
    [
        ("deepseek-v4-flash", "950", "float8_e4m3fn", "mxfp4"),
        ("deepseek-v4-flash", "a3", "int8", "w4a8"),
        ("gpt-oss-20b", "a2", "bfloat16", "w4a16"),
    ],
)
def test_a_checkpoint_gets_the_nearest_dtypes_of_the_product(name, product, attention, experts):
    precision, notes = choose_precision(load_model(name).checkpoint, load_product(product))
    assert (precision.of("attention").name, precision.of("experts").name) == (attention, experts)
    assert (f"planned as {experts}" in "".join(notes)) == (product != "950")


@pytest.mark.parametrize(
    ("stated", "product", "planned", "notes"),
    [
        ("float16", "a2", "float16", 0),
        ("bfloat16", "910", "float16", 1),
        ("float32", "a2", "bfloat16", 1),
    ],
)
def test_the_activations_take_the_dtype_of_the_config(read, stated, product, planned, notes):
    precision, said = choose_precision(read(dtype=stated).checkpoint, load_product(product))
    assert (precision.activations.name, precision.kv.name, len(said)) == (planned, planned, notes)


def test_a_flag_overrides_the_checkpoint_and_is_never_swapped():
    checkpoint, product = load_model("kimi-k2").checkpoint, load_product("a2")
    precision, notes = choose_precision(checkpoint, product, format_of("bf16"), format_of("W4A8"))
    assert [precision.of(role).name for role in ROLES] == [*["bfloat16"] * 3, "w4a8"]
    assert not notes
    with pytest.raises(InputError, match="has no float8"):
        choose_precision(checkpoint, product, format_of("fp8"))


def test_yarn_lengthens_the_context_limit(read):
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    assert read(max_position_embeddings=40960, rope_scaling=rope).context_limit == 131072
