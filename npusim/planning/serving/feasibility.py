"""The layouts that a model allows, and what to say when one does not fit memory."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from npusim.base.tensor import ceil_div
from npusim.base.units import format_bytes
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.plans import Shortfall, size_of

_POWERS = [1 << n for n in range(9)]
_STAGES = _POWERS[:6]


def layouts(base: Deployment) -> Iterator[Deployment]:
    """`base` in each layout worth trying, the smallest first. `tp` stays within a server."""
    found = [
        Layout(tp, pp, ep)
        for tp, pp, ep in product(_POWERS, _STAGES, _POWERS)
        if tp <= base.product.interconnect.chips_per_server and (ep == 1 or ep >= tp)
    ]
    for layout in sorted(found, key=lambda each: (each.chips, each.pp, each.ranks, -each.ep)):
        if not layout.misfit(base.model):
            yield replace(base, layout=layout)


def needed_bytes(deployment: Deployment, prompt: int, context: int, batch: int | None) -> int:
    """On the fullest chip. With no `batch`, each pipeline stage has one sequence in flight."""
    layout = deployment.layout
    sequences = ceil_div(batch, layout.ranks) if batch else layout.pp
    memory = deployment.memory(prompt, context, sequences)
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
        else "No layout fits; use a shorter context, a smaller batch or 8-bit dtypes."
    )
    message = (
        f"With {deployment.layout}, a chip needs {format_bytes(needed)} of memory and has "
        f"{format_bytes(hbm_bytes)}: {format_bytes(needed - hbm_bytes)} too little. {advice}"
    )
    nearest = smallest.layout if smallest else None
    return Shortfall(deployment.product.name, "memory", message, needed, hbm_bytes, nearest)
