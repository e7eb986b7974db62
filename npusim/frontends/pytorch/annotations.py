"""`record_function` and `torch.npu.mstx`, whose ranges label calls as `npusim.region` does.

Unlike a region, such a range may end before one that began inside it.
"""

from collections import defaultdict
from contextlib import ContextDecorator
from itertools import count
from threading import local
from typing import Any, Self

from torch.autograd.profiler import record_function

from npusim.device.regions import current_region
from npusim.frontends.pytorch.wrapping import wrap


def open_range(name: str) -> None:
    if name:
        outer = current_region.get()
        current_region.set(f"{outer}/{name}" if outer else name)


def close_range(name: str, following: str = "") -> None:
    """Take the innermost range of that name out of the label. `following` takes its place."""
    outer, found, inner = f"/{current_region.get()}/".rpartition(f"/{name}/")
    if name and found:
        current_region.set("/".join(filter(None, (outer[1:], following, inner[:-1]))))
    else:
        open_range(following)


def install() -> None:
    wrap(record_function, "__enter__", _entered)
    wrap(record_function, "__exit__", _left)


def _entered(original: Any, record: record_function) -> Any:
    entered = original(record)
    open_range(record.name)
    return entered


def _left(original: Any, record: record_function, *exception: object) -> Any:
    close_range(record.name)
    return original(record, *exception)


class _Pushed(local):
    def __init__(self) -> None:
        self.by_domain: defaultdict[str, list[str]] = defaultdict(list)


_pushed, _ids = _Pushed(), count(1)
_started: dict[int, str] = {}


class mstx:
    """A range labels the calls of its thread, on whichever stream they are."""

    @staticmethod
    def mark(message: str, stream: Any = None, domain: str = "default") -> None:
        """Accepted, with no effect: a moment holds no calls."""

    @staticmethod
    def range_start(message: str, stream: Any = None, domain: str = "default") -> int:
        _started[range_id := next(_ids)] = str(message)
        open_range(str(message))
        return range_id

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        close_range(_started.pop(range_id, ""))

    @staticmethod
    def range_push(message: str, stream: Any = None, domain: str = "default") -> int:
        """Gives the range's depth, from 0."""
        _pushed.by_domain[domain].append(str(message))
        open_range(str(message))
        return len(_pushed.by_domain[domain]) - 1

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """Gives the depth of the range that ended, or -1 if there was none."""
        if not (names := _pushed.by_domain[domain]):
            return -1
        close_range(names.pop())
        return len(names)

    class mstx_range(ContextDecorator):
        def __init__(self, message: str, stream: Any = None, domain: str = "default") -> None:
            self._name = str(message)

        def __enter__(self) -> Self:
            open_range(self._name)
            return self

        def __exit__(self, *exception: object) -> None:
            close_range(self._name)
