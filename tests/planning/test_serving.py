from statistics import fmean

import pytest

from npusim.planning.serving.batching import Limits, Request, poisson_requests, serve


class Constant:
    def prefill_us(self, lengths):
        return 400.0 * len(lengths)

    def decode_us(self, sequences, context):
        return 100.0


def limits(batch=8, kv_bytes=1e9):
    return Limits(batch, 8192, kv_bytes, lambda tokens: tokens)


@pytest.mark.parametrize("utilisation", [0.3, 0.7])
def test_one_request_at_a_time_waits_as_in_an_md1_queue(utilisation):
    service_us = 400 + 6 * 100
    requests = poisson_requests(20_000, utilisation / service_us * 1e6, 10, 7, seed=1)
    served = serve(requests, Constant(), limits(batch=1))
    waits_us = [ttft_us - 400 for ttft_us in served.ttft_us]
    # Pollaczek and Khinchine's mean, and the chance of finding the server idle.
    expected_us = utilisation * service_us / (2 * (1 - utilisation))
    assert fmean(waits_us) == pytest.approx(expected_us, rel=0.06)
    assert fmean(wait < 1e-3 for wait in waits_us) == pytest.approx(1 - utilisation, abs=0.02)
    assert served.tpot_us == pytest.approx([100] * len(requests))


def test_a_prefill_waits_for_the_step_and_then_stalls_the_batch():
    served = serve([Request(0, 10, 5), Request(550, 10, 2)], Constant(), limits())
    # The second is prefilled from 600 to 1000; the first has two of its four steps left then.
    assert served.ttft_us == [400, 450]
    assert served.tpot_us == [200, 100]
    assert served.end_us == 1200


def test_a_request_waits_until_the_kv_cache_has_room():
    served = serve([Request(0, 10, 2)] * 3, Constant(), limits(kv_bytes=30))
    assert served.peak_kv_bytes == 24
    assert served.ttft_us == [800, 800, 1300]
