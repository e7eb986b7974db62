"""Prefill and decode on separate cards, with each request's cache sent from one to the other.

TTFT is the business of the prefill pool, with the transfer, and TPOT that of the decode pool, with
any wait for room there. So each pool is planned by itself.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.base.units import format_count
from npusim.planning.serving.candidate import Candidate, tokens_per_s
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.load import Latency, Load, Targets
from npusim.planning.serving.parallelism import Deployment
from npusim.planning.serving.plans import Point, ServingPlan, Shortfall, size_of
from npusim.planning.serving.search import search
from npusim.planning.serving.step_times import Layers, Steps

_Found = ServingPlan | Shortfall
# Plans one pool, given the cards that the other has taken.
_Planner = Callable[[Deployment, Load, Targets, int], _Found]


def search_pools(
    base: Deployment, load: Load, targets: Targets, most_cards: int, announce: Callable[[str], None]
) -> _Found:
    if most_cards < 2:
        return Shortfall(base.product.name, "cards", "Two pools take at least 2 cards.", 2, 1)

    def plan_pool(pool: Deployment, own: Load, aims: Targets, taken: int) -> _Found:
        return search(pool, own, aims, most_cards - max(1, taken), announce)

    return _both(base, load, targets, plan_pool)


def evaluate_pools(
    deployment: Deployment, cards: int | None, batch: int | None, load: Load, targets: Targets
) -> _Found:
    """Both pools have the layout. The cards are divided by the work, and then moved to the pool
    that misses its target."""
    unit = deployment.cards(deployment.layout.chips)
    cards = cards or 2 * unit
    if (units := cards // unit) < 2:
        message = f"{format_count(cards, 'card')} cannot hold two pools of {size_of(deployment)}."
        return Shortfall(
            deployment.product.name, "cards", message, 2 * unit, cards, deployment.layout
        )
    layers = Layers.of(deployment)
    pools = (
        Candidate(replace(deployment, phases="prefill"), layers, load.prompts_only(), targets),
        Candidate(replace(deployment, phases="decode"), layers, load, targets),
    )
    prefill_s, decode_s = (1 / pool.capacity_per_s(pool.batches[0]) for pool in pools)
    prefilling = min(units - 1, max(1, round(units * prefill_s / (prefill_s + decode_s))))
    tried, failed = set(), ""

    def plan_pool(pool: Deployment, own: Load, aims: Targets, taken: int) -> _Found:
        nonlocal failed
        failed = pool.phases
        if taken:
            return evaluate(pool, cards - taken, None, own, aims)
        return evaluate(pool, cards - prefilling * unit, batch, own, aims)

    while True:
        found = _both(deployment, load, targets, plan_pool)
        tried.add(prefilling)
        prefilling += 1 if failed == "prefill" else -1
        if isinstance(found, ServingPlan) or prefilling in {0, units, *tried}:
            return found


def _both(base: Deployment, load: Load, targets: Targets, plan_pool: _Planner) -> _Found:
    decode = plan_pool(replace(base, phases="decode"), load, targets._replace(ttft_ms=math.inf), 0)
    if isinstance(decode, Shortfall):
        return decode._replace(message=f"In the decode pool: {decode.message}")
    prompts = load.prompts_only()
    if load.users:
        # All the users are taken to be decoding, and to come back at the rate that this gives.
        rate_per_s = decode.tokens_per_s / load.mean_output
        prompts = replace(prompts, rate_per_s=rate_per_s, users=0)
        prompts = Load.of(prompts.requests, rate_per_s) if load.requests else prompts
    aims = targets._replace(tpot_ms=math.inf)
    prefill = plan_pool(replace(base, phases="prefill"), prompts, aims, decode.cards)
    if isinstance(prefill, Shortfall):
        return prefill._replace(message=f"In the prefill pool: {prefill.message}")
    return _joined(prefill, decode, load)


def _joined(prefill: ServingPlan, decode: ServingPlan, load: Load) -> ServingPlan:
    pools = {"prefill": prefill, "decode": decode}
    latencies = {
        word: Latency(prefill.latencies[word].ttft_ms, own.tpot_ms)
        for word, own in decode.latencies.items()
    }

    def points() -> list[Point]:
        """Each pool's curve has loads of its own, so TTFT is read off at those of decoding."""
        first, second = prefill.points(), decode.points()
        rates = [point.tokens_per_s * load.mean_output for point in first]
        times_ms = [point.latency.ttft_ms for point in first]
        return [
            Point(rate, Latency(float(np.interp(rate, rates, times_ms)), latency.tpot_ms))
            for rate, latency in second
            if rate <= rates[-1] * 1.001
        ]

    steps = Steps(prefill.deployment, Layers.of(prefill.deployment))
    facts: dict[str, Any] = decode.facts | {
        "chips_used": sum(each.replicas * each.deployment.layout.chips for each in pools.values()),
        "capacity_per_s": min(each.facts["capacity_per_s"] for each in pools.values()),
        "transfer_ms": steps.transfer_us(load.prompt) / 1e3,
        "pools": {
            name: {"cards": each.cards, **each.deployment.layout._asdict(), "dp": each.replicas}
            for name, each in pools.items()
        },
    }
    if other := facts.get("runner_up"):
        whole = {"cards": other["cards"] + prefill.cards, "ttft_ms": prefill.latency.ttft_ms}
        facts["runner_up"] = other | whole
    return replace(
        decode,
        cards=prefill.cards + decode.cards,
        latency=Latency(prefill.latency.ttft_ms, decode.latency.tpot_ms),
        latencies=latencies,
        tokens_per_s=tokens_per_s(load, latencies["mean"]),
        limited_by=f"{prefill.limited_by} (prefill); {decode.limited_by} (decode)",
        prefill=prefill.prefill,
        points=points,
        facts=facts,
        notes=prefill.notes + decode.notes,
    )
