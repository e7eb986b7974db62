"""The time of one step of a deployed model: its blocks, and the collectives between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from npusim.base.tensor import ceil_div
from npusim.planning.serving import collectives
from npusim.planning.serving.blocks import Blocks, Times
from npusim.planning.serving.curves import Curve, context_knots
from npusim.planning.serving.parallelism import Deployment

# Attention time is a step function, with a step for each wave of sequences over the cores.
_MOST_DECODE_RISE = 0.05


def weighted(*parts: tuple[Mapping[str, float], float]) -> Times:
    """The sum of the times, each multiplied by its weight."""
    return sum((Times(times) * count for times, count in parts), Times())


class Steps:
    """Steps through all the layers, straight from the engine. Counts are over all ranks."""

    def __init__(
        self, deployment: Deployment, blocks: Blocks, tick: Callable[[], None] = lambda: None
    ) -> None:
        """`tick` is called as steps are timed, so that a caller can show progress."""
        self.deployment, self._blocks, self._tick = deployment, blocks, tick

    def prefill(self, sequences: int, length: int) -> Times:
        own = ceil_div(sequences, self.deployment.layout.ranks)
        around = self.around_attention(own * length, sequences * length, own)
        return around + self.prefill_attention(own, length)

    def prefill_attention(self, own_sequences: int, length: int) -> Times:
        tp, spans = self.deployment.layout.tp, self.deployment.model.spans(length)
        attention = partial(self._blocks.prefill_attention, own_sequences, length)
        return weighted(*((attention(span, tp), layers) for span, layers in spans.items()))

    def decode(self, sequences: int, context: int) -> Times:
        return self.around_decode(sequences) + self.decode_attention(sequences, context)

    def around_decode(self, sequences: int) -> Times:
        own = ceil_div(sequences, self.deployment.layout.ranks)
        return self.around_attention(own, sequences, own, is_decoding=True)

    def decode_attention(self, sequences: int, context: int) -> Times:
        tp, spans = self.deployment.layout.tp, self.deployment.model.spans(context)
        own = ceil_div(sequences, self.deployment.layout.ranks)
        attention = partial(self._blocks.decode_attention, own)
        return weighted(*((attention(span, tp), layers) for span, layers in spans.items()))

    def around_attention(
        self, own_tokens: int, all_tokens: int, own_sequences: int, is_decoding: bool = False
    ) -> Times:
        """`own_tokens` are those of the busiest rank."""
        self._tick()
        model, blocks, (tp, _, ep) = self.deployment.model, self._blocks, self.deployment.layout
        parts: list[tuple[Mapping[str, float], float]] = [
            (blocks.projections(own_tokens, tp, is_decoding and bool(model.latent)), model.layers),
            (blocks.ends(own_tokens, own_sequences, tp), 1),
            ({"collective": self._collectives_us(own_tokens, own_sequences)}, 1),
            ({"host": self.deployment.overhead_us}, 1),
        ]
        if model.dense_layers:
            parts.append((blocks.mlp(own_tokens, model.mlp_width, tp), model.dense_layers))
        if experts := model.experts:
            routed = blocks.experts(own_tokens, all_tokens, ep, max(1, tp // ep))
            parts.append((routed, experts.layers))
            if experts.shared_width:
                parts.append((blocks.mlp(own_tokens, experts.shared_width, tp), experts.layers))
        return weighted(*parts)

    def _collectives_us(self, tokens: int, sequences: int) -> float:
        """None of them overlaps compute."""
        model, product = self.deployment.model, self.deployment.product
        layout = self.deployment.layout
        item_bytes = self.deployment.precision.activations.size_bytes
        size_bytes = tokens * model.hidden * item_bytes
        time_us = (2 * model.layers + 1) * collectives.all_reduce_us(product, layout.tp, size_bytes)
        logits_bytes = sequences * model.vocabulary * item_bytes
        time_us += collectives.all_gather_us(product, layout.tp, logits_bytes)
        if model.experts and layout.ranks > 1:
            routed_bytes = size_bytes * model.experts.active / layout.tp
            time_us += model.experts.layers * collectives.routing_us(
                product, layout.ep, routed_bytes
            )
        per_stage = layout.chips // layout.pp
        for first in range(per_stage, layout.chips, per_stage):
            time_us += collectives.send_us(
                product, size_bytes / layout.tp, first - per_stage, first
            )
        return time_us


class StepGrid:
    """Step times in microseconds for a search, interpolated between results of the engine."""

    def __init__(self, steps: Steps, fixed_prompt: int | None) -> None:
        """A `fixed_prompt` gives so few sizes of prefill that each is simulated."""
        self._steps, self._fixed_prompt = steps, fixed_prompt
        ranks = steps.deployment.layout.ranks
        around = Curve(lambda n: steps.around_decode(n).total())
        self._decode: Callable[[int], Curve] = cache(
            lambda context: Curve(
                lambda n: around(n) + steps.decode_attention(n, context).total(), _MOST_DECODE_RISE
            )
        )
        # Adding the rest of the step as a linear term, which interpolates exactly, makes the
        # tolerance relative to the whole step and not to attention alone.
        token_us = cache(lambda: steps.around_attention(2048, 2048, 1).total() / 2048)
        lifted = Curve(lambda n: steps.prefill_attention(1, n).total() + n * token_us())
        self._attention: Callable[[int], float] = lambda n: lifted(n) - n * token_us()
        self._around: Callable[[int], Curve] = cache(
            lambda busy: Curve(lambda n: steps.around_attention(n, n * min(busy, ranks), 1).total())
        )
        self._prefill = cache(lambda sequences: steps.prefill(sequences, fixed_prompt or 1).total())

    def prefill_us(self, lengths: Sequence[int]) -> float:
        if all(length == self._fixed_prompt for length in lengths):
            return self._prefill(len(lengths))
        ranks = self._steps.deployment.layout.ranks
        own = max((lengths[rank::ranks] for rank in range(min(ranks, len(lengths)))), key=sum)
        busy = 1 << (ceil_div(sum(lengths), sum(own)) - 1).bit_length()
        return self._around(busy)(sum(own)) + sum(map(self._attention, own))

    def decode_us(self, sequences: int, context: float) -> float:
        low, high = context_knots(context)
        low_us = self._decode(low)(sequences)
        if context <= low:
            return low_us
        return low_us + (self._decode(high)(sequences) - low_us) * (context - low) / (high - low)
