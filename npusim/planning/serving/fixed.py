"""Evaluating one given layout: on one batch, or under a load."""

import math
from dataclasses import replace

from npusim.base.tensor import ceil_div
from npusim.base.units import format_count
from npusim.planning.serving.candidate import MOST_UTILISATION, Candidate
from npusim.planning.serving.costs import Cost, by_kind_ms, total_us
from npusim.planning.serving.feasibility import memory_shortfall, needed_bytes
from npusim.planning.serving.load import Latency, Load, Targets
from npusim.planning.serving.parallelism import Deployment
from npusim.planning.serving.plans import (
    Point,
    ServingPlan,
    Shortfall,
    late,
    plan_spread,
    size_of,
)
from npusim.planning.serving.step_times import Layers, Steps


def evaluate(
    deployment: Deployment, cards: int, batch: int | None, load: Load, targets: Targets
) -> ServingPlan | Shortfall:
    """Under a load, `batch` limits the requests that run at once. Else it is the whole load."""
    if not deployment.replicas(cards):
        message = f"{format_count(cards, 'card')} cannot hold {size_of(deployment)}."
        needed, name = deployment.cards(deployment.layout.chips), deployment.product.name
        return Shortfall(name, "cards", message, needed, cards, deployment.layout)
    if batch and not (load.rate_per_s or load.users):
        found = _one_batch(deployment, cards, batch, load.prompt, load.output)
    else:
        found = _under_load(deployment, cards, batch, load, targets)
    if isinstance(found, ServingPlan) and (missed := targets.missed(found.latency)):
        return late(
            deployment, missed, f"with {deployment.layout} on {format_count(cards, 'card')}."
        )
    return found


def _longest_kind(prefill: Cost, decode: Cost, steps: float) -> str:
    times_ms = by_kind_ms(prefill + decode * steps)
    return f"{max(times_ms, key=times_ms.__getitem__)} time"


def _one_batch(
    deployment: Deployment, cards: int, batch: int, prompt: int, output: int
) -> ServingPlan | Shortfall:
    """The replicas share the batch. All its prompts are prefilled, and then all are decoded."""
    replicas, gain = deployment.replicas(cards), deployment.serving.tokens_per_step
    own = ceil_div(batch, replicas)
    memory = deployment.memory(prompt, prompt + output, ceil_div(own, deployment.layout.ranks))
    if memory.free_bytes < 0:
        return memory_shortfall(deployment, prompt, prompt + output, own)
    steps = Steps(deployment, Layers.of(deployment, is_exact=True))

    def phases(size: int) -> tuple[Cost, Cost]:
        share = ceil_div(size, replicas)
        return steps.prefill(share, prompt), steps.decode(share, prompt + ceil_div(output, 2))

    def point(size: int) -> Point:
        prefill_us, step_us = map(total_us, phases(size))
        whole_us = prefill_us + (output - 1) * step_us / gain
        return Point(
            size * output / whole_us * 1e6, Latency(prefill_us / 1e3, step_us / gain / 1e3)
        )

    def points() -> list[Point]:
        smaller = [replicas << n for n in range(batch.bit_length()) if replicas << n < batch]
        return [point(size) for size in (*smaller, batch)]

    (tokens_per_s, latency), (prefill, decode) = point(batch), phases(batch)
    factors = {"mean": 1.0, "low": 1 / plan_spread(deployment), "high": plan_spread(deployment)}
    return ServingPlan(
        deployment=deployment,
        cards=cards,
        replicas=replicas,
        batch=batch,
        latency=latency,
        latencies={word: Latency(*(ms * n for ms in latency)) for word, n in factors.items()},
        tokens_per_s=tokens_per_s,
        memory=memory,
        limited_by=_longest_kind(prefill, decode, (output - 1) / gain),
        prefill=prefill,
        decode=decode,
        points=points,
    )


def _under_load(
    deployment: Deployment, cards: int, batch: int | None, load: Load, targets: Targets
) -> ServingPlan | Shortfall:
    replicas, name = deployment.replicas(cards), deployment.product.name
    if needed_bytes(deployment, *load.longest, None) > deployment.product.hbm.size_bytes:
        return memory_shortfall(deployment, *load.longest)
    candidate, notes = Candidate(deployment, Layers.of(deployment), load, targets), []
    limit = ceil_div(batch, replicas) if batch else candidate.most_batch
    trial = None if batch else candidate.trial(replicas)
    if not trial and candidate.saturates(replicas, limit):
        capacity_per_s = replicas * candidate.capacity_per_s(limit)
        message = (
            f"With {deployment.layout} on {format_count(cards, 'card')}, {name} saturates at "
            f"{capacity_per_s:.3g} requests a second; a load must stay under "
            f"{MOST_UTILISATION:.0%} of that."
        )
        # A trace comes to an end, so its queue does too.
        if not load.requests or targets[:2] != Targets()[:2]:
            least = math.ceil(replicas * load.rate_per_s / MOST_UTILISATION / capacity_per_s)
            needed = deployment.cards(least * deployment.layout.chips)
            message += f" This one takes at least {format_count(needed, 'card')}."
            return Shortfall(name, "cards", message, needed, cards, deployment.layout)
        notes.append(f"{message} The queue grows for as long as the trace lasts.")
    trial = trial or candidate.simulate(replicas, limit)
    if load.users > replicas * trial.batch:
        notes.append(
            f"On {name}, only {replicas * trial.batch:,} requests run at once; others wait."
        )
    plan = candidate.plan(trial, "")
    steps = (load.output - 1) / deployment.serving.tokens_per_step
    present = max(1, trial.served.peak_batch)
    decode = candidate.steps.decode(present, load.prompt + ceil_div(load.output, 2))
    return replace(
        plan,
        cards=cards,
        batch=batch or replicas * trial.batch,
        limited_by=_longest_kind(plan.prefill * present, decode, steps),
        notes=tuple(notes),
    )
