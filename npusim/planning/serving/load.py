"""The requests to be served, and the latencies that they must meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from npusim.planning.serving.batching import Request, poisson_requests
from npusim.planning.serving.plans import Latency

# At this rate requests never overlap, and at a lower one the clock would lose precision.
_LEAST_RATE_PER_S = 1e-5


@dataclass(frozen=True)
class Load:
    """Poisson arrivals of one size, or else `requests`, whose mean rate and sizes these are."""

    rate_per_s: float
    prompt: int
    output: int
    requests: Sequence[Request] = ()
    seed: int = 0

    @classmethod
    def of(cls, requests: Sequence[Request], rate_per_s: float | None = None) -> "Load":
        """`requests` are in order and span some time. A rate plays them faster or slower."""
        span_us = requests[-1].arrival_us - requests[0].arrival_us
        own_per_s = (len(requests) - 1) * 1e6 / span_us
        return cls(
            rate_per_s or own_per_s,
            round(fmean(request.prompt for request in requests)),
            round(fmean(request.output for request in requests)),
            _paced(requests, rate_per_s / own_per_s) if rate_per_s else requests,
        )

    @cached_property
    def longest(self) -> tuple[int, int]:
        """The longest prompt, and the longest context."""
        requests = self.requests or [Request(0, self.prompt, self.output)]
        return max(r.prompt for r in requests), max(r.prompt + r.output for r in requests)

    @property
    def tokens_per_s(self) -> float:
        return self.rate_per_s * fmean([r.output for r in self.requests] or [self.output])

    def shares(self, servers: int, count: int, pace: float) -> list[Sequence[Request]]:
        """What each of `servers` servers is sent, at `pace` times the rate.

        Real requests go round-robin. Poisson arrivals split at random are Poisson again, so
        `count` requests to one server stand for all.
        """
        if self.requests:
            paced = _paced(self.requests, pace)
            return [paced[server::servers] for server in range(min(servers, len(paced)))]
        rate_per_s = max(_LEAST_RATE_PER_S, self.rate_per_s * pace / servers)
        return [poisson_requests(count, rate_per_s, self.prompt, self.output, self.seed)]


def _paced(requests: Sequence[Request], pace: float) -> list[Request]:
    return [Request(arrival_us / pace, prompt, output) for arrival_us, prompt, output in requests]


class Targets(NamedTuple):
    ttft_ms: float = math.inf
    tpot_ms: float = math.inf
    percentile: float = 99.0

    def missed(self, latency: Latency) -> dict[str, tuple[float, float]]:
        """Of "ttft" and "tpot", those that fail, each with its time and its target."""
        both = {"ttft": (latency.ttft_ms, self.ttft_ms), "tpot": (latency.tpot_ms, self.tpot_ms)}
        return {name: (ms, target) for name, (ms, target) in both.items() if ms > target}

    def excess(self, latency: Latency) -> float:
        return max(latency.ttft_ms / self.ttft_ms, latency.tpot_ms / self.tpot_ms)
