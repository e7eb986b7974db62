"""The layouts that a model allows, and whether one fits memory."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import heapify, heappop, heappush

from npusim.base.tensor import ceil_div, round_up
from npusim.base.units import format_bytes
from npusim.planning.models.language_model import Model
from npusim.planning.serving.batching import PAGE_TOKENS
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.plans import Shortfall, size_of

# Keeps the count of layouts within reach, whatever sizes a config states.
_MOST_CHIPS_IN_A_GROUP = 1024


def unstaged_layouts(model: Model) -> list[Layout]:
    """Every `tp` and `ep` that a fixed layout may have."""
    heads = min(_MOST_CHIPS_IN_A_GROUP, *(mixer.heads for mixer in model.mixers))
    experts = min(_MOST_CHIPS_IN_A_GROUP, model.experts or 1)
    sizes = [tp for tp in range(1, heads + 1) if not Layout(tp).misfit(model)]
    pairs = ((tp, ep) for tp in sizes for ep in range(1, experts + 1))
    return [Layout(tp, 1, ep) for tp, ep in pairs if not (tp % ep and ep % tp)]


def layouts(base: Deployment) -> Iterator[Deployment]:
    """`base` in every layout, by chips, and then with the shortest pipeline first."""
    queue = [(each.chips, 1, each.ranks, -each.ep, each) for each in unstaged_layouts(base.model)]
    heapify(queue)
    while queue:
        *_, layout = heappop(queue)
        yield replace(base, layout=layout)
        if layout.pp < len(base.model.layers):
            longer = layout._replace(pp=layout.pp + 1)
            heappush(queue, (longer.chips, longer.pp, longer.ranks, -longer.ep, longer))


def needed_bytes(deployment: Deployment, prompt: int, context: int, batch: int | None) -> int:
    """On the fullest chip. With no `batch`, for the pages of one request."""
    sequences = ceil_div(batch or 1, deployment.layout.ranks)
    memory = deployment.memory(
        prompt, context if batch else round_up(context, PAGE_TOKENS), sequences
    )
    return memory.hbm_bytes - memory.free_bytes


def memory_shortfall(
    deployment: Deployment, prompt: int, context: int, batch: int | None = None
) -> Shortfall:
    hbm_bytes = deployment.product.hbm.size_bytes
    needed = needed_bytes(deployment, prompt, context, batch)
    fits = (d for d in layouts(deployment) if needed_bytes(d, prompt, context, batch) <= hbm_bytes)
    smallest = next(fits, None)
    advice = (
        f"The smallest layout that fits is {size_of(smallest)}."
        if smallest
        else "No layout fits; use a shorter context, a smaller batch or narrower dtypes."
    )
    message = (
        f"With {deployment.layout}, a chip needs {format_bytes(needed)} of memory and has "
        f"{format_bytes(hbm_bytes)}: {format_bytes(needed - hbm_bytes)} too little. {advice}"
    )
    nearest = smallest.layout if smallest else None
    return Shortfall(deployment.product.name, "memory", message, needed, hbm_bytes, nearest)
