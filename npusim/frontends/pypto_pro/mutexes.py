"""A core's locks, as flags. They are granted in the order of issue."""

from collections import Counter
from dataclasses import dataclass

from npusim.program import SetFlag, WaitFlag
from npusim.program.pipes import Pipe


@dataclass(slots=True)
class MutexUse:
    pipe: Pipe
    mutex_id: int
    # False for an unlock.
    locks: bool
    source: str = ""


class Mutexes:
    """Numbers the uses as they are issued, so make one per stream."""

    def __init__(self, core_label: str) -> None:
        self._label = core_label
        self._counts: Counter[tuple[int, bool]] = Counter()

    def flags(self, use: MutexUse) -> list[SetFlag | WaitFlag]:
        """Each lock waits for the unlock before it, if there was one."""
        key = use.mutex_id, use.locks
        count = self._counts[key] = self._counts[key] + 1
        flag = f"'unlock {count - use.locks} of mutex {use.mutex_id} on {self._label}'"
        if not use.locks:
            return [SetFlag(use.pipe, flag, False, use.source, True)]
        return [WaitFlag(use.pipe, flag, False, use.source, True)] if count > 1 else []
