"""The fields of each known kind of config.json, with the defaults that transformers gives them."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from npusim.base.errors import InputError
from npusim.base.limits import MAX_MODEL_DIMENSION, MAX_MODEL_LAYERS
from npusim.planning.models.language_model import Experts, Latent, Model


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    return value


_Count = Annotated[int, Field(ge=0, le=MAX_MODEL_DIMENSION), BeforeValidator(_no_flag)]
_Size = Annotated[int, Field(ge=1, le=MAX_MODEL_DIMENSION), BeforeValidator(_no_flag)]
_Layers = Annotated[int, Field(ge=1, le=MAX_MODEL_LAYERS), BeforeValidator(_no_flag)]
_LayerTypes = list[Literal["full_attention", "sliding_attention"]] | None
_Traits = dict[str, Any]


def _either(default: int, *keys: str) -> Any:
    return Field(default, validation_alias=AliasChoices(*keys))


def _experts(layers: int, count: int, active: int, width: int, **shared: Any) -> _Traits:
    if not layers or not count:
        return {}
    if active > count:
        raise InputError(f"num_experts_per_tok is {active}, but there are only {count} experts")
    return {"experts": Experts(layers, count, active, width, **shared)}


class Architecture(BaseModel):
    vocab_size: _Size = 32000
    hidden_size: _Size = 4096
    intermediate_size: _Size = 11008
    num_hidden_layers: _Layers = 32
    num_attention_heads: _Size = 32
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    tie_word_embeddings: bool = False

    def _traits(self) -> _Traits:
        """The fields of the Model that are particular to the architecture."""
        return {}

    def to_model(self, name: str) -> Model:
        heads = self.num_attention_heads
        fields: _Traits = {
            "layers": self.num_hidden_layers,
            "hidden": self.hidden_size,
            "heads": heads,
            "kv_heads": self.num_key_value_heads or heads,
            "head_dim": self.head_dim or self.hidden_size // heads,
            "mlp_width": self.intermediate_size,
            "vocabulary": self.vocab_size,
            "tied": self.tie_word_embeddings,
        }
        model = Model(name, **fields | self._traits())
        if heads % model.kv_heads:
            kv_heads = f"num_key_value_heads ({model.kv_heads})"
            raise InputError(f"{kv_heads} must divide num_attention_heads ({heads})")
        if not self.head_dim and not model.latent and model.hidden % heads:
            cause = f"{heads} heads do not divide the hidden size of {model.hidden}"
            raise InputError(f"{cause}; give head_dim")
        return model


class _Llama(Architecture):
    attention_bias: bool = False
    mlp_bias: bool = False

    def _traits(self) -> _Traits:
        bias = self.attention_bias
        return {"qkv_bias": bias, "output_bias": bias, "mlp_bias": self.mlp_bias}


class _Windowed(Architecture):
    sliding_window: _Count | None = 4096
    layer_types: _LayerTypes = None

    def _window(self, usual_layers: int, is_used: bool = True) -> _Traits:
        layers, types, count = usual_layers, self.layer_types, self.num_hidden_layers
        if types is not None:
            if len(types) != count:
                cause = f"layer_types lists {len(types)} layers, but num_hidden_layers is {count}"
                raise InputError(cause)
            layers = types.count("sliding_attention")
        if is_used and self.sliding_window and layers > 0:
            return {"window": self.sliding_window, "windowed_layers": layers}
        return {}


class _Mistral(_Windowed):
    intermediate_size: _Size = 14336
    num_key_value_heads: _Size | None = 8

    def _traits(self) -> _Traits:
        return self._window(self.num_hidden_layers)


class _Mixtral(_Mistral):
    sliding_window: _Count | None = None
    num_local_experts: _Size = _either(8, "num_experts", "num_local_experts")
    num_experts_per_tok: _Size = 2

    def _traits(self) -> _Traits:
        sizes = self.num_local_experts, self.num_experts_per_tok, self.intermediate_size
        return super()._traits() | _experts(self.num_hidden_layers, *sizes)


class _Qwen2(_Windowed):
    vocab_size: _Size = 151936
    intermediate_size: _Size = 22016
    num_key_value_heads: _Size | None = 32
    use_sliding_window: bool = False
    max_window_layers: _Count = 28

    def _usual_windowed_layers(self) -> int:
        return self.num_hidden_layers - self.max_window_layers

    def _traits(self) -> _Traits:
        window = self._window(self._usual_windowed_layers(), self.use_sliding_window)
        return window | {"qkv_bias": True}


class _Qwen3(_Qwen2):
    head_dim: _Size | None = 128
    attention_bias: bool = False

    def _traits(self) -> _Traits:
        bias = self.attention_bias
        return super()._traits() | {"qkv_bias": bias, "output_bias": bias, "qk_norm": True}


class _QwenMoe(_Qwen2):
    hidden_size: _Size = 2048
    num_hidden_layers: _Layers = 24
    decoder_sparse_step: _Size = 1
    mlp_only_layers: list[_Count] | None = None

    def _sparse_layers(self) -> int:
        step, dense = self.decoder_sparse_step, self.mlp_only_layers or ()
        return len(set(range(step - 1, self.num_hidden_layers, step)).difference(dense))


class _Qwen2Moe(_QwenMoe):
    intermediate_size: _Size = 5632
    num_attention_heads: _Size = 16
    num_key_value_heads: _Size | None = 16
    qkv_bias: bool = True
    num_experts: _Count = 60
    num_experts_per_tok: _Size = 4
    moe_intermediate_size: _Size = 1408
    shared_expert_intermediate_size: _Count = 5632

    def _usual_windowed_layers(self) -> int:
        return len(range(0, min(self.num_hidden_layers, self.max_window_layers), 2))

    def _traits(self) -> _Traits:
        sizes = self.num_experts, self.num_experts_per_tok, self.moe_intermediate_size
        shared = self.shared_expert_intermediate_size
        experts = _experts(self._sparse_layers(), *sizes, shared_width=shared, shared_gate=True)
        return super()._traits() | experts | {"qkv_bias": self.qkv_bias}


class _Qwen3Moe(_QwenMoe, _Qwen3):
    intermediate_size: _Size = 6144
    num_key_value_heads: _Size | None = 4
    head_dim: _Size | None = None
    attention_bias: bool = False
    hidden_size: _Size = 2048
    num_hidden_layers: _Layers = 24
    num_experts: _Count = _either(128, "num_local_experts", "num_experts")
    num_experts_per_tok: _Size = 8
    moe_intermediate_size: _Size = 768

    def _usual_windowed_layers(self) -> int:
        return self.num_hidden_layers

    def _traits(self) -> _Traits:
        sizes = self.num_experts, self.num_experts_per_tok, self.moe_intermediate_size
        return super()._traits() | _experts(self._sparse_layers(), *sizes)


class _DeepSeekV3(Architecture):
    vocab_size: _Size = 129280
    hidden_size: _Size = 7168
    intermediate_size: _Size = 18432
    num_hidden_layers: _Layers = 61
    num_attention_heads: _Size = 128
    attention_bias: bool = False
    q_lora_rank: _Size | None = 1536
    kv_lora_rank: _Size = 512
    qk_rope_head_dim: _Size = 64
    qk_nope_head_dim: _Size = 128
    v_head_dim: _Size = 128
    first_k_dense_replace: _Count = 3
    n_routed_experts: _Size = _either(256, "num_local_experts", "n_routed_experts")
    n_shared_experts: _Count = 1
    num_experts_per_tok: _Size = 8
    moe_intermediate_size: _Size = 2048

    def _traits(self) -> _Traits:
        layers = max(0, self.num_hidden_layers - self.first_k_dense_replace)
        width, rope_dim = self.moe_intermediate_size, self.qk_rope_head_dim
        sizes = self.n_routed_experts, self.num_experts_per_tok, width
        return _experts(layers, *sizes, shared_width=self.n_shared_experts * width) | {
            "latent": Latent(self.q_lora_rank or 0, self.kv_lora_rank, rope_dim, self.v_head_dim),
            "head_dim": self.qk_nope_head_dim + rope_dim,
            "qkv_bias": self.attention_bias,
            "output_bias": self.attention_bias,
        }


class _Gpt2(Architecture):
    vocab_size: _Size = 50257
    hidden_size: _Size = _either(768, "hidden_size", "n_embd")
    num_hidden_layers: _Layers = _either(12, "num_hidden_layers", "n_layer")
    num_attention_heads: _Size = _either(12, "num_attention_heads", "n_head")
    n_positions: _Size = _either(1024, "max_position_embeddings", "n_positions")
    n_inner: _Size | None = None
    tie_word_embeddings: bool = True
    add_cross_attention: bool = False

    def _traits(self) -> _Traits:
        if self.add_cross_attention:
            raise InputError("add_cross_attention is set, and cross attention is not modelled")
        return dict.fromkeys(("qkv_bias", "output_bias", "mlp_bias", "layer_norm"), True) | {
            "kv_heads": self.num_attention_heads,
            "head_dim": self.hidden_size // self.num_attention_heads,
            "mlp_width": self.n_inner or 4 * self.hidden_size,
            "gated": False,
            "fused_qkv": True,
            "positions": self.n_positions,
        }


ARCHITECTURES: dict[str, type[Architecture]] = {
    "llama": _Llama,
    "mistral": _Mistral,
    "mixtral": _Mixtral,
    "qwen2": _Qwen2,
    "qwen3": _Qwen3,
    "qwen2_moe": _Qwen2Moe,
    "qwen3_moe": _Qwen3Moe,
    "deepseek_v3": _DeepSeekV3,
    "gpt2": _Gpt2,
}
