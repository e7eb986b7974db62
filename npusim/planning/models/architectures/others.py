"""Llama, Mistral, GPT-2, gpt-oss, MiniMax-M2 and Gemma-4."""

from dataclasses import replace

from npusim.base.errors import InputError
from npusim.planning.models.architectures.common import (
    Architecture,
    Count,
    Layers,
    Size,
    Windowed,
    either,
    experts,
)
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Attention, Experts, Layer, Mixer, Mlp


class Llama(Architecture):
    attention_bias: bool = False
    mlp_bias: bool = False

    def mixer(self, index: int) -> Mixer:
        return self.attention(qkv_bias=self.attention_bias, output_bias=self.attention_bias)

    def feed_forward(self, index: int) -> Mlp:
        return Mlp(self.intermediate_size, bias=self.mlp_bias)


class Mistral(Windowed):
    intermediate_size: Size = 14336
    num_key_value_heads: Size | None = 8

    def mixer(self, index: int) -> Mixer:
        return self.attention(window=self.window(index, True))


class Mixtral(Mistral):
    sliding_window: Count | None = None
    num_local_experts: Size = either(8, "num_experts", "num_local_experts")
    num_experts_per_tok: Size = 2

    def feed_forward(self, index: int) -> Experts:
        return experts(self.num_local_experts, self.num_experts_per_tok, self.intermediate_size)


class MiniMaxM2(Mixtral):
    vocab_size: Size = 200064
    hidden_size: Size = 3072
    intermediate_size: Size = 1536
    num_hidden_layers: Layers = 62
    num_attention_heads: Size = 48
    head_dim: Size | None = 128
    num_local_experts: Size = either(256, "num_experts", "num_local_experts")
    num_experts_per_tok: Size = 8

    def mixer(self, index: int) -> Mixer:
        plain = self.attention()
        return replace(plain, norm_weights=(plain.heads + plain.kv_heads) * plain.head_dim)


class Gpt2(Architecture):
    vocab_size: Size = 50257
    hidden_size: Size = either(768, "hidden_size", "n_embd")
    num_hidden_layers: Layers = either(12, "num_hidden_layers", "n_layer")
    num_attention_heads: Size = either(12, "num_attention_heads", "n_head")
    n_positions: Size = either(1024, "max_position_embeddings", "n_positions")
    n_inner: Size | None = None
    tie_word_embeddings: bool = True
    add_cross_attention: bool = False

    def layer(self, index: int) -> Layer:
        if self.add_cross_attention:
            raise InputError("add_cross_attention is set, and cross attention is not modelled")
        mixer = self.attention(kv_heads=self.num_attention_heads, qkv_bias=True, output_bias=True)
        return Layer(mixer, Mlp(self.n_inner or 4 * self.hidden_size, gated=False, bias=True))

    def to_model(self, name: str) -> Model:
        count = self.n_positions
        return replace(
            super().to_model(name), layer_norm=True, positions=count, context_limit=count
        )


class GptOss(Windowed):
    vocab_size: Size = 201088
    hidden_size: Size = 2880
    intermediate_size: Size = 2880
    num_hidden_layers: Layers = 36
    num_attention_heads: Size = 64
    num_key_value_heads: Size | None = 8
    head_dim: Size | None = 64
    sliding_window: Count | None = 128
    attention_bias: bool = True
    num_local_experts: Size = either(128, "num_experts", "num_local_experts")
    num_experts_per_tok: Size = 4

    def mixer(self, index: int) -> Mixer:
        bias, window = self.attention_bias, self.window(index, index % 2 == 0)
        return self.attention(window=window, qkv_bias=bias, output_bias=bias, sinks=True)

    def feed_forward(self, index: int) -> Experts:
        count = self.num_local_experts
        plain = experts(count, self.num_experts_per_tok, self.intermediate_size, 0, count)
        return replace(plain, each=replace(plain.each, bias=True))


class Gemma4(Windowed):
    vocab_size: Size = 262144
    hidden_size: Size = 2304
    intermediate_size: Size = 9216
    num_hidden_layers: Layers = 30
    num_attention_heads: Size = 8
    num_key_value_heads: Size | None = 4
    head_dim: Size | None = 256
    tie_word_embeddings: bool = True
    sliding_window: Count | None = 512
    attention_bias: bool = False
    attention_k_eq_v: bool = False
    global_head_dim: Size = 512
    num_global_key_value_heads: Size | None = None
    # What transformers writes in place of those two, by the number of the layer.
    per_layer_config: dict[int, dict[str, Size]] | None = None
    num_kv_shared_layers: Count = 0
    use_double_wide_mlp: bool = False
    hidden_size_per_layer_input: Count | None = 256
    vocab_size_per_layer_input: Size = 262144
    enable_moe_block: bool = False
    num_experts: Size | None = None
    top_k_experts: Size | None = None
    moe_intermediate_size: Size | None = None

    def _reuses_cache(self, index: int) -> bool:
        return index >= self.num_hidden_layers - self.num_kv_shared_layers

    def mixer(self, index: int) -> Attention:
        window = self.window(index, index % 6 < 5) * (index < self.num_hidden_layers - 1)
        bias, is_joined = self.attention_bias, self.attention_k_eq_v and not window
        usual = self.attention()
        dim = usual.head_dim if window else self.global_head_dim
        kv_heads = (is_joined and self.num_global_key_value_heads) or usual.kv_heads
        if self.per_layer_config is not None:
            own = self.per_layer_config.get(index, {})
            dim = own.get("head_dim", usual.head_dim)
            kv_heads = own.get("num_key_value_heads", usual.kv_heads)
        projections = 0 if self._reuses_cache(index) else 1 if is_joined else 2
        return self.attention(
            kv_heads=kv_heads,
            head_dim=dim,
            window=window,
            qkv_bias=bias,
            output_bias=bias,
            norm_weights=dim * (2 if projections else 1),
            kv_projections=projections,
        )

    def layer(self, index: int) -> Layer:
        is_wide = self.use_double_wide_mlp and self._reuses_cache(index)
        mlp = Mlp(self.intermediate_size * (1 + is_wide))
        if not self.enable_moe_block:
            return Layer(self.mixer(index), mlp, norms=4)
        count, active, width = self.num_experts, self.top_k_experts, self.moe_intermediate_size
        if not (count and active and width):
            keys = "num_experts, top_k_experts and moe_intermediate_size"
            raise InputError(f"enable_moe_block is set; give {keys}")
        routed = experts(count, active, width, 0, self.hidden_size + count)
        return Layer(self.mixer(index), replace(routed, shared=mlp), norms=7)

    def to_model(self, name: str) -> Model:
        sizes = self.hidden_size_per_layer_input or 0, self.vocab_size_per_layer_input
        return replace(super().to_model(name), layer_input=sizes)
