"""A language model as a list of layers, and the parameters and the cache that follow from it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from npusim.base.tensor import ceil_div
from npusim.planning.models.layers import Experts, Layer, Matrix, Mixer, Mlp
from npusim.planning.models.precision import Checkpoint, Precision


class Split(NamedTuple):
    """Over how many chips a layer's attention is cut, and over how many its experts are spread."""

    tp: int = 1
    ep: int = 1

    @property
    def expert_tp(self) -> int:
        return max(1, self.tp // self.ep)

    @property
    def shared_tp(self) -> int:
        """Where tokens are sent to their experts, each chip runs the shared one on its own."""
        return 1 if self.ep > self.tp else self.tp


@dataclass(frozen=True)
class Model:
    name: str
    hidden: int
    vocabulary: int
    layers: tuple[Layer, ...]
    tied: bool = False
    # Layer norm has a bias, where RMS norm has none.
    layer_norm: bool = False
    # Learned position embeddings; 0 for rotary ones.
    positions: int = 0
    # Residual streams, which each block mixes by weights that it works out for each token.
    streams: int = 1
    # A further embedding for each layer: its width, and its vocabulary.
    layer_input: tuple[int, int] = (0, 0)
    # 0 where the config states none.
    context_limit: int = 0
    draft_layers: int = 0
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    # What the config holds that a plan leaves out.
    notes: tuple[str, ...] = ()

    @cached_property
    def kinds(self) -> Counter[Layer]:
        return Counter(self.layers)

    @cached_property
    def mixers(self) -> Counter[Mixer]:
        return Counter(layer.mixer for layer in self.layers)

    @cached_property
    def expert_layers(self) -> Counter[Experts]:
        blocks = (layer.feed_forward for layer in self.layers)
        return Counter(block for block in blocks if isinstance(block, Experts))

    @property
    def experts(self) -> int:
        return min((block.count for block in self.expert_layers), default=0)

    @cached_property
    def drafter(self) -> "Model":
        """What proposes tokens: a layer like the last, which shares the embedding and the head."""
        return replace(self, layers=self.layers[-1:])

    @property
    def side_matrices(self) -> list[Matrix]:
        """Of each layer, beside its two blocks."""
        hidden, streams, (width, _) = self.hidden, self.streams, self.layer_input
        mixing = [Matrix(streams * hidden, streams * (streams + 2), "wide")] * 2 * (streams > 1)
        inputs = [Matrix(hidden, 2 * width, "wide"), Matrix(width, hidden, "wide")]
        return mixing + inputs * bool(width)

    def matrices(self, layer: Layer, split: Split) -> list[Matrix]:
        """One chip's share."""
        hidden, block = self.hidden, layer.feed_forward
        found = layer.mixer.matrices(hidden, split.tp) + self.side_matrices
        if isinstance(block, Mlp):
            return found + block.matrices(hidden, split.tp)
        own = ceil_div(block.count, split.ep)
        found += [m._replace(copies=own) for m in block.each.matrices(hidden, split.expert_tp)]
        return found + (block.shared.matrices(hidden, split.shared_tp) if block.shared else [])

    @cached_property
    def small_weights(self) -> int:
        """Norms, biases, routers and positions, of which every chip holds a copy."""
        hidden, streams, (width, _) = self.hidden, self.streams, self.layer_input
        norm = hidden * (1 + self.layer_norm)
        total, each = norm + self.positions * hidden + width, hidden * bool(width)
        if streams > 1:
            total += streams * (streams * hidden + 1) + 1
            each += 2 * (streams * (streams + 2) + 3)
        for layer, count in self.kinds.items():
            blocks = layer.mixer.small_weights(hidden) + layer.feed_forward.small_weights(hidden)
            total += count * (layer.norms * norm + each + blocks)
        return total

    @property
    def embedding_weights(self) -> int:
        width, vocabulary = self.layer_input
        by_layer = len(self.layers) * width * vocabulary
        return self.vocabulary * self.hidden * (1 if self.tied else 2) + by_layer

    @property
    def parameters(self) -> int:
        """Without draft layers, or towers for images and sound."""
        in_layers = sum(
            count * matrix.elements
            for layer, count in self.kinds.items()
            for matrix in self.matrices(layer, Split())
        )
        return in_layers + self.small_weights + self.embedding_weights

    def layer_bytes(self, precision: Precision, split: Split) -> float:
        """What one chip holds of all the layers."""
        return self.small_weights * precision.activations.size_bytes + sum(
            count * matrix.elements * precision.of(matrix.role).bits / 8
            for layer, count in self.kinds.items()
            for matrix in self.matrices(layer, split)
        )

    def weight_bytes(self, precision: Precision) -> int:
        """Of one copy of the whole model."""
        embedding_bytes = self.embedding_weights * precision.activations.size_bytes
        return round(self.layer_bytes(precision, Split())) + embedding_bytes

    def cache_bytes(self, precision: Precision, context: int, tp: int = 1) -> float:
        """What one chip holds for one sequence, over all the layers."""
        size_bytes = precision.kv.size_bytes
        return sum(n * m.cache(tp).size_bytes(context, size_bytes) for m, n in self.mixers.items())

    def kv_bytes_per_token(self, precision: Precision) -> int:
        """While the sequence is shorter than any window."""
        return round(self.cache_bytes(precision, 1) - self.cache_bytes(precision, 0))
