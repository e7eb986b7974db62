"""A trace for the terminal: a row per call, then the total, its evidence and notes."""

from typing import Any

from rich.table import Table

from npusim.analysis.calls import note_lines
from npusim.base.units import format_bytes, format_interval
from npusim.cli.output import console, plain, table
from npusim.trace import Trace

Entry = dict[str, Any]


def print_trace(trace: Trace) -> None:
    summary, out = trace.summary(), console()
    out.print(plain(trace.product) + (", timing only" if trace.timing_only else ""), style="bold")
    out.print(_calls_table(summary["ops"]))
    shares = [f"{share:.0%} {basis}" for basis, share in summary["basis_share"].items() if share]
    basis = f" ({', '.join(shares)})" if shares else ""
    out.print(f"\nTotal: {summary['total_us']:,.2f} us{basis}", style="bold")
    out.print(f"80% interval: {format_interval(*trace.interval_us)} us")
    out.print(plain(f"Evidence: {summary['evidence']}"))
    notes = ((entry["op"], note) for entry in summary["ops"] for note in entry["notes"])
    for line in note_lines(notes):
        out.print(plain(f"Note on {line}"))
    for hazard in summary["hazards"]:
        where = f"call {hazard['call']} ({hazard['op']})"
        out.print(plain(f"Hazard in {where}: {hazard['message']}"), style="red")


def _calls_table(entries: list[Entry]) -> Table:
    rows = table(">#", "op", ">us", ">80% in", ">cores", ">moved", "bound", "busiest")
    for index, entry in enumerate(entries):
        basis = "" if entry["basis"] == "modelled" else f" ({entry['basis']})"
        rows.add_row(str(index), plain(entry["op"] + basis), *_cells(entry))
        for kernel in entry["kernels"] if len(entry["kernels"]) > 1 else ():
            rows.add_row("", plain(f"  {kernel['name']}"), *_cells(kernel), style="dim")
    return rows


def _cells(entry: Entry) -> list[str]:
    busy = entry["pipe_busy"]
    pipe = max(busy, key=busy.get, default=None)
    return [
        f"{entry['duration_us']:,.2f}",
        format_interval(entry["low_us"], entry["high_us"]),
        str(entry["block_dim"]),
        format_bytes(entry["read_bytes"] + entry["written_bytes"]),
        plain(entry["bound"]),
        plain(f"{pipe} {busy[pipe]:.0%}") if pipe else "",
    ]
