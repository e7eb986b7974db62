"""What most configs have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from npusim.base.errors import InputError
from npusim.base.limits import MAX_MODEL_DIMENSION, MAX_MODEL_LAYERS
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Attention, Experts, Layer, Mixer, Mlp


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    return value


Count = Annotated[int, Field(ge=0, le=MAX_MODEL_DIMENSION), BeforeValidator(_no_flag)]
Size = Annotated[int, Field(ge=1, le=MAX_MODEL_DIMENSION), BeforeValidator(_no_flag)]
Layers = Annotated[int, Field(ge=1, le=MAX_MODEL_LAYERS), BeforeValidator(_no_flag)]
_T = TypeVar("_T")


def either(default: int | None, *keys: str) -> Any:
    return Field(default, validation_alias=AliasChoices(*keys))


def experts(
    count: int, active: int, width: int, shared_width: int = 0, router_weights: int = 0
) -> Experts:
    if active > count:
        raise InputError(f"num_experts_per_tok is {active}, but there are only {count} experts")
    shared = Mlp(shared_width, role="shared") if shared_width else None
    return Experts(count, active, Mlp(width, role="experts"), shared, router_weights)


class Architecture(BaseModel):
    """A subclass restates the defaults that differ, and the blocks that do."""

    vocab_size: Size = 32000
    hidden_size: Size = 4096
    intermediate_size: Size = 11008
    num_hidden_layers: Layers = 32
    num_attention_heads: Size = 32
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    tie_word_embeddings: bool = False
    max_position_embeddings: Annotated[int, Field(ge=0)] | None = None
    num_nextn_predict_layers: Count | None = either(
        None, "num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules"
    )

    def attention(self, **traits: Any) -> Attention:
        heads, hidden = self.num_attention_heads, self.hidden_size
        if not self.head_dim and hidden % heads:
            cause = f"{heads} heads do not divide the hidden size of {hidden}"
            raise InputError(f"{cause}; give head_dim")
        usual = Attention(
            heads, self.num_key_value_heads or heads, self.head_dim or hidden // heads
        )
        found = replace(usual, **traits)
        if heads % found.kv_heads:
            kv_heads = f"num_key_value_heads ({found.kv_heads})"
            raise InputError(f"{kv_heads} must divide num_attention_heads ({heads})")
        return found

    def listed(self, key: str, values: Sequence[_T] | None, index: int, usual: _T) -> _T:
        """A layer's entry in a list that the config may lack. Draft layers may follow in it."""
        if values is None:
            return usual
        if not 0 <= len(values) - self.num_hidden_layers <= (self.num_nextn_predict_layers or 0):
            count = self.num_hidden_layers
            raise InputError(f"{key} lists {len(values)} layers, but num_hidden_layers is {count}")
        return values[index]

    def mixer(self, index: int) -> Mixer:
        return self.attention()

    def feed_forward(self, index: int) -> Mlp | Experts:
        return Mlp(self.intermediate_size)

    def layer(self, index: int) -> Layer:
        return Layer(self.mixer(index), self.feed_forward(index))

    def to_model(self, name: str) -> Model:
        return Model(
            name,
            self.hidden_size,
            self.vocab_size,
            tuple(map(self.layer, range(self.num_hidden_layers))),
            self.tie_word_embeddings,
            context_limit=self.max_position_embeddings or 0,
            draft_layers=self.num_nextn_predict_layers or 0,
        )


class Windowed(Architecture):
    sliding_window: Count | None = 4096
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None

    def window(self, index: int, usually_slides: bool) -> int:
        usual = "sliding_attention" if usually_slides else "full_attention"
        kind = self.listed("layer_types", self.layer_types, index, usual)
        return (self.sliding_window or 0) if kind == "sliding_attention" else 0
