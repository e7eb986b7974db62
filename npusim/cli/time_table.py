"""Where the device time of a whole script went: by op, by module and by source line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from rich.table import Table

from npusim.cli.output import console, plain, table
from npusim.trace import Trace
from npusim.trace.records import Call

_SHOWN_OPS, _SHOWN_PLACES = 20, 8


def print_time_spent(trace: Trace) -> None:
    out = console(stderr=True)
    title = plain(trace.product) + (", timing only" if trace.timing_only else "")
    if not trace.calls:
        out.print(f"{title}: nothing ran on the device.")
        return
    total_us = trace.total_us
    out.print(f"\nDevice time on {title}", style="bold")
    out.print(_ops_table(trace.calls, total_us))
    shares = [
        f"{_share(_time_us(calls), total_us)} {basis}"
        for basis, calls in _ranked(trace.calls, lambda call: call.basis)
    ]
    out.print(f"\nTotal: {total_us:,.2f} us ({', '.join(shares)})", style="bold")
    for rows in (
        _places_table("module", _ranked(trace.calls, lambda call: call.module), total_us),
        _places_table("source line", _ranked(trace.calls, lambda call: call.source), total_us),
        _kernel_lines_table(trace.calls, total_us),
    ):
        if rows.row_count:
            out.print()
            out.print(rows)
    out.print(plain(f"\nEvidence: {trace.product.evidence}"))
    noted: dict[str, dict[str, None]] = defaultdict(dict)
    for call in trace.calls:
        for note in call.notes:
            noted[note][call.op] = None
    for note, ops in noted.items():
        more = f" and {len(ops) - 3} more" if len(ops) > 3 else ""
        out.print(plain(f"Note on {', '.join(list(ops)[:3])}{more}: {note}"))


def _time_us(calls: Iterable[Call]) -> float:
    return sum(call.duration_us for call in calls)


def _share(part: float, whole: float) -> str:
    return f"{part / (whole or 1):.1%}"


def _ranked(calls: list[Call], key: Callable[[Call], str]) -> list[tuple[str, list[Call]]]:
    """The calls that have a `key`, grouped by it, the costliest group first."""
    groups = defaultdict(list)
    for call in calls:
        if name := key(call):
            groups[name].append(call)
    return sorted(groups.items(), key=lambda group: -_time_us(group[1]))


def _cells(calls: list[Call], total_us: float) -> list[str]:
    time_us = _time_us(calls)
    return [f"{len(calls):,}", f"{time_us:,.2f}", _share(time_us, total_us)]


def _ops_table(calls: list[Call], total_us: float) -> Table:
    rows = table("op", ">calls", ">us", ">share", "bound", "basis")
    ranked = _ranked(calls, lambda call: call.op)
    if len(ranked) > _SHOWN_OPS + 1:
        rest = ranked[_SHOWN_OPS:]
        ranked[_SHOWN_OPS:] = [(f"{len(rest)} other ops", [c for _, own in rest for c in own])]
    for op, own in ranked:
        bounds_us: dict[str, float] = defaultdict(float)
        for kernel in (kernel for call in own for kernel in call.kernels):
            bounds_us[kernel.bound] += kernel.duration_us
        bound = max(bounds_us, key=bounds_us.__getitem__, default="")
        bases = ", ".join(basis for basis, _ in _ranked(own, lambda call: call.basis))
        rows.add_row(plain(op), *_cells(own, total_us), plain(bound), bases)
    return rows


def _places_table(header: str, ranked: list[tuple[str, list[Call]]], total_us: float) -> Table:
    rows = table(header, ">calls", ">us", ">share")
    for place, own in ranked[:_SHOWN_PLACES]:
        rows.add_row(plain(place), *_cells(own, total_us))
    return rows


def _kernel_lines_table(calls: list[Call], total_us: float) -> Table:
    """How long a line keeps its pipe busy, on the mean core that runs it.

    Pipes overlap, so the shares of device time need not add up to one.
    """
    busy_us: dict[tuple[str, str], float] = defaultdict(float)
    for run, launches in Counter(kernel for call in calls for kernel in call.kernels).items():
        if not any(source for _, source in run.labels):
            continue
        done = run.instructions
        spans_us = (done["end_us"] - done["start_us"]) * done["weight"] * launches
        sums_us = np.bincount(done["label"], spans_us, len(run.labels))
        for index, (instruction, source) in enumerate(run.labels):
            pipes = {run.tracks[t] for t in np.unique(done["track"][done["label"] == index])}
            if source and pipes:
                busy_us[source, instruction] += sums_us[index] / len(pipes)
    rows = table("kernel line", "instruction", ">us per core", ">pipe busy")
    for label in sorted(busy_us, key=lambda label: -busy_us[label])[:_SHOWN_PLACES]:
        rows.add_row(*map(plain, label), f"{busy_us[label]:,.2f}", _share(busy_us[label], total_us))
    return rows
