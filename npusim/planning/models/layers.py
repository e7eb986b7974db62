"""The kinds of layer that models are built from: their weights, and what they cache.

`matrices` and `cache` give one chip's share under a tensor parallelism of `tp`.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from npusim.base.tensor import ceil_div

# Checkpoints quantise each of these or not. Nobody quantises a "wide" matrix.
Role = Literal["attention", "mlp", "shared", "experts", "wide"]
_FLOAT32_BYTES, _WIDE_BYTES = 4, 2


class Matrix(NamedTuple):
    """`copies` matrices of one shape, which one call multiplies."""

    inputs: int
    outputs: int
    role: Role
    copies: int = 1

    @property
    def elements(self) -> int:
        return self.inputs * self.outputs * self.copies


class Cache(NamedTuple):
    """For each token: elements that stay, and elements that stay for `window` tokens."""

    kept: float = 0
    windowed: int = 0
    window: int = 0
    # Of a sequence, however long it is.
    state_bytes: int = 0

    def size_bytes(self, context: int, element_bytes: int) -> float:
        elements = self.kept * context + self.windowed * min(context, self.window)
        return elements * element_bytes + self.state_bytes


@dataclass(frozen=True)
class Attention:
    """Over all the tokens before, or over the last `window`."""

    heads: int
    kv_heads: int
    head_dim: int
    window: int = 0
    qkv_bias: bool = False
    output_bias: bool = False
    # The weights of the norms of queries and keys, and one sink for each head.
    norm_weights: int = 0
    sinks: bool = False
    # A second query-sized projection scales the result.
    gated: bool = False
    # 1 where values come from the keys' projection, and 0 where an earlier layer's cache is read.
    kv_projections: int = 2

    def own_kv_heads(self, tp: int) -> int:
        """KV heads are replicated once there are more chips than heads."""
        return ceil_div(self.kv_heads, tp)

    def divides(self, tp: int) -> bool:
        return not (self.heads % tp or (self.kv_heads % tp and tp % self.kv_heads))

    def matrices(self, hidden: int, tp: int) -> list[Matrix]:
        heads = self.heads // tp
        joined = heads * (1 + self.gated) + self.kv_projections * self.own_kv_heads(tp)
        return [
            Matrix(hidden, joined * self.head_dim, "attention"),
            Matrix(heads * self.head_dim, hidden, "attention"),
        ]

    def small_weights(self, hidden: int) -> int:
        biases = self.matrices(hidden, 1)[0].outputs * self.qkv_bias + hidden * self.output_bias
        return biases + self.norm_weights + self.heads * self.sinks

    def cache(self, tp: int) -> Cache:
        elements = 2 * self.own_kv_heads(tp) * self.head_dim * bool(self.kv_projections)
        return Cache(0, elements, self.window) if self.window else Cache(elements)


@dataclass(frozen=True)
class Indexer:
    """Scores every key, to choose those that a token attends to. Every chip runs all of it."""

    heads: int
    head_dim: int


@dataclass(frozen=True)
class Latent:
    """Keys and values share one short vector. A `query_rank` of 0 projects queries directly.

    It is sparse if a token attends to only `chosen` keys. Without an indexer of its own, it then
    takes the choice of an earlier layer.
    """

    heads: int
    query_rank: int
    kv_rank: int
    plain_dim: int
    rope_dim: int
    value_dim: int
    bias: bool = False
    chosen: int = 0
    indexer: Indexer | None = None

    def divides(self, tp: int) -> bool:
        return not self.heads % tp

    def matrices(self, hidden: int, tp: int) -> list[Matrix]:
        """The expansion of the latent to keys and values comes first."""
        heads, rank = self.heads // tp, self.query_rank or hidden
        found = [
            Matrix(self.kv_rank, heads * (self.plain_dim + self.value_dim), "attention"),
            Matrix(hidden, self.query_rank + self.kv_rank + self.rope_dim, "attention"),
            Matrix(rank, heads * (self.plain_dim + self.rope_dim), "attention"),
            Matrix(heads * self.value_dim, hidden, "attention"),
        ]
        if indexer := self.indexer:
            found.append(Matrix(rank, indexer.heads * indexer.head_dim, "attention"))
            found.append(Matrix(hidden, indexer.head_dim + indexer.heads, "wide"))
        return found

    def small_weights(self, hidden: int) -> int:
        norms = self.query_rank + self.kv_rank
        biases = (norms + self.rope_dim + hidden) * self.bias
        return norms + biases + (2 * self.indexer.head_dim if self.indexer else 0)

    def cache(self, tp: int) -> Cache:
        return Cache(self.kv_rank + self.rope_dim + (self.indexer.head_dim if self.indexer else 0))


@dataclass(frozen=True)
class Compressed:
    """One vector is both key and value: for each token in a window, and for each `ratio` before.

    With an indexer, a token attends to only `chosen` of the compressed ones, and they overlap.
    """

    heads: int
    head_dim: int
    rope_dim: int
    query_rank: int
    output_groups: int
    output_rank: int
    window: int
    ratio: int = 0
    chosen: int = 0
    indexer: Indexer | None = None

    @property
    def compressed_dim(self) -> int:
        return (self.head_dim + (self.indexer.head_dim if self.indexer else 0)) * bool(self.ratio)

    @property
    def compressor_width(self) -> int:
        return self.compressed_dim * (2 if self.indexer else 1)

    def divides(self, tp: int) -> bool:
        return not (self.heads % tp or self.output_groups % tp)

    def matrices(self, hidden: int, tp: int) -> list[Matrix]:
        width, groups = self.heads * self.head_dim, self.output_groups // tp
        found = [
            Matrix(hidden, self.query_rank + self.head_dim, "attention"),
            Matrix(self.query_rank, width // tp, "attention"),
            Matrix(width // self.output_groups, self.output_rank, "wide", groups),
            Matrix(groups * self.output_rank, hidden, "attention"),
        ]
        if self.ratio:
            found.append(Matrix(hidden, 2 * self.compressor_width, "wide"))
        if indexer := self.indexer:
            found.append(Matrix(self.query_rank, indexer.heads * indexer.head_dim, "attention"))
            found.append(Matrix(hidden, indexer.heads, "wide"))
        return found

    def small_weights(self, hidden: int) -> int:
        compressor = self.ratio * self.compressor_width + self.compressed_dim
        return self.heads + self.query_rank + self.head_dim + compressor

    def cache(self, tp: int) -> Cache:
        # Tokens that are not yet compressed wait with their gates.
        waiting_bytes = self.ratio * 2 * self.compressor_width * _FLOAT32_BYTES
        kept = self.compressed_dim / (self.ratio or 1)
        return Cache(kept, self.head_dim, self.window, waiting_bytes)


@dataclass(frozen=True)
class Linear:
    """The gated delta rule: a matrix for each head stands for all the tokens before."""

    key_heads: int
    heads: int
    key_dim: int
    value_dim: int
    convolution: int
    state_element_bytes: int = _FLOAT32_BYTES

    def channels(self, tp: int) -> int:
        return (2 * self.key_heads * self.key_dim + self.heads * self.value_dim) // tp

    def divides(self, tp: int) -> bool:
        return not (self.heads % tp or self.key_heads % tp)

    def matrices(self, hidden: int, tp: int) -> list[Matrix]:
        heads = self.heads // tp
        return [
            Matrix(hidden, self.channels(tp) + heads * self.value_dim, "attention"),
            Matrix(hidden, 2 * heads, "wide"),
            Matrix(heads * self.value_dim, hidden, "attention"),
        ]

    def small_weights(self, hidden: int) -> int:
        return self.channels(1) * self.convolution + 2 * self.heads + self.value_dim

    def cache(self, tp: int) -> Cache:
        state_bytes = self.heads // tp * self.key_dim * self.value_dim * self.state_element_bytes
        recent_bytes = self.channels(tp) * (self.convolution - 1) * _WIDE_BYTES
        return Cache(state_bytes=state_bytes + recent_bytes)


@dataclass(frozen=True)
class Mlp:
    width: int
    gated: bool = True
    bias: bool = False
    role: Role = "mlp"

    def matrices(self, hidden: int, tp: int) -> list[Matrix]:
        own = ceil_div(self.width, tp)
        return [Matrix(hidden, own * (1 + self.gated), self.role), Matrix(own, hidden, self.role)]

    def small_weights(self, hidden: int) -> int:
        return (self.width * (1 + self.gated) + hidden) * self.bias


@dataclass(frozen=True)
class Experts:
    """Each token goes to `active` of the experts, and through the `shared` MLP."""

    count: int
    active: int
    each: Mlp
    shared: Mlp | None = None
    # Of the router, beyond its matrix: biases, scales and the gate of the shared MLP.
    router_weights: int = 0

    def small_weights(self, hidden: int) -> int:
        shared = self.shared.small_weights(hidden) if self.shared else 0
        return (
            self.count * (hidden + self.each.small_weights(hidden)) + self.router_weights + shared
        )


Mixer = Attention | Latent | Compressed | Linear


@dataclass(frozen=True)
class Layer:
    mixer: Mixer
    feed_forward: Mlp | Experts
    norms: int = 2
