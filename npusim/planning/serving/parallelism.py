"""How one copy of a model is spread over chips and served, and what each chip then holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from npusim.base.errors import InputError
from npusim.base.tensor import ceil_div
from npusim.planning.models.language_model import Model, Split
from npusim.planning.models.layers import Attention, Experts, Matrix
from npusim.planning.models.precision import Precision
from npusim.product import Product

HOST_MODES = ("graph", "eager", "none")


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
    def lanes(self) -> int:
        """The batches that are in flight: one for each rank and each stage of the pipeline."""
        return self.ranks * self.pp

    @property
    def chips(self) -> int:
        return self.tp * self.lanes

    @property
    def split(self) -> Split:
        return Split(self.tp, self.ep)

    def misfit(self, model: Model) -> str:
        """Why this layout does not suit the model, or "" if it does."""
        tp, pp, ep = self
        if min(self) < 1:
            return "tp, pp and ep must each be at least 1"
        for mixer in model.mixers:
            if not mixer.divides(tp):
                parts = f"{mixer.kv_heads} KV heads" if isinstance(mixer, Attention) else "groups"
                return f"tp {tp} does not share out {mixer.heads} heads and {parts} evenly"
        if pp > len(model.layers):
            return f"pp {pp} is more than the {len(model.layers)} layers"
        if ep > max(1, model.experts):
            return f"ep {ep} is more than the {model.experts} experts"
        return f"of tp {tp} and ep {ep}, one must divide the other" if tp % ep and ep % tp else ""

    def __str__(self) -> str:
        shown = (f"{name} {n}" for name, n in self._asdict().items() if n > 1 or name == "tp")
        return " ".join(shown)


@dataclass(frozen=True)
class Serving:
    """How the serving engine is set up. The fields are options of `npusim plan`."""

    reserve: float = 0.1
    # In milliseconds, for each step, beyond the host's own time.
    overhead: float = 0.0
    host: str = "graph"
    chunk: int = 8192
    prefix_hit: float = 0.0
    draft_tokens: int = 0
    acceptance: float = 0.0
    expert_skew: float = 0.3

    @property
    def tokens_per_step(self) -> float:
        return 1 + self.draft_tokens * self.acceptance

    def cached(self, prompt: int) -> int:
        """The last token is always computed, as it gives the first output."""
        return min(prompt - 1, int(prompt * self.prefix_hit))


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
    """One copy of a model on a product. It does both `phases`, or one for a pool of its own."""

    model: Model
    product: Product
    layout: Layout
    precision: Precision
    serving: Serving = field(default_factory=Serving)
    phases: Literal["both", "prefill", "decode"] = "both"

    def __post_init__(self) -> None:
        if misfit := self.layout.misfit(self.model):
            raise InputError(f"{self.model.name}: {misfit}")

    def cards(self, chips: int) -> int:
        return ceil_div(chips, self.product.interconnect.chips_per_card)

    def replicas(self, cards: int) -> int:
        return cards * self.product.interconnect.chips_per_card // self.layout.chips

    @cached_property
    def stage_share(self) -> float:
        """Of the layers, in the longest stage."""
        return ceil_div(len(self.model.layers), self.layout.pp) / len(self.model.layers)

    @property
    def draft_input(self) -> Matrix:
        """Joins a token's embedding with the state that came before it."""
        return Matrix(2 * self.model.hidden, self.model.hidden, "wide")

    def sequence_kv_bytes(self, context: int) -> int:
        """What one sequence takes on each chip that holds it."""
        sizes = self.precision, context, self.layout.tp
        drafts_bytes = self.model.drafter.cache_bytes(*sizes) if self.serving.draft_tokens else 0
        return round(self.model.cache_bytes(*sizes) * self.stage_share + drafts_bytes)

    @cached_property
    def _weights_bytes(self) -> int:
        model, (tp, pp, _) = self.model, self.layout
        # The first stage holds the embedding, and the last the head.
        table = model.vocabulary * model.hidden
        wide = ceil_div(model.embedding_weights - table * (pp > 1 and not model.tied), tp)
        size_bytes = model.layer_bytes(self.precision, self.layout.split) * self.stage_share
        if self.serving.draft_tokens:
            copies = max(1, min(model.draft_layers, self.serving.draft_tokens))
            size_bytes += copies * model.drafter.layer_bytes(self.precision, self.layout.split)
            wide += copies * self.draft_input.elements
        return round(size_bytes) + wide * self.precision.activations.size_bytes

    @cached_property
    def _token_bytes(self) -> int:
        """The residual, its norm and a block's output, beside the widest block's inner tensors."""
        model, inner = self.model, 0
        for layer in model.kinds:
            inner = max(inner, *(m.outputs for m in model.matrices(layer, self.layout.split)))
            if isinstance(block := layer.feed_forward, Experts):
                routed = block.active * (model.hidden + 2 * block.each.width)
                inner = max(inner, routed // self.layout.tp)
        width = (2 + model.streams) * model.hidden + 2 * inner
        return width * self.precision.activations.size_bytes

    def memory(self, longest_prompt: int, context: int, sequences: int) -> Memory:
        """With `sequences` of `context` tokens on each rank."""
        sampled = ceil_div(sequences, self.layout.pp) * (1 + self.serving.draft_tokens)
        prefilled = min(self.serving.chunk, longest_prompt * sequences) * (self.phases != "decode")
        logits_bytes = sampled * self.model.vocabulary * 4
        activations_bytes = max(prefilled, sampled) * self._token_bytes + logits_bytes
        kv_bytes = sequences * self.sequence_kv_bytes(context)
        hbm_bytes = self.product.hbm.size_bytes
        reserve_bytes = round(hbm_bytes * self.serving.reserve)
        return Memory(self._weights_bytes, kv_bytes, activations_bytes, reserve_bytes, hbm_bytes)
