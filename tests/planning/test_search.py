from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.planning.models.architectures.common import experts
from npusim.planning.models.language_model import Model
from npusim.planning.models.layers import Attention, Layer, Mlp
from npusim.planning.models.precision import Precision
from npusim.planning.serving import candidate
from npusim.planning.serving.batching import Request
from npusim.planning.serving.blocks import busiest_chip
from npusim.planning.serving.costs import total_us
from npusim.planning.serving.feasibility import layouts
from npusim.planning.serving.fixed import evaluate
from npusim.planning.serving.load import Load, Targets
from npusim.planning.serving.parallelism import Deployment, Layout, Serving
from npusim.planning.serving.plans import ServingPlan
from npusim.planning.serving.search import search
from npusim.planning.serving.step_times import Layers, Steps

SMALL = Model("small", 512, 2000, (Layer(Attention(2, 2, 128), Mlp(1024)),) * 4)
ROUTED = Model("routed", 512, 2000, (Layer(Attention(2, 2, 128), experts(3, 1, 1024)),) * 3)
BARE = Serving(host="none", chunk=512)


def deployed(model=SMALL, hbm="64 GiB", **layout):
    product = npusim.load_product("a2", {"hbm.size": hbm})
    return Deployment(model, product, Layout(**layout), Precision(), BARE)


@pytest.fixture(autouse=True, scope="module")
def short_simulations():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidate, "_LEAST_REQUESTS", 200)
        yield


def grid_errors(seed):
    engine, grid = (Steps(deployed(), Layers.of(deployed(), exact)) for exact in (True, False))
    random = np.random.default_rng(seed)
    cases = [(Steps.decode, *sizes) for sizes in random.integers(1, (80, 3000), (8, 2)).tolist()]
    cases += [(Steps.prefill, 1, length) for length in random.integers(1, 1200, 4).tolist()]
    return [total_us(step(grid, *n)) / total_us(step(engine, *n)) - 1 for step, *n in cases]


def test_the_grid_is_within_3_percent_of_the_engine():
    assert np.abs(grid_errors(0)).max() <= 0.03


def test_the_grid_is_unbiased_over_many_steps():
    errors = np.array([grid_errors(seed) for seed in range(15)])
    assert abs(errors.mean()) < 0.005
    assert np.all(np.percentile(abs(errors), [50, 90, 100]) < [0.015, 0.03, 0.075])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([SMALL, ROUTED]),
    st.sampled_from([Load(300, 400, 40), Load(900, 400, 8), Load(0, 400, 40, users=24)]),
    st.sampled_from([1.0, 2.0, 20.0]),
    st.sampled_from([0.35, 0.5, 1.0]),
)
def test_no_fixed_layout_meets_the_targets_with_fewer_cards(model, load, ttft_ms, tpot_ms):
    base, targets = deployed(model, "40 MiB"), Targets(ttft_ms, tpot_ms)
    found = search(base, load, targets, most_cards=6)
    cards = found.cards if isinstance(found, ServingPlan) else 7
    for each in takewhile(lambda each: each.layout.chips < cards, layouts(base)):
        for fewer in range(each.layout.chips, cards, each.layout.chips):
            assert not isinstance(evaluate(each, fewer, None, load, targets), ServingPlan)
    if cards < 7:
        assert evaluate(found.deployment, cards, None, load, targets).latency == found.latency
        assert (found.facts["runner_up"] or {"cards": 7})["cards"] >= cards


def test_every_layout_that_may_be_fixed_is_searched():
    sizes = [Layout(tp, pp, ep) for tp in range(1, 9) for pp in range(1, 9) for ep in range(1, 9)]
    searched = [each.layout for each in layouts(deployed(ROUTED))]
    assert sorted(searched) == [each for each in sizes if not each.misfit(ROUTED)]
    assert Layout(1, 3, 3) in searched


def test_a_tighter_target_takes_more_cards_and_is_named_as_the_limit():
    load = Load(3000, 400, 1)
    loose = search(deployed(), load, Targets())
    alone_ms = total_us(loose.prefill) / 1e3
    tight = search(deployed(), load, Targets(ttft_ms=2.1 * alone_ms))
    assert tight.cards > loose.cards
    assert tight.limited_by == "the TTFT target"
    low, high = tight.latencies["low"], tight.latencies["high"]
    assert low.ttft_ms < tight.latency.ttft_ms < high.ttft_ms


@pytest.mark.parametrize("pp", [1, 2])
def test_the_kv_cache_at_its_peak_stays_within_hbm(pp):
    # The long requests come together, and would need far more than the mean.
    requests = [Request(n, 16, 2000) for n in range(12)]
    requests += [Request(1e5 * n, 16, 2) for n in range(1, 100)]
    plan = evaluate(deployed(hbm="40 MiB", pp=pp), pp, None, Load.of(requests), Targets())
    assert plan.facts["preemptions_per_request"] > 0
    assert 0 <= plan.memory.free_bytes < plan.deployment.sequence_kv_bytes(2016)


def test_a_model_too_large_for_a_chip_is_split():
    base, load = deployed(hbm="16 MiB"), Load(1, 16, 2)
    plan = search(base, load, Targets())
    assert plan.cards == 2
    assert plan.memory.free_bytes >= 0
    shortfall = search(base, load, Targets(), most_cards=1)
    assert (shortfall.limit, shortfall.allowed) == ("memory", 16 << 20)
    assert shortfall.nearest.chips == 2


def test_too_few_cards_for_the_rate_is_a_shortfall():
    shortfall = search(deployed(), Load(1e6, 16, 2), Targets(tpot_ms=1), most_cards=1)
    assert shortfall.limit == "cards"
    assert shortfall.needed > shortfall.allowed == 1


@pytest.mark.parametrize("tokens", [16, 512])
def test_the_busiest_chip_is_that_of_random_routing(tokens):
    random, block = np.random.default_rng(0), experts(64, 4, 8)
    popularity = random.gamma(1 / 0.3**2, size=(400, 64))
    rows = [random.multinomial(4 * tokens, each / each.sum()) for each in popularity]
    expected = np.reshape(rows, (-1, 8, 8)).sum(2).max(1).mean()
    assert busiest_chip(block, 8, tokens, 0.3)[1] == pytest.approx(expected, rel=0.06)
    assert busiest_chip(block, 8, tokens, 0)[1] == tokens * 4 // 8


def test_a_step_in_eager_mode_waits_for_its_calls():
    def host_us(mode):
        own = replace(deployed(), serving=Serving(host=mode))
        return total_us(Steps(own, Layers.of(own)).decode(1, 128))

    host = deployed().product.host
    assert host_us("graph") == pytest.approx(host_us("none") + host.step_us)
    # A layer has two norms, four matmuls, the rotation, the cache's write, attention and SwiGLU.
    # The ends have the embedding, a norm, the head and three calls of the sampler.
    assert host_us("eager") == pytest.approx((4 * 10 + 6) * host.serving_call_us + host.step_us)
