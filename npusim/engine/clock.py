"""Simulated time, and bandwidth that is shared in it."""

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from math import inf

import simpy

Action = Callable[[], None]
_EPSILON_US = 1e-9


class Clock:
    """A SimPy environment that runs plain callbacks.

    Speed trick: cores run in step, so all actions due at one time share a single SimPy event.
    """

    def __init__(self) -> None:
        self.now_us = 0.0
        # Actions due at this instant.
        self.ready: deque[Action] = deque()
        self._environment = simpy.Environment()
        self._due: dict[float, list[Action]] = {}

    def at(self, time_us: float, action: Action) -> None:
        if time_us <= self.now_us:
            self.ready.append(action)
        elif (actions := self._due.get(time_us)) is not None:
            actions.append(action)
        else:
            self._due[time_us] = [action]
            delay_us = max(0.0, time_us - self._environment.now)
            self._environment.timeout(delay_us, time_us).callbacks.append(self._fire)

    def run(self) -> None:
        """Go on until nothing is due. Whatever still waits then will wait for ever."""
        self._drain()
        self._environment.run()

    def _fire(self, event: simpy.Event) -> None:
        time_us: float = event.value  # type: ignore[assignment]
        self.now_us = max(self.now_us, time_us)
        self.ready.extend(self._due.pop(time_us))
        self._drain()

    def _drain(self) -> None:
        ready = self.ready
        while ready:
            ready.popleft()()


class SharedLink:
    """Bandwidth split equally among the transfers under way (processor sharing).

    `_served_us` is the service that any one transfer has had since time zero, so the order in
    which transfers end is fixed when they start.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._transfers: list[tuple[float, int, int, Action]] = []
        self._count = 0
        self._cores = 0
        self._served_us = 0.0
        self._updated_us = 0.0
        self._alarm_us = inf

    def start(self, alone_us: float, cores: int, done: Action) -> None:
        """Begin a transfer that would take `alone_us` on an idle link, on each of `cores`."""
        self._catch_up()
        self._count += 1
        self._cores += cores
        heappush(self._transfers, (self._served_us + alone_us, self._count, cores, done))
        self._set_alarm()

    def _catch_up(self) -> None:
        now_us = self._clock.now_us
        if self._cores:
            self._served_us += (now_us - self._updated_us) / self._cores
        self._updated_us = now_us

    def _set_alarm(self) -> None:
        due_us = self._updated_us + (self._transfers[0][0] - self._served_us) * self._cores
        if due_us < self._alarm_us:
            self._alarm_us = due_us
            self._clock.at(due_us, self._ring)

    def _ring(self) -> None:
        if self._clock.now_us < self._alarm_us:
            return
        self._alarm_us = inf
        self._catch_up()
        # The slack grows with the clock, or rounding could leave a transfer for ever just short.
        served_us = self._served_us + _EPSILON_US + self._updated_us * 1e-14
        while self._transfers and self._transfers[0][0] <= served_us:
            _, _, cores, done = heappop(self._transfers)
            self._cores -= cores
            self._clock.ready.append(done)
        if self._transfers:
            self._set_alarm()
