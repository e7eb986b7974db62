from dataclasses import replace

import numpy as np
import pytest

import npusim
from npusim.planning.models.language_model import Model, Precision
from npusim.planning.serving.batching import Request
from npusim.planning.serving.blocks import Blocks
from npusim.planning.serving.candidate import Candidate
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.load import Load, Targets
from npusim.planning.serving.parallelism import Deployment, Layout
from npusim.planning.serving.search import search
from npusim.planning.serving.step_times import StepGrid, Steps

SMALL = Model("small", 4, 512, 2, 2, 128, 1024, 2000)


def deployed(product="a2", overrides=()):
    return Deployment(SMALL, npusim.load_product(product, overrides), Layout(), Precision())


@pytest.fixture(scope="module")
def blocks():
    return Blocks(SMALL, npusim.load_product("a2"), Precision())


def test_the_grid_is_within_3_percent_of_the_engine(blocks):
    steps = Steps(deployed(), blocks)
    grid, random = StepGrid(steps, None), np.random.default_rng(0)
    for sequences, context in random.integers(1, (80, 3000), (8, 2)).tolist():
        engine_us = steps.decode(sequences, context).total()
        assert grid.decode_us(sequences, context) == pytest.approx(engine_us, rel=0.03)
    for length in random.integers(1, 1200, 4).tolist():
        engine_us = steps.prefill(1, length).total()
        assert grid.prefill_us([length]) == pytest.approx(engine_us, rel=0.03)


def test_more_cards_never_lower_the_rate_served(blocks):
    rates = [evaluate(deployed(), cards, 64, 32, 8).tokens_per_s for cards in (1, 2, 3, 8)]
    assert rates == sorted(rates)
    assert rates[0] < rates[-1]
    plans = [
        Candidate(deployed(), blocks, Load(rate, 4096, 2), Targets(20, 10)).plan(1000)
        for rate in (10, 1000, 4000)
    ]
    assert plans[0].cards <= plans[1].cards < plans[2].cards
    assert plans[0].capacity_per_s <= plans[1].capacity_per_s < plans[2].capacity_per_s


def test_a_plan_meets_its_targets_and_one_card_fewer_does_not(blocks):
    load = Load(3000, 4096, 1)
    unbounded = Candidate(deployed(), blocks, load, Targets())
    loose = unbounded.plan(1000)
    targets = Targets(ttft_ms=(loose.latency.ttft_ms + 2 * unbounded.alone().ttft_ms) / 3)
    candidate = Candidate(deployed(), blocks, load, targets)
    plan = candidate.plan(1000)
    assert plan.cards > loose.cards
    assert plan.latency.ttft_ms <= targets.ttft_ms
    assert plan.limited_by == "the TTFT target"
    assert candidate.missed(plan.batch, plan.replicas - 1)


@pytest.mark.parametrize("layout", [Layout(), Layout(pp=2)])
def test_the_kv_cache_at_its_peak_stays_within_hbm(blocks, layout):
    deployment = replace(deployed(overrides=["hbm.size=40 MiB"]), layout=layout)
    # The long requests come together, and would need far more than the mean.
    requests = [Request(n, 16, 2000) for n in range(12)]
    requests += [Request(1e5 * n, 16, 2) for n in range(1, 100)]
    candidate = Candidate(deployment, blocks, Load.of(requests), Targets())
    plan = candidate.plan(1)
    peak = candidate.simulate(plan.batch // layout.pp, 1).peak
    assert 0 <= peak.free_bytes < layout.pp * deployment.sequence_kv_bytes(2016)
    assert plan.memory.free_bytes >= 0
    assert plan.memory.kv_bytes >= peak.kv_bytes


def test_a_model_too_large_for_a_chip_is_split():
    base, load = deployed(overrides=["hbm.size=16 MiB"]), Load(1, 16, 2)
    plan = search(base, load, Targets())
    assert plan.cards == 2
    assert plan.memory.free_bytes >= 0
    shortfall = search(base, load, Targets(), most_cards=1)
    assert (shortfall.limit, shortfall.allowed) == ("memory", 16 << 20)
    assert shortfall.nearest == plan.deployment.layout


def test_too_few_cards_for_the_rate_is_a_shortfall():
    shortfall = search(deployed(), Load(1e6, 16, 2), Targets(tpot_ms=1), most_cards=1)
    assert shortfall.limit == "cards"
    assert shortfall.needed > shortfall.allowed == 1
