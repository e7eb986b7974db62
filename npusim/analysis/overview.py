"""A run at a glance, as plain text that the terminal, a notebook and the report each lay out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from npusim.analysis.calls import note_lines
from npusim.analysis.causes import CAUSES
from npusim.analysis.cores import kernel_lines
from npusim.base.units import format_count, format_time
from npusim.trace import Trace, groups
from npusim.trace.elapsed import covered_us, elapsed
from npusim.trace.groups import Group
from npusim.trace.records import Call, calls_interval_us

# What the device is at. Where they overlap, the time counts for the first.
PARTS = {
    "kernels": "running kernels",
    "collectives": "in collectives that no kernel hides",
    "copies": "in copies that no kernel hides",
    "ranks": "waiting for other ranks",
    "host": "waiting for the host",
}
_ROWS, _LINES, _NOTES = 10, 5, 3
_LEAST_NOTED_SHARE = 0.05
# Spaces that neither a page nor a terminal's table drops.
_INDENT = "\N{NO-BREAK SPACE}" * 2


class Table(NamedTuple):
    """A header that starts with `>` aligns its column to the right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def time_parts_us(trace: Trace) -> dict[str, float]:
    """The elapsed time, divided among `PARTS`."""
    spans_us = defaultdict(list)
    for call in trace.queued:
        spans_us[_part(call)].append((call.start_us, call.end_us))
        if call.peers_us:
            spans_us["ranks"].append((call.start_us - call.peers_us, call.start_us))
    parts_us: dict[str, float] = {}
    so_far: list[tuple[float, float]] = []
    for part in PARTS:
        so_far += spans_us[part]
        until_us = trace.elapsed_us if part == "host" else covered_us(so_far)
        parts_us[part] = max(0.0, until_us - sum(parts_us.values()))
    return parts_us


def _part(call: Call) -> str:
    if any(kernel.bound == "interconnect" for kernel in call.kernels):
        return "collectives"
    return "copies" if any(kernel.unit == "link" for kernel in call.kernels) else "kernels"


class Overview:
    """All but the line on set-up is about the `work`: the calls that are not set-up."""

    def __init__(self, trace: Trace) -> None:
        self.title = f"{trace.product}{', timing only' * trace.timing_only}"
        self.setup, self.work = trace.select(setup=True), trace.select(setup=False)
        self.elapsed, self.parts_us = self.work.elapsed, time_parts_us(self.work)
        self._calls = self.work.queued
        self._ops = groups.by_op(self._calls)
        has_modules = any(call.module for call in self._calls)
        self._modules = groups.module_tree(self._calls) if has_modules else []
        self._total_us = sum(group.time_us for group in self._ops) or 1.0

    def answer(self) -> dict[str, str]:
        """The few lines to read first, each under its label."""
        found = self.elapsed
        interval = f"80% interval: {format_time(found.low_us, found.high_us)}"
        bases = groups.grouped(self._calls, lambda call: call.basis)
        shares = ", ".join(f"{self._share(g.time_us, len(bases) > 1)} {g.name}" for g in bases)
        calls = format_count(len(self._calls), "call")
        lines = {
            "Elapsed": f"{format_time(found.time_us)} ({interval})",
            "Device time": f"{format_time(found.device_us)} in {calls} ({shares})",
            "Limit": self._limit(),
        }
        if spans_us := [(c.start_us, c.end_us) for c in self._calls if _part(c) == "collectives"]:
            time_us = covered_us(spans_us)
            hidden = max(0.0, 1 - self.parts_us["collectives"] / time_us)
            text = f"{format_time(time_us)}, {hidden:.0%} hidden behind kernels"
            waits_us = sum(call.peers_us for call in self._calls)
            waits = f", and {format_time(waits_us)} of waiting for other ranks"
            lines["Collectives"] = text + waits * (waits_us >= 0.01 * time_us)
        if setup := self.setup.queued:
            time, calls = format_time(self.setup.elapsed_us), format_count(len(setup), "call")
            lines["Set-up"] = f"{time} more in {calls}, led by {groups.by_op(setup)[0].name}"
        return lines

    def _limit(self) -> str:
        shares = {part: us / (self.elapsed.time_us or 1) for part, us in self.parts_us.items()}
        if self.elapsed.limit == "host":
            host_us = self.elapsed.host_us
            most = [g for g in self._modules if 2 * g.host_us > host_us and "." in g.name]
            where = f", mostly in {_inner_name(most[-1])}" if most else ""
            queuing = f"It takes {format_time(host_us)} to queue the calls{where}"
            return (
                f"the host. {queuing}, and the device idles for {shares['host']:.0%} of the time."
            )
        part = max(list(PARTS)[:-1], key=shares.__getitem__)
        text = f"the device, which spends {shares[part]:.0%} of the time {PARTS[part]}."
        ops = groups.by_op(call for call in self._calls if _part(call) == part)
        if ops and (cause := CAUSES.get(ops[0].bound)):
            text += f" The costliest is {ops[0].name}, bound by {cause.name}."
        return text

    def regions(self, most: int | None = _ROWS) -> Table:
        """Steps that differ only by their number count as one, if they would not all fit."""
        found = groups.region_tree(self._calls) if any(c.region for c in self._calls) else []
        if len(found) > _ROWS:
            found = groups.region_tree(self._calls, roll_up=True)
        rows = []
        for group in self._costliest(found, most):
            own = elapsed(group.calls, self.work.product.host.spread)
            name = _INDENT * group.depth + group.name.rpartition("/")[2]
            share = f"{own.time_us / (self.elapsed.time_us or 1):.1%}"
            times = format_time(own.time_us), share, format_time(own.device_us)
            rows.append((name, f"{len(group.calls):,}", *times, own.limit))
        headers = ("region", ">calls", ">elapsed", ">share", ">device", "limit")
        return Table(headers, _with_rest(rows, found, headers))

    def ops(self, most: int | None = _ROWS) -> Table:
        # One op takes no more room than a line that stands for it.
        shown = self._ops if most is None or len(self._ops) <= most + 1 else self._ops[:most]
        rows = []
        for group in shown:
            name = group.name + f" ({group.basis})" * (group.basis != "modelled")
            interval = format_time(*calls_interval_us(group.calls))
            rows.append((name, *self._cells(group), interval, group.bound))
        if rest := self._ops[len(shown) :]:
            others = Group("", [call for group in rest for call in group.calls])
            rows.append((f"{len(rest)} other ops", *self._cells(others), "", ""))
        return Table(("op", *self._headers(), ">80% in", "bound"), rows)

    def modules(self, most: int | None = _ROWS) -> Table:
        found = self._modules
        rows = [
            (_INDENT * group.depth + _inner_name(group), *self._cells(group))
            for group in self._costliest(found, most)
        ]
        headers = ("module", *self._headers())
        return Table(headers, _with_rest(rows, found, headers))

    def sources(self, most: int | None = _LINES) -> Table:
        found = groups.grouped((call for call in self._calls if call.source), lambda c: c.source)
        headers = ("source line", *self._headers())
        rows = [(group.name, *self._cells(group)) for group in found[:most]]
        return Table(headers, _with_rest(rows, found, headers))

    def kernel_lines(self, most: int | None = _ROWS) -> Table:
        """Pipes overlap, so the shares of device time need not add up to one."""
        rows = [
            (line.source, line.instruction, format_time(line.time_us), self._share(line.time_us))
            for line in kernel_lines(self._calls)[:most]
        ]
        return Table(("kernel line", "instruction", ">per core", ">pipe busy"), rows)

    def notes(self, pointer: str = "") -> list[str]:
        """The few assumptions that bear on most of the time. `pointer` ends them if more exist."""
        lines = []
        if self.elapsed.limit == "host":
            mean = format_time(self.elapsed.host_us / len(self._calls))
            lines.append(f"The product's host takes {mean} for the mean call; yours may differ.")
        elif self._calls and not any(c.host_us or c.dispatch != "eager" for c in self._calls):
            lines.append("The trace holds no time of the host's, so it gives device time alone.")
        noted = defaultdict(list)
        for call in self._calls:
            for note in dict.fromkeys(call.notes):
                noted[note].append(call)
        ranked = sorted((Group(*pair) for pair in noted.items()), key=lambda g: -g.time_us)
        shown = [g for g in ranked[:_NOTES] if g.time_us >= _LEAST_NOTED_SHARE * self._total_us]
        for group in shown:
            (line,) = note_lines((op.name, group.name) for op in groups.by_op(group.calls))
            lines.append(f"{self._share(group.time_us, False)} of device time, in {line}")
        return lines + [pointer] * bool(pointer and len(shown) < len(ranked))

    def _headers(self) -> list[str]:
        """The host's time is given where it is the limit."""
        return [">calls", *[">host"] * (self.elapsed.limit == "host"), ">device", ">share"]

    def _cells(self, group: Group) -> list[str]:
        host = [format_time(group.host_us)] * (self.elapsed.limit == "host")
        return [
            f"{len(group.calls):,}",
            *host,
            format_time(group.time_us),
            self._share(group.time_us),
        ]

    def _share(self, time_us: float, is_fine: bool = True) -> str:
        return f"{time_us / self._total_us:.{int(is_fine)}%}"

    def _costliest(self, tree: Sequence[Group], most: int | None) -> list[Group]:
        """In their order. A group costs no less than its parts, so those that hold them stay."""
        is_host = self.elapsed.limit == "host"
        costs_us = [max(g.time_us, is_host * g.host_us) for g in tree]
        kept = sorted(range(len(tree)), key=lambda at: -costs_us[at])[:most]
        return [tree[at] for at in sorted(kept)]


def _inner_name(module: Group) -> str:
    """Without the class of the outermost module, which the row above it gives."""
    return module.name.partition(".")[2] if module.depth else module.name


def _with_rest(
    rows: Sequence[Sequence[str]], every: Sequence[Group], headers: Sequence[str]
) -> list[Sequence[str]]:
    rest = len(every) - len(rows)
    return [*rows, *[(f"and {rest:,} smaller", *[""] * (len(headers) - 1))] * bool(rest)]
