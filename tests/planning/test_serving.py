from statistics import fmean

import pytest

from npusim.planning.serving.batching import Request, Served, Server, Traffic, serve
from npusim.planning.serving.load import Load
from npusim.planning.serving.parallelism import Serving


def step_us(decoding, context, prefills):
    """100 us, and 30 us for each prompt token of the busiest lane."""
    return 100.0 + 30 * sum(piece.new for piece in prefills.pieces)


def served(requests, batch=8, kv_bytes=1e9, lanes=1, lag_steps=0, **serving):
    if not isinstance(requests, Traffic):
        requests = Traffic([Request(*each) for each in requests], range(len(requests)))
    server = Server(step_us, batch, kv_bytes, int, Serving(**serving), lanes, lag_steps=lag_steps)
    return serve(requests, server, Served())


@pytest.mark.parametrize("utilisation", [0.3, 0.7])
def test_one_request_at_a_time_waits_as_in_an_md1_queue(utilisation):
    service_us = 400 + 6 * 100
    (traffic,) = Load(utilisation / service_us * 1e6, 10, 7, seed=1).shares(1, 25_000)
    found = served(traffic, batch=1)
    waits_us = [ttft_us - 400 for ttft_us in found.ttft_us]
    # Pollaczek and Khinchine's mean, and the chance of finding the server idle.
    expected_us = utilisation * service_us / (2 * (1 - utilisation))
    assert fmean(waits_us) == pytest.approx(expected_us, rel=0.06)
    assert fmean(wait < 1e-3 for wait in waits_us) == pytest.approx(1 - utilisation, abs=0.02)
    assert found.tpot_us == pytest.approx([100] * 20_000)


def test_a_prefill_waits_for_the_step_and_then_shares_one_with_the_batch():
    requests = [(0, 10, 5), (550, 10, 2)]
    found = served(requests)
    # The step from 600 to 1000 prefills the second, and gives the first its fourth token.
    assert found.ttft_us == [400, 450]
    assert found.tpot_us == [700 / 4, 100]
    assert served(requests, lag_steps=2).ttft_us == [400, 650]


def test_a_long_prompt_is_cut_into_chunks_between_which_others_decode():
    found = served([(0, 1, 4), (130, 30, 1)], chunk=16)
    # Beside one decoding sequence, a step has room for 15 tokens.
    assert found.ttft_us == [130, 2 * 550]
    assert found.tpot_us == [(2 * 550 + 100) / 3]


def test_lanes_prefill_side_by_side():
    assert served([(0, 10, 1)] * 3, lanes=2).ttft_us == [700] * 3
    assert served([(0, 10, 1)] * 3, lanes=3).ttft_us == [400] * 3


def test_a_cached_prefix_is_not_computed_but_the_last_token_is():
    assert served([(0, 100, 1)], prefix_hit=0.9).ttft_us == [400]
    assert served([(0, 100, 1)], prefix_hit=1).ttft_us == [130]


def test_accepted_drafts_shorten_decoding():
    assert served([(0, 1, 11)], draft_tokens=3, acceptance=0.5).tpot_us == [4 * 100 / 10]


def test_a_request_waits_until_the_cache_has_a_page():
    found = served([(0, 10, 2)] * 3, kv_bytes=2 * 128)
    assert found.peak_kv_bytes == 256
    assert found.ttft_us == [700, 700, 1200]


def test_the_newest_sequence_is_preempted_and_computed_again():
    # Each grows from one page to two over 128 steps, so three pages last for 64 of them.
    found = served([(0, 127, 129)] * 2, kv_bytes=3 * 128)
    assert (found.preemptions, found.peak_kv_bytes) == (1, 384)
    again_us = 100 + 30 * (127 + 65)
    assert found.tpot_us == [100, (128 * 100 + again_us + 63 * 100) / 128]


def test_users_keep_a_fixed_number_of_requests_in_the_server():
    (traffic,) = Load(0, 10, 21, users=8).shares(2, 500)
    found = served(traffic)
    assert found.peak_batch == 4
    # While a request takes its 21 steps, each of the four users has one prompt prefilled.
    assert fmean(found.ttft_us) + 20 * fmean(found.tpot_us) == pytest.approx(21 * 100 + 4 * 300)


def test_serving_stops_once_too_many_are_late():
    traffic = Traffic([Request(0, 10, 1)] * 100, range(100))
    found = serve(traffic, Server(step_us, 1, 1e9, int), Served((1000, 1000), allowed_late=2))
    assert found.is_hopeless
    assert found.ttft_us == [400, 800, 1200, 1600, 2000]
