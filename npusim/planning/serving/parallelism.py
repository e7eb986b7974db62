"""How one copy of a model is spread over chips, and what each chip then holds."""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.base.errors import InputError
from npusim.base.tensor import ceil_div
from npusim.planning.models.language_model import Model, Precision
from npusim.product import Product

# One prefill step takes whole prompts up to this many tokens, and at least one prompt.
PREFILL_TOKENS = 8192
DEFAULT_RESERVE = 0.1


class Layout(NamedTuple):
    """Tensor, pipeline and expert parallelism, counted in chips.

    Experts are divided over `ep` chips. Where that is more than `tp`, the chips form `ranks`
    groups, each of which runs attention on requests of its own.
    """

    tp: int = 1
    pp: int = 1
    ep: int = 1

    @property
    def ranks(self) -> int:
        return max(1, self.ep // self.tp)

    @property
    def chips(self) -> int:
        return self.tp * self.pp * self.ranks

    def misfit(self, model: Model) -> str:
        """Why this layout does not suit the model, or "" if it does."""
        tp, pp, ep = self
        if min(self) < 1:
            return "tp, pp and ep must each be at least 1"
        if model.heads % tp or (model.kv_heads % tp and tp % model.kv_heads and not model.latent):
            heads = f"{model.heads} heads and {model.kv_heads} KV heads"
            return f"tp {tp} does not share out {heads} evenly"
        if pp > model.layers:
            return f"pp {pp} is more than the {model.layers} layers"
        if ep > (model.experts.count if model.experts else 1):
            return f"ep {ep} is more than the {model.experts.count if model.experts else 0} experts"
        return f"of tp {tp} and ep {ep}, one must divide the other" if tp % ep and ep % tp else ""

    def __str__(self) -> str:
        shown = (f"{name} {n}" for name, n in self._asdict().items() if n > 1 or name == "tp")
        return " ".join(shown)


class Memory(NamedTuple):
    """On the fullest chip."""

    weights_bytes: int
    kv_bytes: int
    activations_bytes: int
    reserve_bytes: int
    hbm_bytes: int

    @property
    def free_bytes(self) -> int:
        return self.hbm_bytes - sum(self[:4])


@dataclass(frozen=True)
class Deployment:
    """One copy of a model on a product. `overhead_us` is the host's time for each step."""

    model: Model
    product: Product
    layout: Layout
    precision: Precision
    reserve: float = DEFAULT_RESERVE
    overhead_us: float = 0.0

    def __post_init__(self) -> None:
        if misfit := self.layout.misfit(self.model):
            raise InputError(f"{self.model.name}: {misfit}")
        for dtype in (*self.precision, self.precision.activations):
            if not self.product.multiplies(dtype):
                cause = f"{self.product.name} has no {dtype}"
                raise InputError(f"{cause}; choose another dtype or product")

    def cards(self, chips: int) -> int:
        return ceil_div(chips, self.product.interconnect.chips_per_card)

    def replicas(self, cards: int) -> int:
        return cards * self.product.interconnect.chips_per_card // self.layout.chips

    @property
    def _stage_share(self) -> float:
        return ceil_div(self.model.layers, self.layout.pp) / self.model.layers

    def sequence_kv_bytes(self, context: int) -> int:
        """What one sequence takes on each chip that holds it."""
        tokens = sum(span * layers for span, layers in self.model.spans(context).items())
        token_bytes = self.model.layer_kv_bytes(self.precision, self.layout.tp)
        return round(tokens * self._stage_share) * token_bytes

    def memory(self, longest_prompt: int, context: int, sequences: int) -> Memory:
        """With `sequences` of `context` tokens on each rank."""
        model, (tp, pp, ep) = self.model, self.layout
        wide_bytes = self.precision.activations.size_bytes
        # The first stage holds the embedding, and the last the head.
        embedding = model.embedding_weights if pp == 1 else model.vocabulary * model.hidden
        in_layers = model.layer_weights(tp, ep) * self.precision.weights.size_bytes
        in_layers += model.small_weights * wide_bytes
        weights_bytes = round(in_layers * self._stage_share) + ceil_div(embedding, tp) * wide_bytes
        # The residual, its norm and a block's output, beside the widest block's inner tensors.
        matrices = model.attention_matrices(tp) + model.mlp_matrices(model.mlp_width, tp)
        inner = max(matrix.outputs for matrix in matrices)
        if experts := model.experts:
            inner = max(inner, experts.active * (model.hidden + 2 * experts.width) // tp)
        tokens = max(longest_prompt, min(PREFILL_TOKENS, longest_prompt * sequences))
        logits_bytes = sequences * model.vocabulary * 4
        activations_bytes = tokens * (3 * model.hidden + 2 * inner) * wide_bytes + logits_bytes
        kv_bytes = sequences * self.sequence_kv_bytes(context)
        hbm_bytes = self.product.hbm.size_bytes
        reserve_bytes = round(hbm_bytes * self.reserve)
        return Memory(weights_bytes, kv_bytes, activations_bytes, reserve_bytes, hbm_bytes)
