"""Continuous batching on one server, as a SimPy simulation.

Waiting requests are admitted as soon as the batch and the KV cache have room for their whole
length, and their prefill runs before the next decode step.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple, Protocol

import numpy as np
import simpy

# A run of decode steps is timed at its mean context length, which holds only for a short run.
_MOST_STEPS_AT_ONCE = 256


class Request(NamedTuple):
    arrival_us: float
    prompt: int
    output: int


class StepTimes(Protocol):
    def prefill_us(self, lengths: Sequence[int]) -> float: ...

    def decode_us(self, sequences: int, context: float) -> float: ...


@dataclass(frozen=True)
class Limits:
    batch: int
    prefill_tokens: int
    kv_bytes: float
    # What a sequence of so many tokens takes of the cache.
    sequence_kv_bytes: Callable[[int], int]


class Served(NamedTuple):
    """TTFT and TPOT of each request. TPOT excludes the first token, and is 0 if that is all."""

    ttft_us: list[float]
    tpot_us: list[float]
    end_us: float
    peak_kv_bytes: int


def poisson_requests(
    count: int, rate_per_s: float, prompt: int, output: int, seed: int
) -> list[Request]:
    gaps_us = np.random.default_rng(seed).exponential(1e6 / rate_per_s, count)
    return [Request(arrival_us, prompt, output) for arrival_us in gaps_us.cumsum().tolist()]


def serve(requests: Sequence[Request], times: StepTimes, limits: Limits) -> Served:
    """`requests` are in order of arrival, and each fits the cache by itself."""
    server = _Server(requests, times, limits)
    server.environment.run(server.environment.process(server.work()))
    return Served(server.ttft_us, server.tpot_us, server.environment.now, server.peak_kv_bytes)


_Process = Generator[simpy.Event, object, None]


class _Server:
    def __init__(self, requests: Sequence[Request], times: StepTimes, limits: Limits) -> None:
        self.environment = simpy.Environment()
        self.ttft_us, self.tpot_us = [0.0] * len(requests), [0.0] * len(requests)
        self.peak_kv_bytes = 0
        self._requests, self._times, self._limits = requests, times, limits
        self._waiting: deque[int] = deque()
        # The decode step on which each running request ends, and its index.
        self._running: list[tuple[int, int]] = []
        self._step = self._context_tokens = self._kv_bytes = self._finished = 0
        self._arrival = self.environment.event()
        self.environment.process(self._arrive())

    def _arrive(self) -> _Process:
        for index, request in enumerate(self._requests):
            # Those that arrive together all wait before the server wakes.
            if not index or request.arrival_us > self._requests[index - 1].arrival_us:
                yield self.environment.timeout(max(0.0, request.arrival_us - self.environment.now))
            self._waiting.append(index)
            self._arrival.succeed()
            self._arrival = self.environment.event()

    def work(self) -> _Process:
        while self._finished < len(self._requests):
            if admitted := self._admit():
                yield from self._prefill(admitted)
            elif self._running:
                yield from self._decode()
            else:
                yield self._arrival
            self._retire()

    def _held_bytes(self, index: int) -> int:
        request = self._requests[index]
        return self._limits.sequence_kv_bytes(request.prompt + request.output)

    def _admit(self) -> list[int]:
        admitted: list[int] = []
        tokens, limits = 0, self._limits
        while self._waiting and len(self._running) + len(admitted) < limits.batch:
            tokens += self._requests[self._waiting[0]].prompt
            kv_bytes = self._kv_bytes + self._held_bytes(self._waiting[0])
            if kv_bytes > limits.kv_bytes or (admitted and tokens > limits.prefill_tokens):
                break
            self._kv_bytes, self.peak_kv_bytes = kv_bytes, max(kv_bytes, self.peak_kv_bytes)
            admitted.append(self._waiting.popleft())
        return admitted

    def _prefill(self, admitted: list[int]) -> _Process:
        prompts = [self._requests[index].prompt for index in admitted]
        yield self.environment.timeout(self._times.prefill_us(prompts))
        for index in admitted:
            request = self._requests[index]
            self.ttft_us[index] = self.environment.now - request.arrival_us
            self._context_tokens += request.prompt + 1
            heappush(self._running, (self._step + request.output - 1, index))

    def _decode(self) -> _Process:
        """Steps up to the next finish, or to the end of the step in which a request arrives."""
        sequences, environment = len(self._running), self.environment
        steps = min(self._running[0][0] - self._step, _MOST_STEPS_AT_ONCE)
        mean_context = self._context_tokens / sequences + (steps - 1) / 2
        step_us = self._times.decode_us(sequences, mean_context)
        start_us, done = environment.now, environment.timeout(steps * step_us)
        yield done if self._waiting else done | self._arrival
        if not done.processed:
            steps = min(steps, max(1, math.ceil((environment.now - start_us) / step_us)))
            yield environment.timeout(max(0.0, start_us + steps * step_us - environment.now))
        self._step += steps
        self._context_tokens += steps * sequences

    def _retire(self) -> None:
        while self._running and self._running[0][0] <= self._step:
            _, index = heappop(self._running)
            request = self._requests[index]
            decoding_us = self.environment.now - request.arrival_us - self.ttft_us[index]
            self.tpot_us[index] = decoding_us / (request.output - 1) if request.output > 1 else 0.0
            self._context_tokens -= request.prompt + request.output
            self._kv_bytes -= self._held_bytes(index)
            self._finished += 1
