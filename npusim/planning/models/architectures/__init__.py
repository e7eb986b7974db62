"""The known kinds of config.json. Each maps its keys to layers, with transformers' defaults."""

from npusim.planning.models.architectures import deepseek, others, qwen
from npusim.planning.models.architectures.common import Architecture

ARCHITECTURES: dict[str, type[Architecture]] = {
    "llama": others.Llama,
    "mistral": others.Mistral,
    "mixtral": others.Mixtral,
    "gpt2": others.Gpt2,
    "gpt_oss": others.GptOss,
    "minimax_m2": others.MiniMaxM2,
    "gemma4_text": others.Gemma4,
    "qwen2": qwen.Qwen2,
    "qwen2_moe": qwen.Qwen2Moe,
    "qwen3": qwen.Qwen3,
    "qwen3_moe": qwen.Qwen3Moe,
    "qwen3_vl_text": qwen.Qwen3,
    "qwen3_vl_moe_text": qwen.Qwen3VlMoe,
    "qwen3_5_text": qwen.Qwen35,
    "qwen3_5_moe_text": qwen.Qwen35Moe,
    "qwen3_next": qwen.Qwen3Next,
    "deepseek_v3": deepseek.DeepSeekV3,
    "kimi_k2": deepseek.DeepSeekV3,
    "deepseek_v32": deepseek.DeepSeekV32,
    "glm_moe_dsa": deepseek.Glm5,
    "deepseek_v4": deepseek.DeepSeekV4,
    "glm4_moe": deepseek.Glm4Moe,
}
