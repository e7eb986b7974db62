"""A trace for the terminal: the answer, a row per call, then the evidence and notes."""

from typing import Any

from rich.table import Table

from npusim.analysis.overview import Overview
from npusim.base.units import format_bytes, format_time
from npusim.cli.output import console, plain, table
from npusim.cli.time_table import print_answer, print_grounds, terminal_text
from npusim.trace import Trace

Entry = dict[str, Any]


def print_trace(trace: Trace) -> None:
    summary, view, out = trace.summary(), Overview(trace), console()
    print_answer(out, view)
    out.print("", _calls_table(summary["ops"]))
    print_grounds(out, view)
    for hazard in summary["hazards"]:
        where = f"call {hazard['call']} ({hazard['op']})"
        out.print(plain(f"Hazard in {where}: {hazard['message']}"), style="red")


def _calls_table(entries: list[Entry]) -> Table:
    rows = table(">#", "op", ">time", ">80% in", ">cores", ">moved", "bound", "busiest")
    for index, entry in enumerate(entries):
        basis = "" if entry["basis"] == "modelled" else f" ({entry['basis']})"
        rows.add_row(str(index), plain(entry["op"] + basis), *_cells(entry))
        for kernel in entry["kernels"] if len(entry["kernels"]) > 1 else ():
            rows.add_row("", plain(f"  {kernel['name']}"), *_cells(kernel), style="dim")
    return rows


def _cells(entry: Entry) -> list[str]:
    busy = entry["pipe_busy"]
    pipe = max(busy, key=busy.get, default=None)
    time = terminal_text(format_time(entry["duration_us"]))
    interval = terminal_text(format_time(entry["low_us"], entry["high_us"]))
    return [
        time,
        # The table is tight, so a unit is not said twice.
        interval.removesuffix(f" {time.split()[-1]}"),
        str(entry["block_dim"]),
        format_bytes(entry["read_bytes"] + entry["written_bytes"]),
        plain(entry["bound"]),
        plain(f"{pipe} {busy[pipe]:.0%}") if pipe else "",
    ]
