"""The requests to be served, and the latencies that they must meet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from npusim.base.tensor import ceil_div
from npusim.planning.serving.batching import Request, Traffic

# At this rate requests never overlap, and at a lower one the clock would lose precision.
_LEAST_RATE_PER_S = 1e-5
# Of a longer trace, only the share of some of the replicas is simulated.
_ENOUGH_REQUESTS = 20_000


class Latency(NamedTuple):
    ttft_ms: float
    tpot_ms: float


@dataclass(frozen=True)
class Load:
    """Poisson arrivals of one size; or `users` who each send a request when their last has ended;
    or else `requests`, whose mean rate and sizes these are."""

    rate_per_s: float
    prompt: int
    output: int
    requests: Sequence[Request] = ()
    seed: int = 0
    users: int = 0

    @classmethod
    def of(
        cls, requests: Sequence[Request], rate_per_s: float | None = None, users: int = 0
    ) -> "Load":
        """`requests` are in order and span some time. A rate plays them faster or slower."""
        span_us = requests[-1].arrival_us - requests[0].arrival_us
        own_per_s = (len(requests) - 1) * 1e6 / span_us
        return cls(
            0.0 if users else rate_per_s or own_per_s,
            round(fmean(request.prompt for request in requests)),
            round(fmean(request.output for request in requests)),
            _paced(requests, rate_per_s / own_per_s) if rate_per_s else requests,
            users=users,
        )

    @cached_property
    def longest(self) -> tuple[int, int]:
        """The longest prompt, and the longest context."""
        requests = self.requests or [Request(0, self.prompt, self.output)]
        return max(r.prompt for r in requests), max(r.prompt + r.output for r in requests)

    @cached_property
    def mean_output(self) -> float:
        return fmean([r.output for r in self.requests] or [self.output])

    @cached_property
    def _prompts(self) -> list[int]:
        return sorted(request.prompt for request in self.requests) or [self.prompt]

    def prompt_at(self, percentile: float) -> int:
        return self._prompts[int((len(self._prompts) - 1) * percentile / 100)]

    def prompts_only(self) -> "Load":
        return replace(self, output=1, requests=[r._replace(output=1) for r in self.requests])

    def scaled(self, factor: float) -> "Load":
        users = math.ceil(self.users * factor)
        requests = _paced(self.requests, factor)
        return replace(self, rate_per_s=self.rate_per_s * factor, requests=requests, users=users)

    def shares(self, servers: int, count: int) -> list[Traffic]:
        """What `servers` servers are sent. Where they are alike, `count` requests to one stand
        for all: Poisson arrivals that are split at random are Poisson again."""
        if self.users:
            return [self._closed(ceil_div(self.users, servers), count)]
        if self.requests:
            sampled = ceil_div(servers * _ENOUGH_REQUESTS, len(self.requests))
            turns = range(min(servers, len(self.requests), sampled))
            shares = (self.requests[server::servers] for server in turns)
            return [Traffic(share, range(len(share))) for share in shares]
        gap_us = 1e6 / max(_LEAST_RATE_PER_S, self.rate_per_s / servers)
        arrivals_us = np.random.default_rng(self.seed).exponential(gap_us, count).cumsum().tolist()
        requests = [Request(arrival_us, self.prompt, self.output) for arrival_us in arrivals_us]
        return [Traffic(requests, range(count // 10, count - count // 10))]

    def _closed(self, users: int, count: int) -> Traffic:
        """The first requests are cut to all lengths, so that the users do not move in step."""
        sizes = self.requests or [Request(0, self.prompt, self.output)]
        measured = max(2 * users, min(len(sizes), _ENOUGH_REQUESTS), count // 10)
        requests = [Request(0, *sizes[n % len(sizes)][1:]) for n in range(3 * users + measured)]
        for n, request in enumerate(requests[:users]):
            requests[n] = request._replace(output=ceil_div(request.output * (n + 1), users))
        return Traffic(requests, range(2 * users, 2 * users + measured), users)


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
