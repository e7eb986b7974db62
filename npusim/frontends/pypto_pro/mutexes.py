"""A core's locks, as flags. They are granted in the order of issue."""

from collections import Counter
from dataclasses import dataclass

from npusim.program import SetFlag, WaitFlag
from npusim.program.pipes import Pipe

# The pipes on which two transfers that write the same bytes need a barrier between them.
LOOSE_PIPES = ("MTE2", "MTE3")


@dataclass(slots=True)
class MutexUse:
    pipe: Pipe
    mutex_id: int
    # False for an unlock.
    locks: bool
    is_manual: bool = False
    source: str = ""


class Mutexes:
    """Numbers the uses as they are issued, so make one per stream."""

    def __init__(self, core_label: str) -> None:
        self._label = core_label
        self._counts: Counter[tuple[int, bool]] = Counter()
        self._unlockers: dict[int, Pipe] = {}

    def flags(self, use: MutexUse) -> list[SetFlag | WaitFlag]:
        """Each lock waits for the unlock before it, if there was one."""
        key = use.mutex_id, use.locks
        count = self._counts[key] = self._counts[key] + 1
        flag = f"'unlock {count - use.locks} of mutex {use.mutex_id} on {self._label}'"
        if not use.locks:
            self._unlockers[use.mutex_id] = use.pipe
            return [SetFlag(use.pipe, flag, False, use.source, is_lock=True)]
        # A lock orders different pipes only, and a wait on its own pipe would be a barrier.
        is_own = use.pipe.name in LOOSE_PIPES and self._unlockers.get(use.mutex_id) == use.pipe
        if count == 1 or (is_own and self._counts[use.mutex_id, False] >= count - 1):
            return []
        return [WaitFlag(use.pipe, flag, False, use.source, is_lock=True)]
