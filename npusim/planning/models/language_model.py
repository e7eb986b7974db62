"""A language model's dimensions, and the parameters and the KV cache that follow from them."""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.base.dtypes import BFLOAT16, DType
from npusim.base.tensor import ceil_div


@dataclass(frozen=True)
class Experts:
    """The mixture-of-experts block that takes the place of the MLP in `layers` layers."""

    layers: int
    count: int
    active: int
    width: int
    shared_width: int = 0
    shared_gate: bool = False


@dataclass(frozen=True)
class Latent:
    """Latent attention. A `query_rank` of 0 projects the queries directly."""

    query_rank: int
    kv_rank: int
    rope_dim: int
    value_dim: int


class Precision(NamedTuple):
    """8-bit weights are those of the layers' matmuls; embeddings and norms keep 16 bits."""

    weights: DType = BFLOAT16
    kv: DType = BFLOAT16

    @property
    def activations(self) -> DType:
        return next((dtype for dtype in self if dtype.size_bytes == 2), BFLOAT16)


class Matrix(NamedTuple):
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Model:
    """`head_dim` is the width of a query head, with its rotary part."""

    name: str
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp_width: int
    vocabulary: int
    tied: bool = False
    gated: bool = True
    # Queries, keys and values come from one matmul.
    fused_qkv: bool = False
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False
    qk_norm: bool = False
    # Layer norm has a bias, where RMS norm has none.
    layer_norm: bool = False
    # Learned position embeddings; 0 for rotary ones.
    positions: int = 0
    window: int = 0
    windowed_layers: int = 0
    experts: Experts | None = None
    latent: Latent | None = None

    @property
    def dense_layers(self) -> int:
        return self.layers - (self.experts.layers if self.experts else 0)

    def own_kv_heads(self, tp: int) -> int:
        """KV heads are replicated once there are more chips than heads."""
        return ceil_div(self.kv_heads, tp)

    def attention_matrices(self, tp: int = 1) -> list[Matrix]:
        """One chip's share of the projections, with the output projection last."""
        heads, latent = self.heads // tp, self.latent
        if latent is None:
            fused = (heads + 2 * self.own_kv_heads(tp)) * self.head_dim
            return [Matrix(self.hidden, fused), Matrix(heads * self.head_dim, self.hidden)]
        plain_dim = self.head_dim - latent.rope_dim
        return [
            Matrix(self.hidden, latent.query_rank + latent.kv_rank + latent.rope_dim),
            Matrix(latent.query_rank or self.hidden, heads * self.head_dim),
            Matrix(latent.kv_rank, heads * (plain_dim + latent.value_dim)),
            Matrix(heads * latent.value_dim, self.hidden),
        ]

    def mlp_matrices(self, width: int, tp: int = 1) -> list[Matrix]:
        own = ceil_div(width, tp)
        return [Matrix(self.hidden, own * (1 + self.gated)), Matrix(own, self.hidden)]

    def layer_weights(self, tp: int = 1, ep: int = 1) -> int:
        """The parameters in the layers' matmuls that one chip holds, over all layers."""

        def size(matrices: list[Matrix]) -> int:
            return sum(matrix.inputs * matrix.outputs for matrix in matrices)

        total = self.layers * size(self.attention_matrices(tp))
        total += self.dense_layers * size(self.mlp_matrices(self.mlp_width, tp))
        if experts := self.experts:
            each = size(self.mlp_matrices(experts.width, max(1, tp // ep)))
            routed = each * ceil_div(experts.count, ep)
            total += experts.layers * (routed + size(self.mlp_matrices(experts.shared_width, tp)))
        return total

    @property
    def small_weights(self) -> int:
        """Norms, biases, routers and positions, of which every chip holds a copy."""
        norm = self.hidden * (1 + self.layer_norm)
        each = 2 * norm + 2 * self.head_dim * self.qk_norm + self.hidden * self.output_bias
        each += self.attention_matrices()[0].outputs * self.qkv_bias
        each += self.latent.query_rank + self.latent.kv_rank if self.latent else 0
        biases = sum(matrix.outputs for matrix in self.mlp_matrices(self.mlp_width)) * self.mlp_bias
        total = self.layers * each + self.dense_layers * biases
        total += norm + self.positions * self.hidden
        if experts := self.experts:
            total += experts.layers * self.hidden * (experts.count + experts.shared_gate)
        return total

    @property
    def embedding_weights(self) -> int:
        return self.vocabulary * self.hidden * (1 if self.tied else 2)

    @property
    def parameters(self) -> int:
        return self.layer_weights() + self.small_weights + self.embedding_weights

    def weight_bytes(self, precision: Precision) -> int:
        """Of one copy of the whole model."""
        wide = (self.small_weights + self.embedding_weights) * precision.activations.size_bytes
        return self.layer_weights() * precision.weights.size_bytes + wide

    def layer_kv_bytes(self, precision: Precision, tp: int = 1) -> int:
        """What one token adds to one layer's cache on one chip."""
        if self.latent:
            return (self.latent.kv_rank + self.latent.rope_dim) * precision.kv.size_bytes
        return 2 * self.own_kv_heads(tp) * self.head_dim * precision.kv.size_bytes

    def kv_bytes_per_token(self, precision: Precision) -> int:
        return self.layers * self.layer_kv_bytes(precision)

    def spans(self, context: int) -> dict[int, int]:
        """How many layers attend to how many tokens, at this length of context."""
        if not self.windowed_layers or context <= self.window:
            return {context: self.layers}
        spans = {self.window: self.windowed_layers, context: self.layers - self.windowed_layers}
        return {span: layers for span, layers in spans.items() if layers}
