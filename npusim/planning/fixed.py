"""Evaluating one given layout and batch, and listing the layouts that a model allows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from npusim.base.errors import InputError
from npusim.base.tensor import ceil_div
from npusim.base.units import format_bytes
from npusim.planning.blocks import Blocks, Times
from npusim.planning.collectives import chips_per_server
from npusim.planning.layout import PREFILL_TOKENS, Deployment, Layout
from npusim.planning.plans import Latency, ServingPlan, Shortfall
from npusim.planning.steps import Steps

_POWERS = [1 << n for n in range(9)]


def layouts(base: Deployment) -> Iterator[Deployment]:
    """`base` in each layout worth trying, the smallest first. Tensor parallelism stays in a server."""
    model, most_tp = base.model, chips_per_server(base.product)
    found = [
        Layout(tp, pp, ep)
        for tp in _POWERS
        if tp <= most_tp
        for pp in _POWERS[:6]
        for ep in _POWERS
        if ep == 1 or ep >= tp
    ]
    for layout in sorted(found, key=lambda each: (each.chips, each.pp, each.ranks, -each.ep)):
        if not layout.misfit(model):
            yield replace(base, layout=layout)


def memory_shortfall(deployment: Deployment, prompt: int, context: int, batch: int) -> Shortfall:
    """For a deployment that does not hold `batch` sequences."""

    def memory(each: Deployment) -> tuple[int, int]:
        found = each.memory(prompt, context, ceil_div(batch, each.layout.ranks))
        return found.hbm_bytes - found.free_bytes, found.hbm_bytes

    needed_bytes, hbm_bytes = memory(deployment)
    smallest = next((each for each in layouts(deployment) if memory(each)[0] <= hbm_bytes), None)
    advice = (
        f"The smallest layout that fits is {smallest.layout}, on {smallest.cards(smallest.layout.chips)} cards ({smallest.layout.chips} chips)."
        if smallest
        else "No layout fits; use a shorter context, a smaller batch or 8-bit dtypes."
    )
    message = (
        f"memory: with {deployment.layout}, a chip needs {format_bytes(needed_bytes)} and has "
        f"{format_bytes(hbm_bytes)}, which is {format_bytes(needed_bytes - hbm_bytes)} too little. {advice}"
    )
    return Shortfall(
        deployment.product.name,
        "memory",
        needed_bytes,
        hbm_bytes,
        message,
        smallest and smallest.layout,
    )


def evaluate(
    deployment: Deployment, cards: int, batch: int, prompt: int, output: int
) -> ServingPlan | Shortfall:
    """One batch, shared out over the replicas that fit the cards and each one's pipeline stages."""
    layout, chips = deployment.layout, cards * deployment.product.interconnect.chips_per_card
    replicas = chips // layout.chips
    if not replicas:
        raise InputError(
            f"{layout} takes {layout.chips} chips, and {cards} cards of {deployment.product.name} have {chips}"
        )
    own = ceil_div(batch, replicas)
    memory = deployment.memory(prompt, prompt + output, ceil_div(own, layout.ranks))
    if memory.free_bytes < 0:
        return memory_shortfall(deployment, prompt, prompt + output, own)
    steps = Steps(deployment, Blocks(deployment.model, deployment.product, deployment.precision))
    micro_batch = ceil_div(own, layout.pp)
    prefill = _whole_prefill(
        steps, own, min(micro_batch, max(1, PREFILL_TOKENS // prompt) * layout.ranks), prompt
    )
    decode = steps.decode(micro_batch, prompt + ceil_div(output, 2))
    latency = Latency(prefill.total() / 1e3, decode.total() / 1e3)
    tokens_per_s = batch * output / (latency.ttft_ms + (output - 1) * latency.tpot_ms) * 1e3
    whole = prefill + Counter({kind: time_us * (output - 1) for kind, time_us in decode.items()})
    limited_by = f"{whole.most_common(1)[0][0]} time"
    return ServingPlan(
        deployment,
        chips,
        replicas,
        batch,
        latency,
        tokens_per_s,
        memory,
        limited_by,
        prefill,
        decode,
    )


def _whole_prefill(steps: Steps, sequences: int, at_once: int, prompt: int) -> Times:
    """The first group passes through every stage, and each later one adds the time of one."""
    groups, rest = divmod(sequences, at_once)
    stages, total = steps.deployment.layout.pp, Counter[str]()
    for size, passes in ((at_once, 1 + (groups - 1) / stages), (rest, 1 / stages)):
        if size:
            total.update(
                {kind: time_us * passes for kind, time_us in steps.prefill(size, prompt).items()}
            )  # type: ignore[misc]
    return total
