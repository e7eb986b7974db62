"""One layout under a load: its batch limits, and the fewest replicas that meet the targets."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from npusim.base.tensor import ceil_div
from npusim.planning.serving.batching import Limits, serve
from npusim.planning.serving.blocks import Blocks
from npusim.planning.serving.load import Load, Targets
from npusim.planning.serving.parallelism import PREFILL_TOKENS, Deployment, Memory
from npusim.planning.serving.plans import Latency, Point, ServingPlan
from npusim.planning.serving.step_times import StepGrid, Steps

_MOST_BATCH = 512
# Near saturation a queue settles too slowly for any finite simulation to show it.
_MOST_UTILISATION = 0.95
_SIMULATED_REQUESTS = 2000


class Trial(NamedTuple):
    """A simulation's latencies by percentile, and a chip's memory when its KV cache was fullest."""

    latencies: dict[float, Latency]
    peak: Memory


class Candidate:
    """Each pipeline stage keeps a batch in flight, and so counts as a server of size `batch`."""

    def __init__(
        self,
        deployment: Deployment,
        blocks: Blocks,
        load: Load,
        targets: Targets,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.deployment, self._load, self._targets = deployment, load, targets
        self._layout = deployment.layout
        self._steps = Steps(deployment, blocks, tick)
        self._grid = StepGrid(self._steps, None if load.requests else load.prompt)
        self._context = load.prompt + ceil_div(load.output, 2)
        # Replicas come in numbers that fill whole cards.
        self._unit = max(1, deployment.product.interconnect.chips_per_card // self._layout.chips)
        self.simulate = cache(self._simulate)

    def alone(self) -> Latency:
        """The latency of a single request on an idle server."""
        prompts = [request.prompt for request in self._load.requests] or [self._load.prompt]
        prompt = int(np.percentile(prompts, self._targets.percentile, method="lower"))
        tpot_us = self._grid.decode_us(1, self._context) if self._load.output > 1 else 0.0
        return Latency(self._grid.prefill_us([prompt]) / 1e3, tpot_us / 1e3)

    def _memory(self, batch: int, context: int) -> Memory:
        sequences = ceil_div(batch, self._layout.ranks) * self._layout.pp
        return self.deployment.memory(self._load.longest[0], context, sequences)

    @cached_property
    def _most_batch(self) -> int:
        """A full batch of mean requests must fit, and so must the longest in each server."""
        load, ranks = self._load, self._layout.ranks
        longest_bytes = self.deployment.sequence_kv_bytes(load.longest[1]) * self._layout.pp

        def overflows(own: int) -> bool:
            memory = self._memory(own * ranks, load.prompt + load.output)
            return memory.free_bytes < max(0, longest_bytes - memory.kv_bytes)

        return max(1, bisect_left(range(1, _MOST_BATCH + 1), True, key=overflows)) * ranks

    def _server_rate_per_s(self, batch: int) -> float:
        """The requests a second that one server completes, with its batch always full."""
        at_once = min(batch, self._layout.ranks)
        prefill_us = self._grid.prefill_us([self._load.prompt] * at_once) / at_once
        decode_us = (self._load.output - 1) * self._grid.decode_us(batch, self._context) / batch
        return 1e6 / (prefill_us + decode_us)

    @cached_property
    def batches(self) -> list[int]:
        """Batch limits to simulate: the first whose full batch is too slow, and the one before."""
        found = [self._layout.ranks]
        while (batch := found[-1]) < self._most_batch:
            cycle_ms = batch / self._server_rate_per_s(batch) * 1e3
            is_slow = cycle_ms / self._load.output > self._targets.tpot_ms
            # With so much room to spare, a larger limit would never fill, unless in a burst.
            is_ample = batch > 4 and self.capacity_per_s(batch, 1) > 3 * self._load.rate_per_s
            if is_slow or (is_ample and not self._load.requests):
                break
            found.append(min(self._most_batch, 2 * batch))
        return found[::-1][:2]

    def capacity_per_s(self, batch: int, replicas: int) -> float:
        return self._server_rate_per_s(batch) * self._layout.pp * replicas

    def least_replicas(self, batch: int) -> int:
        unit_per_s = _MOST_UTILISATION * self.capacity_per_s(batch, self._unit)
        return math.ceil(self._load.rate_per_s / unit_per_s) * self._unit

    def _simulate(self, batch: int, replicas: int, pace: float = 1.0) -> Trial:
        """At `pace` times the load's rate."""
        ranks, stages = self._layout.ranks, self._layout.pp
        empty = self._memory(batch, 0)
        cache_bytes = empty.free_bytes // stages * ranks
        sequence_bytes = cache(self.deployment.sequence_kv_bytes)
        limits = Limits(batch, PREFILL_TOKENS * ranks, cache_bytes, sequence_bytes)
        shares = self._load.shares(replicas * stages, max(_SIMULATED_REQUESTS, 8 * batch), pace)
        served = [serve(requests, self._grid, limits) for requests in shares]
        ttft_ms = np.concatenate([each.ttft_us for each in served]) / 1e3
        tpot_ms = np.array([us for each in served for us in each.tpot_us if us] or [0.0]) / 1e3
        latencies = {
            p: Latency(float(np.percentile(ttft_ms, p)), float(np.percentile(tpot_ms, p)))
            for p in (50, 99, self._targets.percentile)
        }
        kv_bytes = ceil_div(max(each.peak_kv_bytes for each in served), ranks) * stages
        return Trial(latencies, empty._replace(kv_bytes=kv_bytes))

    def missed(self, batch: int, replicas: int) -> dict[str, tuple[float, float]]:
        latencies = self.simulate(batch, replicas).latencies
        return self._targets.missed(latencies[self._targets.percentile])

    def plan(self, most_replicas: int) -> ServingPlan | None:
        """The fewest replicas, up to `most_replicas`, at which some limit meets the targets."""
        best = None
        for batch in self.batches:
            if replicas := self._fewest_replicas(batch, most_replicas):
                best, most_replicas = (batch, replicas), replicas - 1
        return self._plan(*best) if best else None

    def _fewest_replicas(self, batch: int, most_replicas: int) -> int | None:
        unit, most = self._unit, most_replicas // self._unit
        low = high = self.least_replicas(batch) // unit
        while high <= most and self.missed(batch, high * unit):
            low, high = high + 1, max(high + 1, min(most, 2 * high))
        if high > most:
            return None
        fewest = bisect_left(range(high), True, low, key=lambda n: not self.missed(batch, n * unit))
        return fewest * unit

    def _limited_by(self, batch: int, replicas: int) -> str:
        """Why one replica fewer will not do."""
        if replicas > self.least_replicas(batch):
            return f"the {' and '.join(self.missed(batch, replicas - self._unit)).upper()} target"
        if replicas == self._unit:
            is_one_card = self.deployment.cards(self._layout.chips) == 1
            return "nothing: one card is enough" if is_one_card else "the size of one replica"
        if batch == self._most_batch < _MOST_BATCH * self._layout.ranks:
            return "KV-cache memory"
        return "throughput"

    def _points(self, batch: int, replicas: int) -> list[Point]:
        """From a light load up to saturation."""
        most_pace = _MOST_UTILISATION * self.capacity_per_s(batch, replicas) / self._load.rate_per_s
        paces = sorted({1.0, *(most_pace * tenths / 10 for tenths in range(1, 11))})
        rate, at = self._load.tokens_per_s, self._targets.percentile
        return [Point(rate * p, self.simulate(batch, replicas, p).latencies[at]) for p in paces]

    def _plan(self, batch: int, replicas: int) -> ServingPlan:
        load, (latencies, peak) = self._load, self.simulate(batch, replicas)
        full = self._memory(batch, load.prompt + load.output)
        return ServingPlan(
            deployment=self.deployment,
            cards=self.deployment.cards(replicas * self._layout.chips),
            replicas=replicas,
            batch=batch * self._layout.pp,
            latency=latencies[self._targets.percentile],
            tokens_per_s=load.tokens_per_s,
            memory=max(full, peak, key=lambda memory: memory.kv_bytes),
            limited_by=self._limited_by(batch, replicas),
            prefill=self._steps.prefill(1, load.prompt),
            decode=self._steps.decode(batch, self._context),
            points=lambda: self._points(batch, replicas),
            percentiles={p: latencies[p] for p in (50, 99)},
            capacity_per_s=self.capacity_per_s(batch, replicas),
        )
