"""The fewest cards that serve a load within its targets.

Layouts are tried from the smallest up. A steady-state count of each gives a lower bound on its
cards, and one that could win is then checked by simulation, with replicas added until it passes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from npusim.base.tensor import ceil_div
from npusim.planning.blocks import Blocks
from npusim.planning.fixed import layouts, memory_shortfall
from npusim.planning.layout import PREFILL_TOKENS, Deployment
from npusim.planning.plans import Latency, ServingPlan, Shortfall
from npusim.planning.serving import Limits, Request, poisson_requests, serve
from npusim.planning.steps import StepGrid, Steps

MAX_CHIPS = 16384
_MOST_BATCH = 512
# Near saturation a queue settles too slowly for any finite simulation to show it.
_MOST_UTILISATION = 0.95
_SIMULATED_REQUESTS = 2000
# The layouts that fit memory and are timed, for each product.
_MOST_LAYOUTS = 8


@dataclass(frozen=True)
class Load:
    """Poisson arrivals of one size, or else the `requests` given, whose mean sizes these then are."""

    rate_per_s: float
    prompt: int
    output: int
    requests: Sequence[Request] = ()
    seed: int = 0

    @classmethod
    def of(cls, requests: Sequence[Request]) -> "Load":
        rate_per_s = (len(requests) - 1) * 1e6 / (requests[-1].arrival_us - requests[0].arrival_us)
        prompt, output = (round(fmean(r[field] for r in requests)) for field in (1, 2))
        return cls(rate_per_s, prompt, output, requests)

    @cached_property
    def longest(self) -> tuple[int, int]:
        """The longest prompt, and the longest context."""
        sizes = [(r.prompt, r.prompt + r.output) for r in self.requests] or [
            (self.prompt, self.prompt + self.output)
        ]
        return max(prompt for prompt, _ in sizes), max(context for _, context in sizes)


class Targets(NamedTuple):
    ttft_ms: float = math.inf
    tpot_ms: float = math.inf
    percentile: float = 99.0

    def missed(self, latency: Latency) -> str:
        return (
            "ttft"
            if latency.ttft_ms > self.ttft_ms
            else "tpot"
            if latency.tpot_ms > self.tpot_ms
            else ""
        )


class Candidate:
    """One layout under a load. Each pipeline stage keeps a batch of its own in flight: a lane."""

    def __init__(
        self, deployment: Deployment, blocks: Blocks, load: Load, targets: Targets
    ) -> None:
        self.deployment, self._load, self._targets = deployment, load, targets
        self._steps = Steps(deployment, blocks)
        self._grid = StepGrid(self._steps, None if load.requests else load.prompt)
        self._context = load.prompt + ceil_div(load.output, 2)
        layout = deployment.layout
        held = deployment.most_sequences(
            load.longest[0], load.prompt + load.output, _MOST_BATCH * layout.pp
        )
        self._most_batch = max(1, held // layout.pp) * layout.ranks

    def alone(self) -> Latency:
        """For a request that meets no other."""
        prompts = [request.prompt for request in self._load.requests] or [self._load.prompt]
        prompt = round(float(np.percentile(prompts, self._targets.percentile)))
        tpot_us = self._grid.decode_us(1, self._context) if self._load.output > 1 else 0.0
        return Latency(self._grid.prefill_us([prompt]) / 1e3, tpot_us / 1e3)

    def _lane_rate_per_s(self, batch: int) -> float:
        """With the batch always full."""
        at_once = min(batch, self.deployment.layout.ranks)
        prefill_us = self._grid.prefill_us([self._load.prompt] * at_once) / at_once
        return 1e6 / (
            prefill_us
            + (self._load.output - 1) * self._grid.decode_us(batch, self._context) / batch
        )

    @cached_property
    def batches(self) -> list[int]:
        """Limits worth simulating: the first whose full batch is too slow, and the one before."""
        found = [min(self._most_batch, self.deployment.layout.ranks)]
        while found[-1] < self._most_batch:
            rate_per_s = self._lane_rate_per_s(found[-1])
            is_slow = found[-1] / rate_per_s / self._load.output * 1e3 > self._targets.tpot_ms
            # One replica at this limit has room to spare, so a larger one would never fill.
            is_ample = (
                found[-1] > 4 and rate_per_s * self.deployment.layout.pp > 3 * self._load.rate_per_s
            )
            if is_slow or is_ample:
                break
            found.append(min(self._most_batch, 2 * found[-1]))
        return found[:-3:-1]

    def capacity_per_s(self, batch: int, replicas: int) -> float:
        return self._lane_rate_per_s(batch) * self.deployment.layout.pp * replicas

    def least_replicas(self, batch: int) -> int:
        return math.ceil(
            self._load.rate_per_s / (_MOST_UTILISATION * self.capacity_per_s(batch, 1))
        )

    def simulate(self, batch: int, replicas: int, rate_share: float = 1.0) -> dict[float, Latency]:
        """The latencies by percentile, at `rate_share` of the load's rate."""
        deployment, load, layout = self.deployment, self._load, self.deployment.layout
        lanes, (prompt, context) = replicas * layout.pp, load.longest
        if load.requests:
            paced = [r._replace(arrival_us=r.arrival_us / rate_share) for r in load.requests]
            shares = [paced[lane::lanes] for lane in range(min(lanes, len(paced)))]
        else:
            count, rate_per_s = (
                max(_SIMULATED_REQUESTS, 8 * batch),
                load.rate_per_s * rate_share / lanes,
            )
            shares = [poisson_requests(count, rate_per_s, load.prompt, load.output, load.seed)]
        memory = deployment.memory(prompt, 0, ceil_div(batch, layout.ranks) * layout.pp)
        kv_bytes = max(
            deployment.sequence_kv_bytes(context), memory.free_bytes * layout.ranks / layout.pp
        )
        limits = Limits(
            batch, PREFILL_TOKENS * layout.ranks, kv_bytes, cache(deployment.sequence_kv_bytes)
        )
        served = [serve(requests, self._grid, limits) for requests in shares]
        ttft_ms, tpot_ms = (
            np.concatenate([each[field] for each in served]) / 1e3 for field in (0, 1)
        )
        return {
            p: Latency(float(np.percentile(ttft_ms, p)), float(np.percentile(tpot_ms, p)))
            for p in (50, 99, self._targets.percentile)
        }

    def plan(self, most_replicas: int) -> ServingPlan | None:
        """The fewest replicas, up to `most_replicas`, at which some limit meets the targets."""
        simulate, best = cache(self.simulate), None
        for batch in self.batches:

            def missed(replicas: int, batch: int = batch) -> str:
                return self._targets.missed(simulate(batch, replicas)[self._targets.percentile])

            low = high = least = self.least_replicas(batch)
            while high <= most_replicas and missed(high):
                low, high = high + 1, max(high + 1, min(most_replicas, 2 * high))
            if high > most_replicas:
                continue
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if missed(middle) else (low, middle)
            limit = (
                f"the {missed(high - 1).upper()} target"
                if high > least
                else self._capacity_limit(batch, high)
            )
            best, most_replicas = self._plan(batch, high, simulate(batch, high), limit), high - 1
        return best

    def _capacity_limit(self, batch: int, replicas: int) -> str:
        if replicas == 1:
            return "the size of one replica"
        return "KV-cache memory" if batch == self._most_batch < _MOST_BATCH else "throughput"

    def _plan(
        self, batch: int, replicas: int, latencies: dict[float, Latency], limit: str
    ) -> ServingPlan:
        deployment, load, layout = self.deployment, self._load, self.deployment.layout
        memory = deployment.memory(
            load.longest[0], load.prompt + load.output, ceil_div(batch, layout.ranks) * layout.pp
        )
        return ServingPlan(
            deployment,
            replicas * layout.chips,
            replicas,
            batch * layout.pp,
            latencies[self._targets.percentile],
            load.rate_per_s * load.output,
            memory,
            limit,
            self._steps.prefill(1, load.prompt),
            self._steps.decode(batch, self._context),
            {p: latencies[p] for p in (50, 99)},
            self.capacity_per_s(batch, replicas),
        )


def search(
    base: Deployment, load: Load, targets: Targets, most_chips: int = MAX_CHIPS
) -> ServingPlan | Shortfall:
    """`base` gives the model, the product and the dtypes; its layout is not used."""
    allowed = [each for each in layouts(base) if each.layout.chips <= most_chips]
    fitting = [
        each
        for each in allowed
        if each.most_sequences(*load.longest, each.layout.pp) == each.layout.pp
    ]
    if not fitting:
        return memory_shortfall(allowed[-1], *load.longest, allowed[-1].layout.pp)
    blocks = Blocks(base.model, base.product, base.precision)
    best: ServingPlan | None = None
    tried: list[Candidate] = []
    for deployment in _promising(fitting):
        # To win it must take fewer cards, which on a card of two chips is not just fewer chips.
        room = (best.cards - 1) * base.product.interconnect.chips_per_card if best else most_chips
        if deployment.layout.chips > room:
            break
        tried.append(candidate := Candidate(deployment, blocks, load, targets))
        if not targets.missed(candidate.alone()):
            best = candidate.plan(room // deployment.layout.chips) or best
    return best or _target_shortfall(tried, targets, most_chips)


def _promising(fitting: list[Deployment]) -> list[Deployment]:
    """A pipeline adds memory and no speed, so each `tp` and `ep` keeps its shortest.

    Where that still leaves too many, each size keeps the most and the least tensor-parallel.
    """
    shortest = {(each.layout.tp, each.layout.ep): each for each in reversed(fitting)}
    kept = [each for each in fitting if shortest[each.layout.tp, each.layout.ep] is each]
    if len(kept) <= _MOST_LAYOUTS:
        return kept
    by_size: dict[int, list[Deployment]] = {}
    for each in kept:
        by_size.setdefault(each.layout.chips, []).append(each)
    ends = [
        e
        for own in by_size.values()
        for e in (own[:1] + [min(own, key=lambda d: (d.layout.pp, d.layout.tp))][: len(own) - 1])
    ]
    return ends[:_MOST_LAYOUTS]


def _target_shortfall(tried: list[Candidate], targets: Targets, most_chips: int) -> Shortfall:
    def excess(candidate: Candidate) -> float:
        return max(
            found / allowed for found, allowed in zip(candidate.alone(), targets, strict=False)
        )

    nearest = min(tried, key=excess)
    deployment, smallest = nearest.deployment, tried[0].deployment
    name, layout = deployment.product.name, deployment.layout
    fits = f"The smallest layout that fits memory is {smallest.layout}, on {smallest.cards(smallest.layout.chips)} cards."
    if limit := targets.missed(nearest.alone()):
        needed, allowed = getattr(nearest.alone(), f"{limit}_ms"), getattr(targets, f"{limit}_ms")
        message = (
            f"{limit.upper()}: a request alone takes {needed:.4g} ms at best, with {layout}, which is "
            f"{needed / allowed:.3g} times the target of {allowed:g} ms. {fits}"
        )
        return Shortfall(name, limit, needed, allowed, message, layout)
    cards, most_cards = (
        deployment.cards(n)
        for n in (nearest.least_replicas(nearest.batches[0]) * layout.chips, most_chips)
    )
    message = f"cards: {most_cards} do not meet the targets at this rate; {layout} needs at least {max(cards, most_cards + 1)}. {fits}"
    return Shortfall(name, "cards", max(cards, most_cards + 1), most_cards, message, layout)
