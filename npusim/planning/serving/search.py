"""The fewest cards that serve a load within its targets.

Layouts are tried from the smallest up. A steady-state count of each gives a lower bound on its
cards, and one that could win is then checked by simulation, with replicas added until it passes.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby

from npusim.planning.serving.blocks import Blocks
from npusim.planning.serving.candidate import Candidate
from npusim.planning.serving.feasibility import layouts, memory_shortfall, needed_bytes
from npusim.planning.serving.load import Load, Targets
from npusim.planning.serving.parallelism import Deployment
from npusim.planning.serving.plans import ServingPlan, Shortfall, counted, late, size_of

MOST_CARDS = 16384
# The layouts that fit memory and are timed, for each product.
_MOST_LAYOUTS = 8


def search(
    base: Deployment,
    load: Load,
    targets: Targets,
    most_cards: int = MOST_CARDS,
    announce: Callable[[str], None] = lambda _: None,
) -> ServingPlan | Shortfall:
    """`base` gives the model, the product and the dtypes; its layout is not used."""

    def memory_bytes(deployment: Deployment) -> int:
        return needed_bytes(deployment, *load.longest, None)

    allowed = [each for each in layouts(base) if base.cards(each.layout.chips) <= most_cards]
    fitting = [each for each in allowed if memory_bytes(each) <= base.product.hbm.size_bytes]
    if not fitting:
        return memory_shortfall(min(allowed, key=memory_bytes), *load.longest)
    blocks = Blocks(base.model, base.product, base.precision)
    best: ServingPlan | None = None
    tried: list[Candidate] = []
    for deployment in _promising(fitting):
        cards = best.cards - 1 if best else most_cards
        if not (most_replicas := deployment.replicas(cards)):
            break
        tick = partial(announce, f"{base.product.name}, {deployment.layout}")
        tried.append(candidate := Candidate(deployment, blocks, load, targets, tick))
        if not targets.missed(candidate.alone()):
            best = candidate.plan(most_replicas) or best
    return best or _shortfall(tried, targets, most_cards)


def _promising(fitting: list[Deployment]) -> list[Deployment]:
    """A pipeline adds memory and no speed, so each `tp` and `ep` keeps its shortest.

    Where that still leaves too many, each size keeps the most and the least tensor-parallel.
    """
    shortest = {(each.layout.tp, each.layout.ep): each for each in reversed(fitting)}
    kept = [each for each in fitting if shortest[each.layout.tp, each.layout.ep] is each]
    if len(kept) <= _MOST_LAYOUTS:
        return kept
    ends = []
    for _, (first, *others) in groupby(kept, key=lambda each: each.layout.chips):
        ends += [first, *sorted(others, key=lambda each: (each.layout.pp, each.layout.tp))[:1]]
    return ends[:_MOST_LAYOUTS]


def _shortfall(tried: list[Candidate], targets: Targets, most_cards: int) -> Shortfall:
    fits = f"The smallest layout that fits memory is {size_of(tried[0].deployment)}."
    quick = [each for each in tried if not targets.missed(each.alone())]
    if not quick:
        nearest = min(tried, key=lambda each: targets.excess(each.alone()))
        case = f"for a request alone on the best layout tried, {nearest.deployment.layout}. {fits}"
        return late(nearest.deployment, targets.missed(nearest.alone()), case)

    def least_cards(each: Candidate) -> int:
        replicas = each.least_replicas(each.batches[0])
        return each.deployment.cards(replicas * each.deployment.layout.chips)

    nearest = min(quick, key=least_cards)
    deployment, cards = nearest.deployment, least_cards(nearest)
    if cards <= most_cards:
        missed = nearest.missed(nearest.batches[0], deployment.replicas(most_cards))
        where = f"{counted(most_cards, 'card')} with {deployment.layout}"
        if missed:
            return late(deployment, missed, f"at P{targets.percentile:g} on {where}. {fits}")
    cards = max(cards, most_cards + 1)
    name, layout = deployment.product.name, deployment.layout
    needs = f"This rate takes at least {cards:,} cards, with {layout}"
    message = f"{needs}, and the limit is {most_cards:,}. {fits}"
    return Shortfall(name, "cards", message, cards, most_cards, layout)
