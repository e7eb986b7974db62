"""Sets and waits, locks and unlocks, and phases that do not pair up.

A wait with no set is a deadlock, which the engine finds. What is left over here finishes, and
leaves the core in a state that the next kernel does not expect.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from npusim.frontends.pypto_pro.mutexes import MutexUse
from npusim.program import SetFlag, WaitFlag


class Event(str):
    """The name of a flag that the user sets and waits for, within a core."""


class CrossCoreEvent(str):
    """As `Event`, between cores. These count, so one may be set again before it is waited for."""


class Phase(str):
    """The name of the flag that says that an Acc tile is full, or that it is empty."""

    address: int

    @classmethod
    def of(cls, text: str, address: int) -> "Phase":
        phase = cls(f"'{text} L0C {address:#x}'")
        phase.address = address
        return phase


_LEFT_SET = "the flag {} is left set as the kernel ends. Give each set a wait."
_SET_AGAIN = (
    "the flag {} is set again before its wait, so one set may be lost. Wait for it first, or use "
    "another event id."
)
_LEFT_LOCKED = (
    "the locks and unlocks of mutex {} on {} do not pair up. Unlock it once for each lock, on the "
    "pipe that locked it."
)
_LEFT_FULL = (
    "the Acc tile at {:#x} is left full, so the next matmul with a phase would hang. Give its last "
    "store phase=pl.STPhase.Final, or drop the phases."
)


class Pairing:
    """The counts of one launch. `report` gets a message and the source lines."""

    def __init__(self, report: Callable[..., None]) -> None:
        self._report = report
        # By block, message and its values: the excess, and the line that last added to it.
        self._counts: Counter[tuple[Hashable, str, tuple[Any, ...]]] = Counter()
        self._sources: dict[Hashable, str] = {}

    def follow(self, block: int, items: Iterable[Any], times: int = 1) -> None:
        """The next instructions of one core, each of which stands for `times` of its kind."""
        for item in items:
            kind = type(item)
            if kind is SetFlag or kind is WaitFlag:
                if type(item.flag) is not str:
                    self._flag(block, item, kind is SetFlag, times)
            elif kind is MutexUse and item.is_manual:
                key = (block, item.pipe.core), _LEFT_LOCKED, (item.mutex_id, item.pipe.name)
                self._count(key, item.locks, times, item.source)

    def _flag(self, block: int, item: SetFlag | WaitFlag, sets: bool, times: int) -> None:
        flag = item.flag
        if isinstance(flag, Phase):
            if sets:
                fills = item.pipe.name == "M"
                self._count((block, _LEFT_FULL, (flag.address,)), fills, times, item.source)
            return
        key = None if item.shared else block, _LEFT_SET, (flag,)
        if sets and type(flag) is Event and self._counts[key] > 0:
            self._report(_SET_AGAIN.format(flag), *dict.fromkeys([self._sources[key], item.source]))
        self._count(key, sets, times, item.source)

    def _count(self, key: Any, adds: bool, times: int, source: str) -> None:
        self._counts[key] += times if adds else -times
        if adds or key not in self._sources:
            self._sources[key] = source

    def finish(self) -> None:
        for key, count in self._counts.items():
            _, message, values = key
            if count > 0 or (count and message is _LEFT_LOCKED):
                self._report(message.format(*values), self._sources[key])
