"""The time of one step of a deployed model: its blocks, its collectives and the host."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from npusim.base.tensor import ceil_div
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Experts, Linear
from npusim.planning.models.precision import Precision
from npusim.planning.serving import collectives
from npusim.planning.serving.blocks import Blocks, busiest_chip
from npusim.planning.serving.costs import (
    COLLECTIVE,
    HOST,
    ISSUE,
    NOTHING,
    TRITON,
    Cost,
    cost_of,
    total_us,
)
from npusim.planning.serving.mixers import DELTA_KERNELS
from npusim.planning.serving.parallelism import Deployment
from npusim.product import Product

# A step with prefill in it is replayed from a graph only up to so many tokens.
_MOST_CAPTURED_TOKENS = 512
_KEPT_BITS = 6


class Piece(NamedTuple):
    """Of a prompt: the tokens that are in the cache, and those that a step adds."""

    past: int
    new: int


class Prefills(NamedTuple):
    """In one step: the pieces of the busiest lane, and the tokens and the lanes of all."""

    pieces: tuple[Piece, ...] = ()
    tokens: int = 0
    lanes: int = 0


class Layers:
    """The blocks of a model and of its drafter, which all the layouts on a product share."""

    def __init__(
        self, model: Model, product: Product, precision: Precision, is_exact: bool
    ) -> None:
        self.main = Blocks(model, product, precision, is_exact)
        self.drafter = Blocks(model.drafter, product, precision, is_exact)

    @classmethod
    def of(cls, deployment: Deployment, is_exact: bool = False) -> "Layers":
        return cls(deployment.model, deployment.product, deployment.precision, is_exact)


class Steps:
    """In a step, each running sequence of a replica passes through all the layers once."""

    def __init__(self, deployment: Deployment, layers: Layers, is_online: bool = False) -> None:
        """A server that `is_online` also takes requests and streams tokens between its steps."""
        self.deployment, self._layers, self._is_online = deployment, layers, is_online
        self._rounded = (lambda n: n) if layers.main.is_exact else _rounded
        mixers = deployment.model.mixers.items()
        self._triton_kernels = DELTA_KERNELS * sum(n for m, n in mixers if isinstance(m, Linear))
        self._around = cache(self._around_attention)
        self._step_us = cache(lambda *sizes: total_us(self.step(*sizes)))

    def step_us(self, decoding: int, context: float, prefills: Prefills) -> float:
        """As `step`, for a simulation, which asks for much the same steps again and again."""
        step_us: float = self._step_us(_rounded(decoding), _rounded(round(context), 5), prefills)
        return step_us

    def step(self, decoding: int, context: int, prefills: Prefills) -> Cost:
        """`decoding` sequences have a mean `context`. The lanes wait for the busiest."""
        serving, layout = self.deployment.serving, self.deployment.layout
        staged = ceil_div(decoding, layout.pp)
        own, queries = ceil_div(staged, layout.ranks), 1 + serving.draft_tokens
        own_new = sum(piece.new for piece in prefills.pieces)
        all_new = max(own_new, prefills.tokens // layout.pp)

        def passed(blocks: Blocks, queries: int, sampled: int, pieces: tuple[Piece, ...]) -> Cost:
            tokens = self._rounded(own * queries + own_new * bool(pieces))
            all_tokens = max(tokens, self._rounded(staged * queries + all_new * bool(pieces)))
            cost: Cost = self._around(blocks, tokens, all_tokens, own * sampled + len(pieces))
            if own:
                cost = cost + blocks.decode(layout.tp, own, queries, context)
            for (past, new), count in Counter(pieces).items() if pieces else ():
                start, end = self._rounded(past), self._rounded(past + new)
                cost = cost + blocks.prefill(
                    layout.tp, count, min(start, end - 1), max(1, end - start)
                )
            return cost

        cost = passed(self._layers.main, queries, queries, prefills.pieces)
        if serving.draft_tokens:
            # The drafter first catches up with the step's tokens, and then adds one at a time.
            cost = cost + passed(self._layers.drafter, queries, 1, prefills.pieces)
            if own:
                cost += (serving.draft_tokens - 1) * passed(self._layers.drafter, 1, 1, ())
        host_us = self._host_us(cost, own + len(prefills.pieces), own * queries, own_new)
        # The batches of a pipeline follow one another through its longest stage, and its host.
        batches = min(layout.pp, decoding + prefills.lanes)
        cost = cost * max(1.0, batches * self.deployment.stage_share)
        cost[HOST] = max(host_us, batches * host_us - total_us(cost))
        return cost

    def _host_us(self, cost: Cost, sequences: int, decoded: int, prefilled: int) -> float:
        """What the device waits for. Calls that are issued one by one overlap its work."""
        serving, host = self.deployment.serving, self.deployment.product.host
        if serving.host == "none":
            return serving.overhead * 1e3
        # A linear layer's prefill waits for the device, so its launches overlap only its own work.
        launches_us = self._triton_kernels * host.triton_call_us * bool(prefilled)
        late_us = max(0.0, launches_us - float(cost[TRITON]))
        if serving.host == "eager" or (prefilled and prefilled + decoded > _MOST_CAPTURED_TOKENS):
            late_us += max(0.0, float(cost[ISSUE]) - total_us(cost))
        online_us = (host.online_step_us + sequences * host.sequence_us) * self._is_online
        return serving.overhead * 1e3 + host.step_us + online_us + late_us

    def _around_attention(self, blocks: Blocks, own: int, tokens: int, sampled: int) -> Cost:
        """All that does not depend on the context. The busiest rank has `own` of the `tokens`."""
        deployment, model = self.deployment, blocks.model
        layout, product = deployment.layout, deployment.product
        item_bytes = deployment.precision.activations.size_bytes
        size_bytes = own * model.hidden * item_bytes
        cost = blocks.dense(layout.tp, own) + blocks.ends(layout.tp, own, sampled)
        reductions, calls = 2 * len(model.layers) + 1, 0
        links_us = collectives.all_gather_us(
            product, layout.tp, sampled * model.vocabulary * item_bytes
        )
        for block, count in model.expert_layers.items():
            cost += count * blocks.experts(
                block, layout.split, own, tokens, deployment.serving.expert_skew
            )
            if layout.ranks > 1:
                # Attention's sum is scattered and the layer's result gathered: one reduction.
                reductions, calls = reductions - count, calls + 2 * count
                links_us += count * self._routing_us(block, own, tokens)
        links_us += reductions * collectives.all_reduce_us(product, layout.tp, size_bytes)
        if blocks is self._layers.drafter:
            cost += blocks.linear(own, deployment.draft_input)
        else:
            stage_chips, sent_bytes = layout.chips // layout.pp, size_bytes * model.streams
            for first in range(stage_chips, layout.chips, stage_chips):
                links_us += collectives.send_us(
                    product, sent_bytes / layout.tp, first - stage_chips, first
                )
        calls += reductions * (layout.tp > 1)
        return cost + cost_of(COLLECTIVE, links_us, calls * product.host.serving_call_us)

    def _routing_us(self, block: Experts, own: int, tokens: int) -> float:
        """The chip that sends most, or the one that is sent most, sets the time."""
        deployment, (tp, _, ep) = self.deployment, self.deployment.layout
        _, received = busiest_chip(block, ep, tokens, deployment.serving.expert_skew)
        elements = max(ceil_div(own, tp) * block.active, received) * deployment.model.hidden
        wide = deployment.precision.activations
        return sum(
            collectives.routing_us(deployment.product, ep, elements * dtype.size_bytes)
            for dtype in (deployment.precision.of("experts").dtype or wide, wide)
        )

    def decode(self, sequences: int, context: int) -> Cost:
        return self.step(sequences, context, Prefills())

    def prefill(self, sequences: int, prompt: int) -> Cost:
        """All the steps for so many prompts, on a replica that has nothing else to do."""
        serving, layout = self.deployment.serving, self.deployment.layout
        past, own = serving.cached(prompt), ceil_div(sequences, layout.lanes)
        lanes = min(sequences, layout.lanes)

        def step(count: int, start: int) -> Cost:
            piece = Piece(start, min(serving.chunk, prompt - start))
            tokens = count * piece.new * sequences // own
            return self.step(0, 0, Prefills((piece,) * count, tokens, lanes))

        at_once = min(own, max(1, serving.chunk // (prompt - past)))
        steps = [step(at_once, start) for start in range(past, prompt, serving.chunk)]
        cost = own // at_once * sum(steps, NOTHING)
        if rest := own % at_once:
            cost += step(rest, past)
        # The last of a pipeline's batches leaves it later than the first.
        return cost + steps[-1] * (min(sequences, layout.pp) - 1) / layout.pp

    def transfer_us(self, prompt: int) -> float:
        """Of a request's whole cache, over one link between servers."""
        deployment, product = self.deployment, self.deployment.product
        size_bytes = deployment.model.cache_bytes(deployment.precision, prompt)
        return collectives.send_us(product, size_bytes, 0, product.interconnect.chips_per_server)


def _rounded(count: int, bits: int = _KEPT_BITS) -> int:
    """To so many significant bits, so that near sizes share one result."""
    dropped = count.bit_length() - bits
    return count if dropped <= 0 else (count + (1 << dropped - 1)) >> dropped << dropped
