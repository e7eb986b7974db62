"""Estimates by op type, with the products side by side."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rich.measure import Measurement
from rich.table import Table

from npusim.analysis.calls import note_lines
from npusim.base.units import format_interval
from npusim.cli.output import console, plain, table
from npusim.frontends.profile.documents import UNMEASURED_NOTE, Document, interval_of

_ELAPSED_BASES = {
    "start times": "with the measured gaps and overlap",
    "host cost": "with the host's cost for each row",
}


def print_estimates(documents: Sequence[Document]) -> None:
    every = range(len(documents[0]["ops"]))
    computed = [n for n in every if any(d["ops"][n]["basis"] != "carried" for d in documents)]
    carried = sorted(set(every) - set(computed))
    out = console()
    for title, indices, build in (
        ("Compute, in us", computed, _compute_table),
        ("Carried as measured, not estimated, in us", carried, _carried_table),
    ):
        if indices:
            rows = build(documents, indices)
            # A narrow terminal would cut digits off, so let it wrap the lines instead.
            needed = Measurement.get(out, out.options.update_width(9999), rows).minimum
            out.width = max(out.width, needed)
            out.print(title, style="bold")
            out.print(rows)
            out.print()
    lines = []
    for document in documents:
        shares = ", ".join(f"{s:.1%} {basis}" for basis, s in document["basis_share"].items() if s)
        lines.append(f"Total on {document['product']}: {document['total_us']:,.1f} us ({shares})")
        interval = format_interval(document["total_low_us"], document["total_high_us"])
        lines.append(f"  80% interval: {interval} us")
        interval = format_interval(document["elapsed_low_us"], document["elapsed_high_us"])
        basis = _ELAPSED_BASES[document["elapsed_basis"]]
        lines.append(f"  Elapsed, {basis}: {document['elapsed_us']:,.1f} us ({interval})")
    if not all(_is_calibrated(documents, n) for n in computed):
        lines.append("\n* No measurement stands behind this op on that product.")
    lines.append("")
    lines += [f"Evidence for {d['product']}: {d['evidence']}" for d in documents]
    lines += ["\nAssumed:", *(f"- {note}" for note in _assumptions(documents))]
    out.print(plain("\n".join(lines)), soft_wrap=True)


def _is_calibrated(documents: Sequence[Document], index: int) -> bool:
    return all(d["ops"][index].get("calibrated", True) for d in documents)


def _ranked(
    entries: list[Document], indices: list[int], key: Callable[[Document], str]
) -> list[list[int]]:
    groups = defaultdict(list)
    for index in indices:
        groups[key(entries[index])].append(index)
    return sorted(groups.values(), key=lambda own: -sum(_weighted(entries, own, "duration_us")))


def _weighted(entries: list[Document], indices: list[int], field: str) -> list[float]:
    return [entries[n][field] * entries[n]["count"] for n in indices if field in entries[n]]


def _sum(entries: list[Document], indices: list[int], field: str) -> str:
    """A sum that lacks some of its rows is marked as a lower bound."""
    times_us = _weighted(entries, indices, field)
    return f"{'>' * (len(times_us) < len(indices))}{sum(times_us):,.1f}" if times_us else "-"


def _measured(entries: list[Document], indices: list[int]) -> tuple[str, str]:
    return f"{len(indices):,}", _sum(entries, indices, "measured_us")


def _compute_table(documents: Sequence[Document], indices: list[int]) -> Table:
    entries = documents[0]["ops"]
    products = (h for d in documents for h in (f">{plain(d['product'])} ", ">80% in"))
    rows = table("op", ">rows", ">measured", *products, "basis")
    rows.columns[0].min_width = 16

    def cells(own: list[int], marked: bool) -> list[str]:
        times = []
        for d in documents:
            mark = "*" if marked and not all(_is_calibrated([d], n) for n in own) else " "
            interval = format_interval(*interval_of(d["ops"][n] for n in own))
            times += [_sum(d["ops"], own, "duration_us") + mark, interval]
        return [*_measured(entries, own), *times]

    for own in _ranked(entries, indices, lambda entry: entry["op"]):
        bases = sorted({d["ops"][n]["basis"] for d in documents for n in own}, reverse=True)
        rows.add_row(plain(entries[own[0]]["op"]), *cells(own, True), ", ".join(bases))
    rows.add_row("all compute", *cells(indices, False), "", style="bold")
    return rows


def _carried_table(documents: Sequence[Document], indices: list[int]) -> Table:
    entries, rows = documents[0]["ops"], table("op", ">rows", ">measured", "why")
    for own in _ranked(entries, indices, lambda entry: entry["op"] + entry["reason"]):
        first = entries[own[0]]
        why = first["reason"] + (f" (line {first['line']})" if len(own) == 1 else "")
        rows.add_row(plain(first["op"]), *_measured(entries, own), plain(why))
    rows.add_row("all carried", *_measured(entries, indices), style="bold")
    return rows


def _assumptions(documents: Sequence[Document]) -> list[str]:
    entries = (entry for document in documents for entry in document["ops"])
    notes = ((entry["op"], note) for entry in entries for note in entry["notes"])
    # The table marks the ops that are not measured.
    lines = [*documents[0]["notes"], *note_lines(n for n in notes if n[1] != UNMEASURED_NOTE)]
    return lines or ["nothing beyond the rows"]
