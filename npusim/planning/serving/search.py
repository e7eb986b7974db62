"""The fewest cards that serve a load within its targets, over every layout.

Each layout waits in a queue under a lower bound on its cards. The one with the lowest is taken, and
its bound is raised by the next of these tests, each of which costs more than the one before:

1. The cards of one replica, and whether it fits memory.
2. For all the pipelines of one `tp` and `ep` together: the latency of a request alone, and the
   steady state with memory to spare. A pipeline adds memory, and no speed for each chip.
3. The steady state of the layout itself.
4. Simulations with more and more replicas, each of which stops once too many requests are late.

The search ends when no bound is below the cards of the runner-up.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count, takewhile

from npusim.base.units import format_count
from npusim.planning.serving.candidate import Candidate, Trial
from npusim.planning.serving.feasibility import (
    layouts,
    memory_shortfall,
    needed_bytes,
    unstaged_layouts,
)
from npusim.planning.serving.load import Load, Targets
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.plans import ServingPlan, Shortfall, late, size_of
from npusim.planning.serving.step_times import Layers

MOST_CARDS = 16384
_TIGHT_SHARE = 0.8


def search(
    base: Deployment,
    load: Load,
    targets: Targets,
    most_cards: int = MOST_CARDS,
    announce: Callable[[str], None] = lambda _: None,
) -> ServingPlan | Shortfall:
    """`base` gives the model, the product, the dtypes and the serving; its layout is not used."""
    return _Search(base, load, targets, most_cards).run(announce)


class _Search:
    def __init__(self, base: Deployment, load: Load, targets: Targets, most_cards: int) -> None:
        self._base, self._load, self._targets, self._most_cards = base, load, targets, most_cards
        self._layers = Layers.of(base)
        self._queue: list[tuple[int, bool, float, int, Layout, Callable[[], None]]] = []
        self._order = count()
        self._roomy = cache(self._without_memory)
        # The smallest layout of each `tp` and `ep` that fits memory; and the two best answers.
        self._fitting: dict[Layout, Deployment] = {}
        self._found: list[tuple[int, Candidate, Trial]] = []

    @property
    def _limit(self) -> int:
        return self._found[1][0] - 1 if len(self._found) > 1 else self._most_cards

    def run(self, announce: Callable[[str], None]) -> ServingPlan | Shortfall:
        for layout in unstaged_layouts(self._base.model):
            self._push(layout, layout.chips, partial(self._check_memory, layout))
        while self._queue and self._queue[0][0] <= self._limit:
            cards, *_, layout, test = heappop(self._queue)
            announce(f"{self._base.product.name}, {layout}, from {format_count(cards, 'card')}")
            test()
        if not self._found:
            return self._shortfall()
        (_, best, trial), *others = self._found
        plan = best.plan(trial, _limited_by(best, trial))
        runner_up = None
        for cards, other, own in others:
            runner_up = {"cards": cards, **other.deployment.layout._asdict(), "dp": own.replicas}
            runner_up |= own.at(self._targets.percentile)._asdict()
        return replace(plan, facts=plan.facts | {"runner_up": runner_up}, notes=_why(best, trial))

    def _push(
        self, layout: Layout, chips: float, test: Callable[[], None], busy: float = 0.0
    ) -> None:
        """Of layouts with one bound, those without a pipeline go first, and then the least busy."""
        if (cards := self._base.cards(math.ceil(min(chips, 1e18)))) <= self._limit:
            heappush(self._queue, (cards, layout.pp > 1, busy, next(self._order), layout, test))

    def _without_memory(self, layout: Layout) -> Candidate:
        deployment = replace(self._base, layout=layout)
        return Candidate(deployment, self._layers, self._load, self._targets, is_roomy=True)

    def _check_memory(self, layout: Layout) -> None:
        deployment, unstaged = replace(self._base, layout=layout), layout._replace(pp=1)
        least_chips = 0.0
        if needed_bytes(deployment, *self._load.longest, None) <= deployment.product.hbm.size_bytes:
            self._fitting.setdefault(unstaged, deployment)
            roomy = self._roomy(unstaged)
            if self._targets.missed(roomy.alone):
                return
            least_chips = roomy.demand * unstaged.chips
            self._push(layout, max(layout.chips, least_chips), partial(self._bound, deployment))
        if layout.pp < len(self._base.model.layers):
            longer = layout._replace(pp=layout.pp + 1)
            self._push(longer, max(longer.chips, least_chips), partial(self._check_memory, longer))

    def _bound(self, deployment: Deployment) -> None:
        candidate = Candidate(deployment, self._layers, self._load, self._targets)
        if not self._targets.missed(candidate.alone):
            self._wait(candidate, max(1, math.ceil(candidate.demand)), 0)

    def _wait(self, candidate: Candidate, least: int, stride: int) -> None:
        layout = candidate.deployment.layout
        test = partial(self._simulate, candidate, least, stride)
        self._push(layout, least * layout.chips, test, candidate.demand / least)

    def _simulate(self, candidate: Candidate, least: int, stride: int) -> None:
        """Fewer than `least` replicas fail. More replicas are taken never to be slower."""
        deployment = candidate.deployment

        def filled(replicas: int) -> int:
            return deployment.replicas(deployment.cards(replicas * deployment.layout.chips))

        trial, most = cache(candidate.trial), deployment.replicas(self._limit)
        # Once there is a runner-up, one failure at its cards is enough to rule a layout out.
        high = most if len(self._found) > 1 else min(most, filled(least + stride))
        if trial(high) is None:
            self._wait(candidate, high + 1, 2 * stride + 1 + high // 16)
            return
        fewest = bisect_left(range(high), True, least, key=lambda n: bool(trial(filled(n))))
        passed = trial(filled(fewest))
        assert passed
        self._found.append(
            (deployment.cards(passed.replicas * deployment.layout.chips), candidate, passed)
        )
        self._found = sorted(self._found, key=self._rank)[:2]

    def _rank(self, found: tuple[int, Candidate, Trial]) -> tuple[float, ...]:
        cards, candidate, trial = found
        excess = self._targets.excess(trial.at(self._targets.percentile))
        return cards, candidate.deployment.layout.pp > 1, excess

    def _shortfall(self) -> Shortfall:
        base, load, targets, most_cards = self._base, self._load, self._targets, self._most_cards
        if not self._fitting:
            allowed = takewhile(lambda d: d.cards(d.layout.chips) <= most_cards, layouts(base))
            nearest = min(allowed, key=lambda each: needed_bytes(each, *load.longest, None))
            return memory_shortfall(nearest, *load.longest)
        smallest = min(self._fitting.values(), key=lambda each: each.layout.chips)
        fits = f"The smallest layout that fits memory is {size_of(smallest)}."
        tried = [Candidate(each, self._layers, load, targets) for each in self._fitting.values()]
        if not (quick := [each for each in tried if not targets.missed(each.alone)]):
            best = min(tried, key=lambda each: targets.excess(each.alone))
            case = f"for a request alone on the best layout, {best.deployment.layout}. {fits}"
            return late(best.deployment, targets.missed(best.alone), case)

        def least_cards(each: Candidate) -> int:
            return base.cards(max(1, math.ceil(each.demand)) * each.deployment.layout.chips)

        best = min(quick, key=least_cards)
        deployment, cards = best.deployment, least_cards(best)
        if cards <= most_cards:
            trial = best.simulate(deployment.replicas(most_cards), best.batches[-1])
            if missed := best.missed(trial):
                where = f"{format_count(most_cards, 'card')} with {deployment.layout}"
                return late(deployment, missed, f"at P{targets.percentile:g} on {where}. {fits}")
        cards = max(cards, most_cards + 1)
        needs = f"With {deployment.layout}, this load takes at least {cards:,} cards"
        message = f"{needs}, and the limit is {most_cards:,}. {fits}"
        return Shortfall(base.product.name, "cards", message, cards, most_cards, deployment.layout)


def _why(candidate: Candidate, trial: Trial) -> tuple[str, ...]:
    """Where the time between tokens goes, if the cards are far from saturated because of it."""
    deployment, load, target_ms = candidate.deployment, candidate.load, candidate.targets.tpot_ms
    busy = load.rate_per_s / trial.replicas / candidate.capacity_per_s(candidate.most_batch)
    is_tight = trial.at(candidate.targets.percentile).tpot_ms > _TIGHT_SHARE * target_ms
    if not (is_tight and 0 < busy < 0.5 and deployment.phases == "both"):
        return ()
    share = candidate.prefill_share(load.rate_per_s / trial.replicas)
    return (
        f"On {deployment.product.name}, the TPOT target of {target_ms:g} ms keeps the cards at "
        f"{busy:.0%} of their capacity. A request alone takes {candidate.alone.tpot_ms:.1f} ms a "
        f"token, a step grows with its batch, and prefills hold decoding up for {share:.0%} of the "
        "time. No layout does it with fewer cards; --draft-tokens or --disaggregate may.",
    )


def _limited_by(candidate: Candidate, trial: Trial) -> str:
    """Why one card fewer will not do."""
    deployment = candidate.deployment
    cards = deployment.cards(trial.replicas * deployment.layout.chips)
    if not (fewer := deployment.replicas(cards - 1)):
        return "nothing: one card is enough" if cards == 1 else "the size of one replica"
    batch = candidate.batches[-1]
    is_saturated = candidate.saturates(fewer, batch)
    if not is_saturated and (missed := candidate.missed(candidate.simulate(fewer, batch))):
        return f"the {' and '.join(missed).upper()} target"
    return "KV-cache memory" if candidate.is_short_of_memory else "throughput"
