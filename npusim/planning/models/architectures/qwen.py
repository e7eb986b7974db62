"""The Qwen family."""

from dataclasses import replace
from typing import Literal

from npusim.planning.models.architectures.common import (
    Architecture,
    Count,
    Layers,
    Size,
    Windowed,
    either,
    experts,
)
from npusim.planning.models.layers import Attention, Experts, Linear, Mixer, Mlp


def _normed(plain: Attention, bias: bool) -> Attention:
    return replace(plain, qkv_bias=bias, output_bias=bias, norm_weights=2 * plain.head_dim)


class _Routed(Architecture):
    decoder_sparse_step: Size = 1
    mlp_only_layers: frozenset[Count] | None = None
    num_experts: Count = 60
    num_experts_per_tok: Size = 4
    moe_intermediate_size: Size = 1408

    def shared_width(self) -> int | None:
        """None where the architecture has no shared expert, and so no gate for one."""
        return None

    def feed_forward(self, index: int) -> Mlp | Experts:
        is_dense = index in (self.mlp_only_layers or ()) or (index + 1) % self.decoder_sparse_step
        if is_dense or not self.num_experts:
            return Mlp(self.intermediate_size)
        sizes = self.num_experts, self.num_experts_per_tok, self.moe_intermediate_size
        shared = self.shared_width()
        return experts(*sizes, shared or 0, self.hidden_size * (shared is not None))


class Qwen2(Windowed):
    vocab_size: Size = 151936
    intermediate_size: Size = 22016
    num_key_value_heads: Size | None = 32
    use_sliding_window: bool = False
    max_window_layers: Count = 28

    def usually_slides(self, index: int) -> bool:
        return index >= self.max_window_layers

    def mixer(self, index: int) -> Attention:
        window = self.window(index, self.usually_slides(index)) * self.use_sliding_window
        return self.attention(window=window, qkv_bias=True)


class Qwen3(Qwen2):
    head_dim: Size | None = 128
    attention_bias: bool = False

    def mixer(self, index: int) -> Attention:
        return _normed(super().mixer(index), self.attention_bias)


class Qwen2Moe(Qwen2, _Routed):
    hidden_size: Size = 2048
    num_hidden_layers: Layers = 24
    intermediate_size: Size = 5632
    num_attention_heads: Size = 16
    num_key_value_heads: Size | None = 16
    qkv_bias: bool = True
    shared_expert_intermediate_size: Count = 5632

    def usually_slides(self, index: int) -> bool:
        return index % 2 == 0 and index < self.max_window_layers

    def shared_width(self) -> int:
        return self.shared_expert_intermediate_size

    def mixer(self, index: int) -> Attention:
        return replace(super().mixer(index), qkv_bias=self.qkv_bias)


class Qwen3Moe(Qwen3, _Routed):
    hidden_size: Size = 2048
    num_hidden_layers: Layers = 24
    intermediate_size: Size = 6144
    num_key_value_heads: Size | None = 4
    head_dim: Size | None = None
    num_experts: Count = either(128, "num_local_experts", "num_experts")
    num_experts_per_tok: Size = 8
    moe_intermediate_size: Size = 768

    def usually_slides(self, index: int) -> bool:
        return True


class Qwen3VlMoe(Qwen3Moe):
    intermediate_size: Size = 5632
    num_attention_heads: Size = 16
    num_key_value_heads: Size | None = 16
    num_experts: Count = either(60, "num_local_experts", "num_experts")
    num_experts_per_tok: Size = 4
    moe_intermediate_size: Size = 1408


class Qwen35(Architecture):
    vocab_size: Size = 248320
    intermediate_size: Size = 12288
    num_attention_heads: Size = 16
    num_key_value_heads: Size | None = 4
    head_dim: Size | None = 256
    attention_bias: bool = False
    layer_types: list[Literal["full_attention", "linear_attention"]] | None = None
    full_attention_interval: Size = 4
    linear_num_key_heads: Size = 16
    linear_num_value_heads: Size = 32
    linear_key_head_dim: Size = 128
    linear_value_head_dim: Size = 128
    linear_conv_kernel_dim: Size = 4
    mamba_ssm_dtype: Literal["float32", "bfloat16", "float16"] | None = None

    def mixer(self, index: int) -> Mixer:
        is_linear = (index + 1) % self.full_attention_interval
        usual = "linear_attention" if is_linear else "full_attention"
        if self.listed("layer_types", self.layer_types, index, usual) == "full_attention":
            return _normed(self.attention(gated=True), self.attention_bias)
        return Linear(
            self.linear_num_key_heads,
            self.linear_num_value_heads,
            self.linear_key_head_dim,
            self.linear_value_head_dim,
            self.linear_conv_kernel_dim,
            4 if self.mamba_ssm_dtype in (None, "float32") else 2,
        )


class Qwen35Moe(Qwen35, _Routed):
    hidden_size: Size = 2048
    num_hidden_layers: Layers = 40
    num_key_value_heads: Size | None = 2
    num_experts: Count = 256
    num_experts_per_tok: Size = 8
    moe_intermediate_size: Size = 512
    shared_expert_intermediate_size: Count = 512

    def shared_width(self) -> int:
        return self.shared_expert_intermediate_size


class Qwen3Next(Qwen35Moe):
    vocab_size: Size = 151936
    intermediate_size: Size = 5632
    num_hidden_layers: Layers = 48
    num_experts: Count = 512
    num_experts_per_tok: Size = 10
