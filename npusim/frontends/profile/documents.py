"""Estimates as the document that `npusim estimate --json` prints."""

from collections.abc import Iterable, Sequence
from math import log
from typing import Any, get_args

from npusim.base.units import format_bytes
from npusim.frontends.profile import residency
from npusim.frontends.profile.estimating import Estimate
from npusim.frontends.profile.schedules import schedule_of
from npusim.product import Product
from npusim.trace.intervals import interval_us
from npusim.trace.records import Basis
from npusim.trace.summaries import COUNTS, call_entry, hazard_entries

Document = dict[str, Any]
UNMEASURED_NOTE = "No measurement stands behind this kernel on this product."
# Times that differ by this much are taken to err independently of each other.
_UNRELATED_RATIO = 1.25
_UNSCALED_NOTE = "The row has no duration to scale, so its time is the simulated one."


def document_of(
    product: Product,
    estimates: Sequence[Estimate],
    source: tuple[Product, Sequence[Estimate]] | None = None,
) -> Document:
    """`source` is the product that was measured, with the same rows as simulated on it."""
    entries, total_us = [], 0.0
    by_basis_us = dict.fromkeys(get_args(Basis), 0.0)
    for index, estimate in enumerate(estimates):
        entry = _entry(product, estimate, source[1][index] if source else None)
        entries.append(entry)
        total_us += entry["duration_us"] * entry["count"]
        by_basis_us[entry["basis"]] += entry["duration_us"] * entry["count"]
    low_us, high_us = interval_of(entries)
    rows = [estimate.row for estimate in estimates]
    schedule = schedule_of(rows, [entry["duration_us"] for entry in entries], product)
    for entry, place_us in zip(entries, schedule.places_us, strict=True):
        _place(entry, *place_us)
    idle_us, spread = schedule.idle_us, schedule.idle_spread
    device_us = schedule.elapsed_us - idle_us
    notes = [residency.NOTE] if any(row.cache is None for row in rows) else []
    if source:
        notes.append(
            f"Each measured time is scaled by its simulated ratio to {source[0].name}. "
            f"Evidence for that product: {source[0].evidence}"
        )
    notes.append(schedule.note)
    return {
        "product": product.name,
        **({"from": source[0].name} if source else {}),
        "total_us": total_us,
        "total_low_us": low_us,
        "total_high_us": high_us,
        "elapsed_us": schedule.elapsed_us,
        "elapsed_low_us": idle_us / spread + device_us * low_us / (total_us or 1),
        "elapsed_high_us": idle_us * spread + device_us * high_us / (total_us or 1),
        "elapsed_basis": schedule.basis,
        "device_us": device_us,
        "compute_us": by_basis_us["modelled"] + by_basis_us["generic"],
        "carried_us": by_basis_us["carried"],
        "basis_share": {basis: time_us / (total_us or 1) for basis, time_us in by_basis_us.items()},
        "evidence": product.evidence,
        "timing_only": True,
        "notes": notes,
        "hazards": hazard_entries([e.call for e in estimates if e.call]),
        "ops": entries,
    }


def interval_of(entries: Iterable[Document]) -> tuple[float, float]:
    """The 80% interval of the rows' total."""
    return interval_us(
        (entry["op"], entry["count"] * time_us, entry["high_us"] / time_us)
        for entry in entries
        if (time_us := entry["duration_us"])
    )


def _entry(product: Product, estimate: Estimate, on_source: Estimate | None) -> Document:
    row, call = estimate.row, estimate.call
    entry = call_entry(call, product.clock_mhz) if call else _carried(estimate)
    entry |= {"op": row.type, "name": row.name, "line": row.line, "stream": row.stream}
    entry["count"] = row.count
    notes, scale, kept_error = entry["notes"], 1.0, 1.0
    notes += row.notes
    if row.measured_us is not None:
        entry["measured_us"] = row.measured_us
    if call:
        entry["simulated_us"] = call.duration_us
        if not entry["calibrated"]:
            notes.append(UNMEASURED_NOTE)
        if row.size_bytes > product.hbm.size_bytes:
            notes.append(f"The operands exceed the {format_bytes(product.hbm.size_bytes)} of HBM.")
        if on_source and (row.measured_us is None or not on_source.duration_us):
            notes.append(_UNSCALED_NOTE)
        elif on_source and row.measured_us is not None:
            scale = row.measured_us / on_source.duration_us
            entry["duration_us"] = row.measured_us * (call.duration_us / on_source.duration_us)
            kept_error = _kept_error(call.duration_us, on_source.duration_us)
            _set_interval(entry, call.duration_us, kept_error)
    entry["cycles"] = round(entry["duration_us"] * product.clock_mhz)
    for kernel in entry["kernels"]:
        simulated_us = kernel["duration_us"]
        kernel["duration_us"] *= scale
        kernel["launch_us"] *= scale
        _set_interval(kernel, simulated_us, kept_error)
        kernel["cycles"] = round(kernel["duration_us"] * product.clock_mhz)
    return entry


def _place(entry: Document, start_us: float, end_us: float, host_us: float) -> None:
    entry |= {"start_us": start_us, "end_us": end_us, "host_us": host_us}
    for kernel in entry["kernels"]:
        kernel["start_us"] = start_us
        start_us += kernel["duration_us"]


def _kept_error(simulated_us: float, on_source_us: float) -> float:
    """An error that both products share cancels. It is taken to do so less as they differ more."""
    return min(1.0, abs(log(simulated_us / on_source_us)) / log(_UNRELATED_RATIO))


def _set_interval(entry: Document, simulated_us: float, kept_error: float) -> None:
    """Move the interval of a row or a kernel from its simulated time to its scaled one."""
    spread = (entry["high_us"] / simulated_us) ** kept_error if simulated_us else 1.0
    entry["low_us"], entry["high_us"] = entry["duration_us"] / spread, entry["duration_us"] * spread


def _carried(estimate: Estimate) -> Document:
    is_timed = estimate.row.measured_us is not None
    return {
        "op": estimate.row.type,
        **dict.fromkeys(("duration_us", "low_us", "high_us"), estimate.duration_us),
        "block_dim": 0,
        "bound": "none",
        "basis": "carried",
        "reason": estimate.reason,
        "values": "host",
        "pipe_busy": {},
        **dict.fromkeys(COUNTS, 0),
        "region": "",
        "module": "",
        "source": "",
        "notes": [] if is_timed else ["The row has no duration to carry, and counts as 0."],
        "kernels": [],
    }
