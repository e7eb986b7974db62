"""Calls gathered by a name, such as their op, or by a path, such as their module or region."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

from npusim.trace.records import Call, KernelRun

NO_MODULE, NO_REGION, NO_SOURCE = "(no module)", "(no region)", "(no source)"


@dataclass(frozen=True)
class Group:
    name: str
    calls: Sequence[Call]
    # How many of the groups before it hold it.
    depth: int = 0

    @cached_property
    def time_us(self) -> float:
        return sum((call.duration_us for call in self.calls), 0.0)

    @property
    def host_us(self) -> float:
        return sum((call.host_us for call in self.calls), 0.0)

    @property
    def bound(self) -> str:
        """What bounds most of its time."""
        bounds_us: dict[str, float] = defaultdict(float)
        for run, count in launches(self.calls).items():
            bounds_us[run.bound] += count * run.duration_us
        return max(bounds_us, key=bounds_us.__getitem__, default="none")

    @property
    def basis(self) -> str:
        return ", ".join(dict.fromkeys(call.basis for call in self.calls))


def launches(calls: Iterable[Call]) -> Counter[KernelRun]:
    """Identical launches share one run, which need then be read only once."""
    return Counter(run for call in calls for run in call.kernels)


def grouped(calls: Iterable[Call], key: Callable[[Call], str]) -> list[Group]:
    """The costliest first."""
    groups = (Group(name, own) for name, own in _gathered(calls, key).items())
    return sorted(groups, key=lambda group: -group.time_us)


def by_op(calls: Iterable[Call]) -> list[Group]:
    return grouped(calls, lambda call: call.op)


def module_tree(calls: Sequence[Call]) -> list[Group]:
    """Each module with all that it holds, and then its parts. Numbered layers count as one."""
    parts = cache(lambda path: ["*" if p.isdigit() else p for p in path.split(".")])
    return list(_tree(calls, lambda call: parts(call.module or NO_MODULE), ".", is_ranked=True))


def region_tree(calls: Sequence[Call], roll_up: bool = False) -> list[Group]:
    """The same for regions, in the order in which they first ran."""
    parts = cache(lambda path: (re.sub(r"\d+(?=/|$)", "*", path) if roll_up else path).split("/"))
    return list(_tree(calls, lambda call: parts(call.region or NO_REGION), "/", is_ranked=False))


def region_spans(
    calls: Iterable[Call], levels: int | None = None
) -> Iterator[tuple[str, float, float]]:
    """Each stay in a region, cut to its outer `levels`, with its start and end on the device."""
    for path, stay in groupby(calls, lambda call: call.region.split("/")[:levels]):
        own = list(stay)
        if own[0].region:
            yield "/".join(path), min(c.start_us for c in own), max(c.end_us for c in own)


def _gathered(calls: Iterable[Call], key: Callable[[Call], str]) -> dict[str, list[Call]]:
    found = defaultdict(list)
    for call in calls:
        found[key(call)].append(call)
    return found


def _tree(
    calls: Sequence[Call],
    parts: Callable[[Call], list[str]],
    mark: str,
    is_ranked: bool,
    level: int = 0,
    depth: int = 0,
) -> Iterator[Group]:
    inner = (call for call in calls if len(parts(call)) > level)
    named = _gathered(inner, lambda call: mark.join(parts(call)[: level + 1]))
    groups = [Group(name, own, depth) for name, own in named.items()]
    for group in sorted(groups, key=lambda group: -group.time_us) if is_ranked else groups:
        below = {tuple(parts(call)[level + 1 : level + 2]) for call in group.calls}
        # A module that only holds one other, such as a list of layers, would repeat its row.
        is_shown = not is_ranked or len(below) > 1 or below == {()}
        if is_shown:
            yield group
        yield from _tree(group.calls, parts, mark, is_ranked, level + 1, depth + is_shown)
