"""How a trace and a product show themselves in a notebook."""

from collections import Counter

from npusim.analysis import markup
from npusim.analysis.overview import Overview
from npusim.base.units import format_bytes
from npusim.product import Product
from npusim.product.fields import L2, Hbm
from npusim.trace import Trace

_SHOWN_HAZARDS = 5


def trace_html(trace: Trace) -> str:
    view = Overview(trace)
    title = markup.heading(f"Trace on {view.title}")
    if not trace.queued:
        return markup.block(title, markup.paragraph("Nothing ran on the device."))
    hazards = dict.fromkeys(f"Hazard in {h['op']}: {h['message']}" for h in trace.hazards)
    return markup.block(
        title,
        markup.facts(view.answer().items()),
        *(
            markup.table(*table)
            for table in (view.regions(), view.ops(), view.modules())
            if table.rows
        ),
        markup.bullets(_shortened(list(hazards))),
        markup.paragraph(f"Evidence: {trace.product.evidence}"),
        markup.bullets(view.notes("`trace.summary()` has the rest of the notes.")),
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
    extra = len(texts) - _SHOWN_HAZARDS
    return [*texts[:_SHOWN_HAZARDS], f"and {extra:,} more"] if extra > 0 else texts
