"""DeepSeek, and the models that follow its design: Kimi-K2 and GLM."""

from dataclasses import replace
from typing import Literal

from npusim.planning.models.architectures.common import (
    Architecture,
    Count,
    Layers,
    Size,
    either,
    experts,
)
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Compressed, Experts, Indexer, Latent, Mixer, Mlp

_SPARSE, _HEAVY = "compressed_sparse_attention", "heavily_compressed_attention"


class _Routed(Architecture):
    vocab_size: Size = 129280
    attention_bias: bool = False
    first_k_dense_replace: Count = 3
    moe_layer_freq: Size = 1
    mlp_layer_types: list[Literal["dense", "sparse", "moe", "hash_moe"]] | None = None
    n_routed_experts: Size = either(256, "num_local_experts", "n_routed_experts")
    n_shared_experts: Count = 1
    num_experts_per_tok: Size = 8
    moe_intermediate_size: Size = 2048

    def feed_forward(self, index: int) -> Mlp | Experts:
        is_dense = index < self.first_k_dense_replace or index % self.moe_layer_freq
        usual = "dense" if is_dense else "sparse"
        if self.listed("mlp_layer_types", self.mlp_layer_types, index, usual) == "dense":
            return Mlp(self.intermediate_size)
        count, width = self.n_routed_experts, self.moe_intermediate_size
        return experts(count, self.num_experts_per_tok, width, self.n_shared_experts * width)


class DeepSeekV3(_Routed):
    hidden_size: Size = 7168
    intermediate_size: Size = 18432
    num_hidden_layers: Layers = 61
    num_attention_heads: Size = 128
    q_lora_rank: Size | None = 1536
    kv_lora_rank: Size = 512
    qk_rope_head_dim: Size = 64
    qk_nope_head_dim: Size = 128
    v_head_dim: Size = 128

    def mixer(self, index: int) -> Latent:
        ranks = self.q_lora_rank or 0, self.kv_lora_rank
        dims = self.qk_nope_head_dim, self.qk_rope_head_dim, self.v_head_dim
        return Latent(self.num_attention_heads, *ranks, *dims, self.attention_bias)


class DeepSeekV32(DeepSeekV3):
    index_n_heads: Size = 64
    index_head_dim: Size = 128
    index_topk: Size = 2048

    def mixer(self, index: int) -> Latent:
        indexer = Indexer(self.index_n_heads, self.index_head_dim)
        return replace(super().mixer(index), chosen=self.index_topk, indexer=indexer)


class Glm5(DeepSeekV32):
    vocab_size: Size = 154880
    hidden_size: Size = 6144
    intermediate_size: Size = 12288
    num_hidden_layers: Layers = 78
    num_attention_heads: Size = 64
    q_lora_rank: Size | None = 2048
    qk_nope_head_dim: Size = 192
    v_head_dim: Size = 256
    index_n_heads: Size = 32
    indexer_types: list[Literal["full", "shared"]] | None = None
    index_topk_pattern: str | list[str] | None = None
    index_topk_freq: Size = 1
    index_skip_topk_offset: Count = 2

    def mixer(self, index: int) -> Latent:
        skips = max(0, index + 1 - self.index_skip_topk_offset) % self.index_topk_freq
        pattern = list(self.index_topk_pattern or ()) or None
        usual = self.listed("index_topk_pattern", pattern, index, "shared" if skips else "full")
        kind = self.listed("indexer_types", self.indexer_types, index, usual)
        own = super().mixer(index)
        return replace(own, indexer=None) if kind in ("S", "shared") else own


class Glm4Moe(_Routed):
    vocab_size: Size = 151552
    intermediate_size: Size = 10944
    num_hidden_layers: Layers = 46
    num_attention_heads: Size = 96
    num_key_value_heads: Size | None = 8
    first_k_dense_replace: Count = 1
    n_routed_experts: Size = either(128, "num_local_experts", "n_routed_experts")
    moe_intermediate_size: Size = 1408
    use_qk_norm: bool = False

    def mixer(self, index: int) -> Mixer:
        head_dim = self.head_dim or max(1, self.hidden_size // self.num_attention_heads)
        plain = self.model_copy(update={"head_dim": head_dim}).attention(
            qkv_bias=self.attention_bias
        )
        return replace(plain, norm_weights=2 * plain.head_dim * self.use_qk_norm)


class DeepSeekV4(_Routed):
    num_hidden_layers: Layers = 43
    num_attention_heads: Size = 64
    head_dim: Size = 512
    first_k_dense_replace: Count = 0
    moe_intermediate_size: Size = either(2048, "moe_intermediate_size", "intermediate_size")
    num_experts_per_tok: Size = 6
    q_lora_rank: Size = 1024
    qk_rope_head_dim: Size = 64
    o_groups: Size = 8
    o_lora_rank: Size = 1024
    sliding_window: Size = 128
    index_n_heads: Size = 64
    index_head_dim: Size = 128
    index_topk: Size = 512
    hc_mult: Size = 4
    num_nextn_predict_layers: Count | None = 1
    compress_ratios: list[Literal[0, 4, 128]] | None = None
    compress_rates: dict[str, Size] | None = None
    layer_types: (
        list[
            Literal[
                "sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"
            ]
        ]
        | None
    ) = None

    def mixer(self, index: int) -> Compressed:
        ratios = self.compress_ratios and self.compress_ratios[: self.num_hidden_layers]
        ratio = self.listed("compress_ratios", ratios, index, 4 if index > 2 and index % 2 else 128)
        usual = {0: "sliding_attention", 4: _SPARSE, 128: _HEAVY}[ratio]
        kind = self.listed("layer_types", self.layer_types, index, usual)
        rates = {_SPARSE: 4, _HEAVY: 128} | (self.compress_rates or {})
        plain = Compressed(
            *(self.num_attention_heads, self.head_dim, self.qk_rope_head_dim, self.q_lora_rank),
            *(self.o_groups, self.o_lora_rank, self.sliding_window, rates.get(kind, 0)),
        )
        indexer = Indexer(self.index_n_heads, self.index_head_dim)
        return replace(plain, chosen=self.index_topk, indexer=indexer) if kind == _SPARSE else plain

    def to_model(self, name: str) -> Model:
        return replace(super().to_model(name), streams=self.hc_mult)
