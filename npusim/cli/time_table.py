"""Where the device time of a whole script went: by op, by module and by source line."""

from collections import defaultdict
from typing import Any

import pandas as pd
from rich.table import Table

from npusim.analysis import tables
from npusim.analysis.calls import note_lines
from npusim.base.units import format_interval
from npusim.cli.output import console, plain, table
from npusim.trace import Trace
from npusim.trace.records import calls_interval_us

_SHOWN_OPS, _SHOWN_PLACES = 20, 8


def print_time_spent(trace: Trace) -> None:
    out = console(stderr=True)
    title = plain(trace.product) + (", timing only" if trace.timing_only else "")
    if not trace.calls:
        out.print(f"{title}: nothing ran on the device.")
        return
    out.print(f"\nDevice time on {title}", style="bold")
    out.print(_ops_table(trace))
    out.print(f"\nTotal: {trace.total_us:,.2f} us ({_basis_shares(trace)})", style="bold")
    out.print(f"80% interval: {format_interval(*trace.interval_us)} us")
    modules = tables.time_by_module(trace).drop(tables.NO_MODULE, errors="ignore")
    lines = tables.time_by_source(trace).drop(tables.NO_SOURCE, errors="ignore")
    callers = lines[lines["level"] == "call"].rename(columns={"count": "calls"})
    for rows in (
        _places_table("module", modules),
        _places_table("source line", callers),
        _kernel_lines_table(lines[lines["level"] == "kernel"]),
    ):
        if rows.row_count:
            out.print()
            out.print(rows)
    out.print(plain(f"\nEvidence: {trace.product.evidence}"))
    for line in note_lines((call.op, note) for call in trace.calls for note in call.notes):
        out.print(plain(f"Note on {line}"))


def print_stand_ins(reads: list[dict[str, Any]]) -> None:
    if not reads:
        return
    rows = table("stand-in values read at", "op", "dtype", ">reads")
    for read in reads[:_SHOWN_OPS]:
        rows.add_row(plain(read["source"]), read["op"], read["dtype"], f"{read['count']:,}")
    if len(reads) > _SHOWN_OPS:
        rows.add_row(f"{len(reads) - _SHOWN_OPS} more; --summary lists all")
    console(stderr=True).print("", rows)


def _basis_shares(trace: Trace) -> str:
    times_us: dict[str, float] = defaultdict(float)
    for call in trace.calls:
        times_us[call.basis] += call.duration_us
    total_us = trace.total_us or 1
    ranked = sorted(times_us, key=times_us.__getitem__, reverse=True)
    return ", ".join(f"{times_us[basis] / total_us:.1%} {basis}" for basis in ranked)


def _cells(row: pd.Series) -> list[str]:
    return [f"{row['calls']:,.0f}", f"{row['time_us']:,.2f}", f"{row['share']:.1%}"]


def _ops_table(trace: Trace) -> Table:
    ops = tables.time_by_op(trace)
    rows = table("op", ">calls", ">us", ">share", ">80% in", "bound", "basis")
    # One op takes no more room than a line that stands for it.
    shown = _SHOWN_OPS if len(ops) > _SHOWN_OPS + 1 else len(ops)
    for op, row in ops.head(shown).iterrows():
        interval = format_interval(*calls_interval_us(c for c in trace.calls if c.op == op))
        rows.add_row(plain(op), *_cells(row), interval, plain(row["bound"]), row["basis"])
    if len(rest := ops.iloc[shown:]):
        rows.add_row(f"{len(rest)} other ops", *_cells(rest[["calls", "time_us", "share"]].sum()))
    return rows


def _places_table(header: str, places: pd.DataFrame) -> Table:
    rows = table(header, ">calls", ">us", ">share")
    for place, row in places.head(_SHOWN_PLACES).iterrows():
        rows.add_row(plain(place), *_cells(row))
    return rows


def _kernel_lines_table(lines: pd.DataFrame) -> Table:
    """Pipes overlap, so the shares of device time need not add up to one."""
    rows = table("kernel line", "instruction", ">us per core", ">pipe busy")
    for source, row in lines.head(_SHOWN_PLACES).iterrows():
        time_us, share = f"{row['time_us']:,.2f}", f"{row['share']:.1%}"
        rows.add_row(plain(source), plain(row["instruction"]), time_us, share)
    return rows
