"""A trace as one HTML page that needs no script and no other file."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from html import escape
from importlib.metadata import version

import pandas as pd
from matplotlib.figure import Figure

from npusim.analysis.explain import explain
from npusim.analysis.markup import facts, heading, paragraph, table
from npusim.base.files import PathLike, replacing
from npusim.base.units import format_bytes, format_interval
from npusim.trace import Trace

_MAX_ROWS = 20
_BASES = {
    "modelled": "The op has its own tiling and instructions.",
    "generic": "The op has no model of its own, and is timed by its bytes alone.",
    "carried": "Not estimated: it keeps its time from a profile or from an earlier trace.",
}
# The policy forbids every request, and the empty icon keeps a browser from asking for one.
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1b1b; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
img { display: block; max-width: 100%; margin: 1rem 0 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: .8rem 0 }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e4e4e4; text-align: left;
  vertical-align: top }
summary { cursor: pointer }
footer { margin-top: 2rem; color: #666 }
</style>"""


def write_report(trace: Trace, path: PathLike, top: int = 3) -> None:
    """`top` is the number of ops to explain; each costs a few more simulations."""
    title = escape(f"npusim report: {trace.product}")
    parts = [
        f"{_HEAD}\n<title>{title}</title>\n<h1>{title}</h1>",
        *_summary(trace),
        *_hazards(trace),
        *_plots(trace),
        *_explanations(trace, top),
        *_grounds(trace),
        f"<footer>Written by npusim {version('npusim')}.</footer>\n</html>\n",
    ]
    with replacing(path) as file:
        file.write("\n".join(parts).encode(errors="backslashreplace"))


def _summary(trace: Trace) -> Iterator[str]:
    yield "<h2>Summary</h2>"
    if not trace.calls:
        yield paragraph("The trace holds no calls.")
        return
    kernels = [kernel for call in trace.calls for kernel in call.kernels]
    totals = {
        "Device time": f"{trace.total_us:,.2f} µs",
        "80% interval": f"{format_interval(*trace.interval_us)} µs",
        "Calls": f"{len(trace.calls):,}",
        "Kernels": f"{len(kernels):,}",
        "Read from HBM": format_bytes(sum(k.hbm_read_bytes for k in kernels)),
        "Written to HBM": format_bytes(sum(k.hbm_written_bytes for k in kernels)),
        "Run": "timing only" if trace.timing_only else "with values",
    }
    yield facts(totals.items())
    yield from _times("op", trace.time_by_op())
    if any(call.module for call in trace.calls):
        yield from _times("module", trace.time_by_module())
    lines = trace.time_by_source()
    if any(call.source for call in trace.calls):
        yield from _times("source line", lines[lines["level"] == "call"])
    if len(inner := lines[lines["level"] == "kernel"]):
        yield from _times("kernel line", inner)
        yield paragraph("Pipes overlap, so the shares of kernel lines do not add up to 100%.")


def _times(key: str, frame: pd.DataFrame) -> Iterator[str]:
    rows = [(name, f"{row.time_us:,.2f}", f"{row.share:.1%}") for name, row in frame.iterrows()]
    yield heading(f"Time by {key}", 3)
    yield _long_table([key.capitalize(), ">Time (µs)", ">Share"], rows)


def _hazards(trace: Trace) -> Iterator[str]:
    yield "<h2>Hazards</h2>"
    found = ((h["op"], h["kind"], h["message"], ", ".join(h["sources"])) for h in trace.hazards)
    if rows := [(*hazard, count) for hazard, count in Counter(found).items()]:
        yield _long_table(["Op", "Kind", "Message", "Source", ">Times"], rows)
    else:
        yield paragraph("None were reported.")


def _plots(trace: Trace) -> Iterator[str]:
    if not trace.calls:
        return
    yield "<h2>Plots</h2>"
    yield _picture("The ops that take the most time", trace.plot_top_ops, 3.5)
    yield _picture("What each pipe does over time", trace.plot_timeline, 5.5)
    yield _picture("The ops against the product's roofline", trace.plot_roofline, 5)
    yield _picture("HBM bandwidth over time", trace.plot_bandwidth, 3.2)
    yield _picture("Use of the unified buffer over time", trace.plot_buffer_use, 3.2)


def _explanations(trace: Trace, top: int) -> Iterator[str]:
    costliest = trace.time_by_op().head(top)["calls"]
    if len(costliest):
        yield "<h2>What limits the top ops</h2>"
    for op, count in costliest.items():
        explanation = explain(trace, str(op))
        which = f", the longest of {count:,}" if count > 1 else ""
        yield heading(f"{op} (call {explanation.call}{which})", 3)
        yield explanation._repr_html_()


def _grounds(trace: Trace) -> Iterator[str]:
    yield "<h2>What the estimate rests on</h2>"
    yield paragraph("Times are device times on one chip, without host and framework overhead.")
    yield paragraph(f"Evidence: {trace.product.evidence}")
    if trace.calls:
        shares = trace.summary()["basis_share"]
        rows = [(basis, f"{share:.1%}", _BASES[basis]) for basis, share in shares.items()]
        yield table(["Basis", ">Share of time", "Meaning"], rows)
    notes = dict.fromkeys((call.op, note) for call in trace.calls for note in call.notes)
    if notes:
        yield "<h3>What the ops assume</h3>"
        yield _long_table(["Op", "Note"], list(notes))
    yield "<h3>The product's numbers</h3>"
    marks, written = trace.product.marks, trace.product.written
    for kind in ("fitted", "assumed", "published"):
        if own := [(key, written[key], m.source) for key, m in marks.items() if m.kind == kind]:
            yield _folded(f"{len(own)} {kind}", table(["Key", "Value", "Source"], own))


def _picture(description: str, plot: Callable[..., object], height_inches: float) -> str:
    # A bare Figure needs no screen, and leaves nothing behind in pyplot.
    figure = Figure(figsize=(10, height_inches), layout="constrained")
    plot(ax=figure.add_subplot())
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'


def _folded(label: str, markup: str) -> str:
    return f"<details><summary>{escape(label)}</summary>{markup}</details>"


def _long_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    shown, rest = rows[:_MAX_ROWS], rows[_MAX_ROWS:]
    folded = _folded(f"{len(rest):,} more", table(headers, rest)) if rest else ""
    return table(headers, shown) + folded
