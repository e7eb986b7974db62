"""One layout under a load: what its replicas can take, and whether so many meet the targets."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from npusim.base.tensor import ceil_div, round_up
from npusim.planning.serving.batching import PAGE_TOKENS, Served, Server, serve
from npusim.planning.serving.costs import NOTHING, total_us
from npusim.planning.serving.load import Latency, Load, Targets
from npusim.planning.serving.parallelism import Deployment, Memory
from npusim.planning.serving.plans import Point, ServingPlan, plan_spread
from npusim.planning.serving.step_times import Layers, Prefills, Steps

_MOST_LANE_BATCH = 512
# Near saturation a queue settles too slowly for any finite simulation to show it.
MOST_UTILISATION = 0.95
_ABOVE_THE_MEAN = 90
# The steps in which the bound on the replicas is raised, and their number.
_RATIO, _POWERS = 1.03, 256
_LEAST_REQUESTS, _MOST_REQUESTS, _MOST_PREFILL_STEPS = 2000, 50_000, 100_000


class Trial(NamedTuple):
    replicas: int
    batch: int
    served: Served

    def at(self, percentile: float) -> Latency:
        both = self.served.ttft_us, self.served.tpot_us or [0.0]
        return Latency(*(float(np.percentile(times_us, percentile)) / 1e3 for times_us in both))

    @property
    def mean(self) -> Latency:
        return Latency(fmean(self.served.ttft_us) / 1e3, fmean(self.served.tpot_us or [0.0]) / 1e3)


class Candidate:
    """A search and a fixed layout both judge by `trial`, so they cannot disagree.

    Batches are those of one replica. With `is_roomy`, memory is taken to have no end.
    """

    def __init__(
        self,
        deployment: Deployment,
        layers: Layers,
        load: Load,
        targets: Targets,
        is_roomy: bool = False,
    ) -> None:
        self.deployment, self.load, self.targets = deployment, load, targets
        self._layout, self._is_roomy = deployment.layout, is_roomy
        self.steps = Steps(deployment, layers, is_online=True)
        self._context = load.prompt + ceil_div(load.output, 2)
        self._decode_steps = (load.mean_output - 1) / deployment.serving.tokens_per_step
        # Decoding leaves at least half of a step's tokens to the prompts.
        decoded = deployment.serving.chunk // 2 // (1 + deployment.serving.draft_tokens)
        self._roomy_batch = self._layout.lanes * max(1, min(_MOST_LANE_BATCH, decoded))
        self._prefill_us = cache(self._time_prefill)
        self._sequence_bytes = cache(deployment.sequence_kv_bytes)

    def _time_prefill(self, sequences: int, prompt: int) -> float:
        is_done = self.deployment.phases == "decode"
        return 0.0 if is_done else total_us(self.steps.prefill(sequences, prompt))

    def _decode_us(self, batch: int) -> float:
        return self.steps.step_us(batch, self._context, Prefills()) if self._decode_steps else 0.0

    def _delay_us(self, prompt: int) -> float:
        deployment = self.deployment
        if deployment.phases == "decode":
            return 0.0
        host_us = deployment.product.host.request_us * (deployment.serving.host != "none")
        return host_us + (self.steps.transfer_us(prompt) if deployment.phases == "prefill" else 0.0)

    @cached_property
    def alone(self) -> Latency:
        """Of a single request on an idle replica."""
        prompt = self.load.prompt_at(self.targets.percentile)
        context = min(self._context, prompt) if self.load.requests else self._context
        step_us = self.steps.step_us(1, context, Prefills()) if self._decode_steps else 0.0
        ttft_us = self._prefill_us(1, prompt) + self._delay_us(prompt)
        return Latency(ttft_us / 1e3, step_us / self.deployment.serving.tokens_per_step / 1e3)

    def _memory(self, batch: int, context: int) -> Memory:
        sequences = ceil_div(batch, self._layout.ranks)
        return self.deployment.memory(
            self.load.longest[0], round_up(context, PAGE_TOKENS), sequences
        )

    def _fitting(self, context: int) -> int:
        """The largest batch at this context, beside which the longest request still fits."""
        ranks = self._layout.ranks
        most = self._roomy_batch // ranks
        longest_bytes = self._sequence_bytes(round_up(self.load.longest[1], PAGE_TOKENS))

        def overflows(own: int) -> bool:
            memory = self._memory(own * ranks, context)
            return memory.free_bytes < max(0, longest_bytes - memory.kv_bytes)

        if self._is_roomy:
            return most * ranks
        return max(1, bisect_left(range(1, most + 1), True, key=overflows)) * ranks

    @cached_property
    def most_batch(self) -> int:
        """Running sequences are on average halfway through their output."""
        return self._fitting(self._context)

    @property
    def is_short_of_memory(self) -> bool:
        return self.most_batch < self._roomy_batch

    def _cycle_us(self, batch: int) -> float:
        """For a full batch to be served from start to end."""
        time_us = self._prefill_us(batch, self.load.prompt)
        return max(1.0, time_us + self._decode_steps * self._decode_us(batch))

    def capacity_per_s(self, batch: int) -> float:
        """The requests a second that one replica completes, with its batch always full."""
        batch = min(batch, self.most_batch)
        return batch / self._cycle_us(batch) * 1e6

    def _largest(self, time_us: Callable[[int], float], most: int) -> int:
        """The largest batch whose time for each token meets the target."""
        ranks, target_us = self._layout.ranks, self.targets.tpot_ms * 1e3
        if target_us == math.inf or time_us(most) <= target_us:
            return most
        sizes = range(ranks, most + 1, ranks)
        return ranks * max(1, bisect_left(sizes, True, key=lambda n: time_us(n) > target_us))

    @cached_property
    def batches(self) -> list[int]:
        """The limits to try: one that keeps a full batch within the TPOT target and the cache, and
        then the largest. Users are never kept waiting to make those that run faster."""
        safe = self._fitting(self.load.prompt + self.load.output)
        if not self.load.users:
            safe = self._largest(lambda batch: self._cycle_us(batch) / self.load.output, safe)
        return list(dict.fromkeys((safe, self.most_batch)))

    def prefill_share(self, rate_per_s: float) -> float:
        """Of the time, at least: even if any number of prompts could share the steps of one."""
        return -math.expm1(-rate_per_s * self._prefill_us(1, self.load.prompt) / 1e6)

    def _is_too_slow(self, rate_per_s: float) -> bool:
        """Whether the mean TPOT of a replica is above the target, at this Poisson rate.

        By Little's law, meeting the target keeps so many sequences running. They get a token in
        each decode step, but during a prefill only one for each of its chunks.
        """
        serving, prompt = self.deployment.serving, self.load.prompt
        target_us = self.targets.tpot_ms * 1e3 * serving.tokens_per_step
        running = min(self.most_batch, rate_per_s * self._decode_steps * target_us / 1e6)
        decode_us, share = self._decode_us(max(1, int(running))), self.prefill_share(rate_per_s)
        chunks = ceil_div(prompt - serving.cached(prompt), serving.chunk)
        mixed_us = max(decode_us, self._prefill_us(1, prompt) / chunks)
        return target_us * ((1 - share) / decode_us + share / mixed_us) < 1

    @cached_property
    def demand(self) -> float:
        """A lower bound on the replicas, in fractions of one."""
        load, most, targets = self.load, self.most_batch, self.targets
        # A trace may be too short to reach the steady state, and a low percentile lies below it.
        is_bounded = not load.requests and targets.percentile >= _ABOVE_THE_MEAN
        is_bounded &= self._decode_steps > 0 and targets.tpot_ms < math.inf
        if load.users and targets.ttft_ms == math.inf:
            # Nothing else would keep the users from waiting for room without end.
            return load.users / most
        if load.users:
            # A user is either decoding, or within the TTFT target of being so.
            gain = self.deployment.serving.tokens_per_step
            quick = self._largest(lambda n: self._decode_us(n) / gain, most) if is_bounded else most
            request_us = max(1.0, self._decode_steps * self._decode_us(quick) / quick)
            waiting = targets.ttft_ms * 1e3 / request_us
            return load.users / (quick + waiting) if is_bounded else 0.0
        least = load.rate_per_s / MOST_UTILISATION / self.capacity_per_s(most)
        if not is_bounded:
            return least

        def is_enough(power: int) -> bool:
            return not self._is_too_slow(load.rate_per_s / least / _RATIO**power)

        power = 0 if is_enough(0) else bisect_left(range(_POWERS), True, 1, key=is_enough) - 1
        return float(least * _RATIO**power)

    def saturates(self, replicas: int, batch: int) -> bool:
        capacity_per_s = min(map(self.capacity_per_s, (batch, self.most_batch)))
        return self.load.rate_per_s > MOST_UTILISATION * replicas * capacity_per_s

    def simulate(
        self,
        replicas: int,
        batch: int,
        load: Load | None = None,
        slowness: float = 1.0,
        gives_up: bool = False,
    ) -> Trial:
        """With `gives_up`, it stops as soon as the targets' percentile cannot be met."""
        load, deployment, step_us = load or self.load, self.deployment, self.steps.step_us
        held = min(batch, self.most_batch)
        empty = self._memory(held, 0)
        server = Server(
            step_us if slowness == 1 else lambda *sizes: slowness * step_us(*sizes),
            batch,
            (empty.kv_bytes + empty.free_bytes) * self._layout.ranks,
            self._sequence_bytes,
            deployment.serving,
            self._layout.lanes,
            cache(lambda prompt: slowness * self._delay_us(prompt)),
            deployment.product.host.lag_steps * (deployment.serving.host != "none"),
            deployment.phases == "decode",
        )
        present = min(held, load.rate_per_s / replicas * self._cycle_us(held) / 1e6)
        count = min(max(_LEAST_REQUESTS, round(10 * present)), _MOST_REQUESTS)
        chunks = ceil_div(load.prompt, deployment.serving.chunk)
        shares = load.shares(replicas, min(count, max(50, _MOST_PREFILL_STEPS // chunks)))
        served = Served((self.targets.ttft_ms * 1e3, self.targets.tpot_ms * 1e3))
        if gives_up:
            measured = sum(len(share.measured) for share in shares)
            served.allowed_late = measured * (1 - self.targets.percentile / 100) + 1
        for share in shares:
            serve(share, server, served)
        return Trial(replicas, batch, served)

    def missed(self, trial: Trial) -> dict[str, tuple[float, float]]:
        return self.targets.missed(trial.at(self.targets.percentile))

    def trial(self, replicas: int) -> Trial | None:
        """With the first limit of the batch that meets the targets, if any does."""
        for batch in self.batches:
            if not self.saturates(replicas, batch):
                trial = self.simulate(replicas, batch, gives_up=True)
                if not trial.served.is_hopeless and not self.missed(trial):
                    return trial
                if trial.served.peak_batch < batch:
                    break
        return None

    def _points(self, trial: Trial) -> list[Point]:
        """From a light load up to saturation."""
        if users := self.load.users:
            most = min(trial.batch * trial.replicas / users, 2.0)
        else:
            capacity_per_s = trial.replicas * self.capacity_per_s(trial.batch)
            most = MOST_UTILISATION * capacity_per_s / self.load.rate_per_s
        points = []
        for factor in sorted({1.0, *(most * eighths / 8 for eighths in range(1, 9))}):
            load = self.load.scaled(factor)
            other = self.simulate(trial.replicas, trial.batch, load)
            points.append(Point(tokens_per_s(load, other.mean), other.at(self.targets.percentile)))
        return points

    def plan(self, trial: Trial, limited_by: str) -> ServingPlan:
        (replicas, batch, served), load, deployment = trial, self.load, self.deployment
        held, percentile = min(batch, self.most_batch), self.targets.percentile
        held = min(held, ceil_div(load.users, replicas) or held)
        full = self._memory(held, load.prompt + load.output)
        kv_bytes = max(full.kv_bytes, round(served.peak_kv_bytes / self._layout.ranks))
        latencies = {"mean": trial.mean, "p50": trial.at(50), "p99": trial.at(99)}
        for word, power in (("low", -1), ("high", 1)):
            slowness = plan_spread(deployment) ** power
            latencies[word] = self.simulate(replicas, batch, slowness=slowness).at(percentile)
        return ServingPlan(
            deployment=deployment,
            cards=deployment.cards(replicas * self._layout.chips),
            replicas=replicas,
            batch=batch,
            latency=trial.at(percentile),
            latencies=latencies,
            tokens_per_s=tokens_per_s(load, trial.mean),
            memory=full._replace(kv_bytes=min(kv_bytes, full.kv_bytes + full.free_bytes)),
            limited_by=limited_by,
            prefill=NOTHING
            if deployment.phases == "decode"
            else self.steps.prefill(1, load.prompt),
            decode=self.steps.decode(held, self._context),
            points=lambda: self._points(trial),
            facts={
                "capacity_per_s": replicas * self.capacity_per_s(batch),
                "preemptions_per_request": served.preemptions / len(served.ttft_us),
            },
        )


def tokens_per_s(load: Load, mean: Latency) -> float:
    """Users send as fast as they are answered, so their rate follows from Little's law."""
    request_ms = mean.ttft_ms + mean.tpot_ms * (load.mean_output - 1)
    return load.mean_output * (load.users / request_ms * 1e3 if load.users else load.rate_per_s)
