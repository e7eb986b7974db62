"""Where the time of a whole script went: by region, by op, by module and by source line."""

import re
from typing import Any

from rich.console import Console
from rich.table import Table

from npusim.analysis.overview import Overview
from npusim.cli.output import console, plain, table
from npusim.trace import Trace

_SHOWN_READS = 20


def print_time_spent(trace: Trace) -> None:
    out, view = console(stderr=True), Overview(trace)
    if not trace.queued:
        out.print(plain(f"{view.title}: nothing ran on the device."))
        return
    out.print()
    print_answer(out, view)
    for found in (view.regions(), view.ops(), view.modules(), view.sources(), view.kernel_lines()):
        if found.rows:
            rows = table(*found.headers)
            for row in found.rows:
                rows.add_row(*map(terminal_text, row))
            out.print("", rows)
    print_grounds(out, view)


def print_answer(out: Console, view: Overview) -> None:
    out.print(plain(view.title), style="bold")
    lines = Table.grid(padding=(0, 1))
    lines.add_column(no_wrap=True)
    lines.add_column(overflow="fold")
    for label, text in view.answer().items():
        lines.add_row(f"{label}:", terminal_text(text), style="bold" * (label == "Elapsed"))
    out.print(lines)


def print_grounds(out: Console, view: Overview) -> None:
    out.print(plain(f"\nEvidence: {view.work.product.evidence}"))
    for note in view.notes("The JSON and `npusim report` have the rest of the notes."):
        out.print(terminal_text(f"Note: {note}"))


def terminal_text(text: str) -> str:
    """Our own text is kept to ASCII, which every terminal and log can hold."""
    return plain(re.sub(r"(?<=\d )µs", "us", text).replace("\N{NO-BREAK SPACE}", " "))


def print_stand_ins(reads: list[dict[str, Any]]) -> None:
    if not reads:
        return
    rows = table("stand-in values read at", "op", "dtype", ">reads")
    for read in reads[:_SHOWN_READS]:
        rows.add_row(plain(read["source"]), read["op"], read["dtype"], f"{read['count']:,}")
    if len(reads) > _SHOWN_READS:
        rows.add_row(f"{len(reads) - _SHOWN_READS} more; --summary lists all")
    console(stderr=True).print("", rows)
