"""Continuous batching on one replica, step by step, after the scheduler of vLLM.

Each step gives every running sequence its next tokens, and fills the rest of its budget with chunks
of prompts. A request is admitted when the cache has pages for its prompt. When the cache runs out,
the newest sequence loses its pages, and is later computed again.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush, heapreplace
from typing import NamedTuple

from npusim.base.tensor import ceil_div, round_up
from npusim.planning.serving.parallelism import Serving
from npusim.planning.serving.step_times import Piece, Prefills

PAGE_TOKENS = 128
# A run of decode steps is timed at its mean context, so it adds at most this share to that.
_MOST_RUN_SHARE, _LEAST_RUN_STEPS = 0.25, 64
_NO_PREFILLS = Prefills()


class Request(NamedTuple):
    arrival_us: float
    prompt: int
    output: int


class Traffic(NamedTuple):
    """With `users`, that many requests come at once, and each later one when another ends."""

    requests: Sequence[Request]
    # The others only bring the server to its steady state, and keep it there.
    measured: range
    users: int = 0


@dataclass(frozen=True)
class Server:
    step_us: Callable[[int, float, Prefills], float]
    batch: int
    kv_bytes: float
    # What a sequence of so many tokens takes of the cache.
    sequence_kv_bytes: Callable[[int], int]
    serving: Serving = field(default_factory=Serving)
    lanes: int = 1
    # What a request with so long a prompt spends outside the steps, before its first token.
    delay_us: Callable[[int], float] = lambda prompt: 0.0
    # The steps of other requests that are queued ahead of it, or hold up its first token.
    lag_steps: float = 0
    # Whether requests come with their cache and their first token.
    is_prefilled: bool = False


@dataclass
class Served:
    """TTFT and TPOT of each measured request. One with a single token has no TPOT.

    Serving stops early once more requests are over a target than `allowed_late`.
    """

    targets_us: tuple[float, float] = (math.inf, math.inf)
    allowed_late: float = math.inf
    ttft_us: list[float] = field(default_factory=list)
    tpot_us: list[float] = field(default_factory=list)
    late: list[int] = field(default_factory=lambda: [0, 0])
    peak_kv_bytes: float = 0.0
    peak_batch: int = 0
    preemptions: int = 0

    @property
    def is_hopeless(self) -> bool:
        return max(self.late) > self.allowed_late


@dataclass(slots=True)
class _Sequence:
    index: int
    request: Request
    # The tokens that are given out, and those that are in the cache.
    generated: float = 0.0
    computed: int = 0
    first_us: float = 0.0
    # Its pages when it began to decode, and what each step adds on average.
    held_bytes: float = 0.0
    growth_bytes: float = 0.0
    start_step: int = 0
    end_step: int = 0

    @property
    def length(self) -> int:
        return self.request.prompt + int(self.generated)


def serve(traffic: Traffic, server: Server, served: Served) -> Served:
    """Adds to `served`. Requests are in order of arrival, and each fits the cache by itself."""
    _Scheduler(traffic, server, served).run()
    return served


class _Scheduler:
    def __init__(self, traffic: Traffic, server: Server, served: Served) -> None:
        self._traffic, self._server, self._served = traffic, server, served
        self._gain = server.serving.tokens_per_step
        self._coming = deque(traffic.requests[: traffic.users or None])
        self._waiting: deque[_Sequence] = deque()
        self._prefilling: list[_Sequence] = []
        # By index, the newest last; and the step on which each ends.
        self._running: dict[int, _Sequence] = {}
        self._ends: list[tuple[int, int]] = []
        self._now_us = self._context = self._kv_bytes = self._growth_bytes = 0.0
        self._step = self._arrived = self._finished = 0
        self._left = len(traffic.measured)

    def run(self) -> None:
        coming, served = self._coming, self._served
        while self._left and not served.is_hopeless:
            while coming and coming[0].arrival_us <= self._now_us:
                self._waiting.append(_Sequence(self._arrived, coming.popleft()))
                self._arrived += 1
            while self._free_bytes() < 0 and len(self._running) > (not self._prefilling):
                self._preempt()
            prefills = self._schedule() if self._waiting or self._prefilling else _NO_PREFILLS
            if prefills.tokens or self._running:
                self._advance(prefills)
            elif coming:
                self._now_us = coming[0].arrival_us

    def _free_bytes(self) -> float:
        """After the next step."""
        return self._server.kv_bytes - self._kv_bytes - self._growth_bytes

    def _pages_bytes(self, tokens: int) -> int:
        return self._server.sequence_kv_bytes(round_up(tokens, PAGE_TOKENS))

    def _admit(self) -> _Sequence | None:
        present = len(self._running) + len(self._prefilling)
        if not self._waiting or present >= self._server.batch:
            return None
        size_bytes = self._pages_bytes(self._waiting[0].length + 1)
        if present and size_bytes > self._free_bytes():
            return None
        sequence = self._waiting.popleft()
        sequence.held_bytes = size_bytes
        sequence.computed = self._server.serving.cached(sequence.request.prompt)
        self._kv_bytes += size_bytes
        self._served.peak_batch = max(self._served.peak_batch, present + 1)
        return sequence

    def _schedule(self) -> Prefills:
        """A prompt that is under way goes first. A new one takes the emptiest lane."""
        server = self._server
        decoded = ceil_div(len(self._running), server.lanes) * (1 + server.serving.draft_tokens)
        budget = max(1, server.serving.chunk - decoded)
        lanes: list[tuple[int, tuple[Piece, ...]]] = []
        position = 0
        while len(lanes) < server.lanes or lanes[0][0] < budget:
            if position == len(self._prefilling):
                if (sequence := self._admit()) is None:
                    break
                if server.is_prefilled and not sequence.generated:
                    self._start(sequence, sequence.request.arrival_us)
                    continue
                self._prefilling.append(sequence)
            sequence, position = self._prefilling[position], position + 1
            is_new = len(lanes) < server.lanes
            used, pieces = (0, ()) if is_new else lanes[0]
            piece = Piece(
                sequence.computed, min(sequence.length - sequence.computed, budget - used)
            )
            sequence.computed += piece.new
            (heappush if is_new else heapreplace)(lanes, (used + piece.new, (*pieces, piece)))
        if not lanes:
            return _NO_PREFILLS
        return Prefills(max(lanes)[1], sum(used for used, _ in lanes), len(lanes))

    def _advance(self, prefills: Prefills) -> None:
        """One step with prefills; or else all the steps until something changes."""
        count, steps = len(self._running), 1
        context = self._context / (count or 1)
        if not prefills.tokens:
            steps = max(_LEAST_RUN_STEPS, int(context * _MOST_RUN_SHARE))
            steps = min(steps, self._ends[0][0] - self._step)
            if self._growth_bytes > 1:
                steps = max(1, min(steps, 1 + int(self._free_bytes() / self._growth_bytes)))
            context += (steps - 1) * self._gain / 2
        step_us = self._server.step_us(count, context, prefills)
        if steps > 1 and self._coming and not self._waiting:
            until_us = self._coming[0].arrival_us - self._now_us
            steps = max(1, min(steps, math.ceil(until_us / step_us)))
        self._now_us += steps * step_us
        self._step += steps
        self._context += steps * count * self._gain
        self._kv_bytes += steps * self._growth_bytes
        self._served.peak_kv_bytes = max(self._served.peak_kv_bytes, self._kv_bytes)
        while self._ends and self._ends[0][0] <= self._step:
            step, index = heappop(self._ends)
            if (sequence := self._running.get(index)) and sequence.end_step == step:
                self._stop(sequence)
                self._finish(sequence)
        if prefills.tokens:
            done = [each for each in self._prefilling if each.computed == each.length]
            self._prefilling = [each for each in self._prefilling if each.computed < each.length]
            for sequence in done:
                self._start(sequence, self._now_us)

    def _start(self, sequence: _Sequence, time_us: float) -> None:
        """Its prefill has given a token."""
        request = sequence.request
        if not sequence.generated:
            sequence.first_us = time_us
            waited_us = time_us - request.arrival_us + self._server.delay_us(request.prompt)
            if (count := len(self._running)) and (lag := self._server.lag_steps):
                waited_us += lag * self._server.step_us(count, self._context / count, _NO_PREFILLS)
            self._record(sequence, 0, waited_us)
        sequence.generated += 1
        steps = math.ceil((request.output - sequence.generated) / self._gain)
        if steps <= 0:
            self._kv_bytes -= sequence.held_bytes
            self._finish(sequence)
            return
        final_bytes = self._pages_bytes(request.prompt + request.output)
        sequence.growth_bytes = (final_bytes - sequence.held_bytes) / steps
        sequence.start_step, sequence.end_step = self._step, self._step + steps
        self._running[sequence.index] = sequence
        heappush(self._ends, (sequence.end_step, sequence.index))
        self._context += request.prompt + sequence.generated
        self._growth_bytes += sequence.growth_bytes

    def _stop(self, sequence: _Sequence) -> None:
        steps = self._step - sequence.start_step
        del self._running[sequence.index]
        sequence.generated += steps * self._gain
        self._context -= sequence.request.prompt + sequence.generated
        self._kv_bytes -= sequence.held_bytes + steps * sequence.growth_bytes
        self._growth_bytes -= sequence.growth_bytes

    def _preempt(self) -> None:
        sequence = self._running[next(reversed(self._running))]
        self._stop(sequence)
        self._waiting.appendleft(sequence)
        self._served.preemptions += sequence.index in self._traffic.measured

    def _finish(self, sequence: _Sequence) -> None:
        if (output := sequence.request.output) > 1:
            self._record(sequence, 1, (self._now_us - sequence.first_us) / (output - 1))
        self._left -= sequence.index in self._traffic.measured
        requests, _, users = self._traffic
        if users and (index := users + self._finished) < len(requests):
            arrival_us = self._now_us + self._server.delay_us(requests[index].prompt)
            self._coming.append(requests[index]._replace(arrival_us=arrival_us))
        self._finished += 1

    def _record(self, sequence: _Sequence, which: int, time_us: float) -> None:
        if sequence.index in self._traffic.measured:
            served = self._served
            (served.tpot_us if which else served.ttft_us).append(time_us)
            served.late[which] += time_us > served.targets_us[which]
