"""Evaluating one given layout and batch."""

from npusim.base.tensor import ceil_div
from npusim.planning.serving.blocks import Blocks, Times
from npusim.planning.serving.feasibility import memory_shortfall
from npusim.planning.serving.parallelism import PREFILL_TOKENS, Deployment
from npusim.planning.serving.plans import Latency, Point, ServingPlan, Shortfall, counted, size_of
from npusim.planning.serving.step_times import Steps, weighted


def evaluate(
    deployment: Deployment, cards: int, batch: int, prompt: int, output: int
) -> ServingPlan | Shortfall:
    """One batch, partitioned over the replicas that fit the cards and their pipeline stages."""
    layout, product = deployment.layout, deployment.product
    if not (replicas := deployment.replicas(cards)):
        message = f"{counted(cards, 'card')} cannot hold {size_of(deployment)}."
        needed = deployment.cards(layout.chips)
        return Shortfall(product.name, "cards", message, needed, cards, layout)
    own = ceil_div(batch, replicas)
    memory = deployment.memory(prompt, prompt + output, ceil_div(own, layout.ranks))
    if memory.free_bytes < 0:
        return memory_shortfall(deployment, prompt, prompt + output, own)
    steps = Steps(deployment, Blocks(deployment.model, product, deployment.precision))

    def point(size: int) -> Point:
        prefill, decode = _phases(steps, ceil_div(size, replicas), prompt, output)
        whole_us = prefill.total() + (output - 1) * decode.total()
        latency = Latency(prefill.total() / 1e3, decode.total() / 1e3)
        return Point(size * output / whole_us * 1e6, latency)

    def points() -> list[Point]:
        smaller = [replicas << n for n in range(batch.bit_length()) if replicas << n < batch]
        return [point(size) for size in (*smaller, batch)]

    prefill, decode = _phases(steps, own, prompt, output)
    kind = weighted((prefill, 1), (decode, output - 1)).longest_kind()
    tokens_per_s, latency = point(batch)
    return ServingPlan(
        deployment=deployment,
        cards=cards,
        replicas=replicas,
        batch=batch,
        latency=latency,
        tokens_per_s=tokens_per_s,
        memory=memory,
        limited_by=f"{kind} time",
        prefill=prefill,
        decode=decode,
        points=points,
    )


def _phases(steps: Steps, sequences: int, prompt: int, output: int) -> tuple[Times, Times]:
    """The prefill of one replica's sequences, and their mean decode step."""
    layout = steps.deployment.layout
    micro_batch = ceil_div(sequences, layout.pp)
    at_once = min(micro_batch, max(1, PREFILL_TOKENS // prompt) * layout.ranks)
    groups, rest = divmod(sequences, at_once)
    # The first group passes through every stage, and each later one adds the time of one.
    passes = ((at_once, 1 + (groups - 1) / layout.pp), (rest, 1 / layout.pp))
    prefill = weighted(*((steps.prefill(size, prompt), count) for size, count in passes if size))
    return prefill, steps.decode(micro_batch, prompt + ceil_div(output, 2))
