"""How a trace and a product show themselves in a notebook."""

from collections import Counter

from npusim.analysis import markup, tables
from npusim.analysis.calls import note_lines
from npusim.base.units import format_bytes, format_interval
from npusim.product import Product
from npusim.product.fields import L2, Hbm
from npusim.trace import Trace

_SHOWN_OPS, _SHOWN_REMARKS = 10, 5


def trace_html(trace: Trace) -> str:
    title = markup.heading(f"Trace on {trace.product}{', timing only' * trace.timing_only}")
    if not trace.calls:
        return markup.block(title, markup.paragraph("Nothing ran on the device."))
    ops, count = tables.time_by_op(trace), len(trace.calls)
    rows = [
        (op, f"{row.calls:,}", f"{row.time_us:,.2f}", f"{row.share:.1%}", row.bound, row.basis)
        for op, row in ops.head(_SHOWN_OPS).iterrows()
    ]
    if len(ops) > _SHOWN_OPS:
        rest = ops.iloc[_SHOWN_OPS:]
        calls, time_us, share = (rest[name].sum() for name in ("calls", "time_us", "share"))
        rows.append((f"{len(rest)} more", f"{calls:,}", f"{time_us:,.2f}", f"{share:.1%}", "", ""))
    hazards = dict.fromkeys(f"Hazard in {h['op']}: {h['message']}" for h in trace.hazards)
    notes = note_lines((call.op, note) for call in trace.calls for note in call.notes)
    return markup.block(
        title,
        markup.paragraph(f"{trace.total_us:,.2f} µs in {count:,} call{'s' * (count != 1)}."),
        markup.paragraph(f"80% interval: {format_interval(*trace.interval_us)} µs."),
        markup.table(("op", ">calls", ">time (µs)", ">share", "bound", "basis"), rows),
        markup.bullets(_shortened(list(hazards))),
        markup.paragraph(f"Evidence: {trace.product.evidence}"),
        markup.bullets(_shortened(notes)),
    )


def product_html(product: Product) -> str:
    cube, vector = product.cube, product.vector
    peak_tflops = product.peak_flops_per_s() / 1e12
    buffers = {"L1": cube.l1_bytes, "L0A": cube.l0a_bytes, "L0B": cube.l0b_bytes}
    buffers |= {"L0C": cube.l0c_bytes, "unified": vector.unified_buffer_bytes}
    marks = Counter(mark.kind for mark in product.marks.values())
    levels: dict[str, L2 | Hbm] = {"L2": product.l2, "HBM": product.hbm}
    memories = [
        (name, f"{format_bytes(level.size_bytes)} at {level.bandwidth_bytes_per_s / 1e9:,.0f} GB/s")
        for name, level in levels.items()
    ]
    facts = [
        ("Clock", f"{product.clock_mhz:,.0f} MHz"),
        ("Cube", f"{cube.cores} cores, {peak_tflops:,.1f} TFLOP/s in float16"),
        ("Vector", f"{vector.cores} cores, {format_bytes(vector.width_bytes)} wide"),
        ("Buffers of a core", ", ".join(f"{n} {format_bytes(b)}" for n, b in buffers.items())),
        *memories,
        ("Host link", f"{product.interconnect.host.bandwidth_bytes_per_s / 1e9:,.0f} GB/s"),
        ("Fields", ", ".join(f"{count} {kind}" for kind, count in marks.most_common())),
        ("Evidence", product.evidence),
    ]
    return markup.block(markup.heading(product), markup.facts(facts))


def _shortened(texts: list[str]) -> list[str]:
    extra = len(texts) - _SHOWN_REMARKS
    return [*texts[:_SHOWN_REMARKS], f"and {extra:,} more"] if extra > 0 else texts
