"""A trace as one HTML page that needs no script and no other file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape

from matplotlib.figure import Figure

from npusim.analysis.explain import explain
from npusim.analysis.html_page import picture, write_page
from npusim.analysis.markup import bullets, facts, heading, paragraph, table
from npusim.analysis.overview import PARTS, Overview, Table
from npusim.analysis.plots.window import Window
from npusim.analysis.suggestions import suggest_for_run, suggestions_html
from npusim.base.files import PathLike
from npusim.base.units import format_bytes, format_time
from npusim.trace import Trace
from npusim.trace.groups import by_op, grouped

_MAX_ROWS = 20
_PART_COLOURS = dict(
    zip(PARTS, ("#332288", "#882255", "#44AA99", "#CC6677", "#BBBBBB"), strict=True)
)
_BASES = {
    "modelled": "The op has its own tiling and instructions.",
    "generic": "The op has no model of its own, and is timed by its bytes alone.",
    "carried": "Not estimated: it keeps its time from a profile or from an earlier trace.",
}
# The policy forbids every request, and the empty icon keeps a browser from asking for one.


def write_report(trace: Trace, path: PathLike, top: int = 3) -> None:
    """`top` is the number of ops to explain. With none, nothing is simulated again."""
    view, title = Overview(trace), f"npusim report: {trace.product}"
    body = [paragraph("The trace holds no calls.")]
    if trace.queued:
        body = [*_answer(trace, view, top), *_times(trace, view), *_explanations(trace, view, top)]
    write_page(path, title, [*body, *_plots(trace), *_hazards(trace), *_grounds(trace, view)])


def _answer(trace: Trace, view: Overview, top: int) -> Iterator[str]:
    time_us, low_us, high_us, *_ = view.elapsed
    interval = f"80% interval: {format_time(low_us, high_us)}"
    yield f'<p class="time"><b>{format_time(time_us)}</b> elapsed ({interval})</p>'
    lines = view.answer()
    del lines["Elapsed"]
    yield f'<p class="time">The limit is {escape(lines.pop("Limit"))}</p>'
    if hazards := trace.hazards:
        yield f'<p class="hazard">Hazards: {len(hazards):,}. They are listed below.</p>'
    yield _parts_bar(view.parts_us)
    yield facts(lines.items())
    if top:
        nothing = paragraph("No change that could be simulated saves 1% of the time.")
        yield suggestions_html(suggest_for_run(view.work)) or nothing
        if any(call.arguments is None for call in view.work.calls):
            yield paragraph("Your own kernels keep their time here, as a trace does not hold them.")


def _parts_bar(parts_us: dict[str, float]) -> str:
    total_us, bar, keys = sum(parts_us.values()), "", []
    for part, time_us in parts_us.items():
        if time_us > 0.001 * total_us:
            colour, share = f"background:{_PART_COLOURS[part]}", time_us / total_us
            bar += f'<div style="width:{share:.2%};{colour}"></div>'
            key = f'<span class="key" style="{colour}"></span>'
            keys.append(f'<span class="part">{key}{format_time(time_us)} {PARTS[part]}</span>')
    return f'<div class="parts">{bar}</div><p>{" &ensp; ".join(keys)}</p>'


def _times(trace: Trace, view: Overview) -> Iterator[str]:
    yield "<h2>Where the time goes</h2>"
    streams = min(4, len({call.stream for call in view.work.queued}))
    height_inches = 2.4 + 0.8 * streams if Window.of(trace, None).is_long else 5
    yield _picture("The run over time", trace.plot_timeline, height_inches)
    yield from _section("region", view.regions)
    yield _picture("The ops that take the most time", trace.plot_top_ops, 3.8)
    yield from _section("module", view.modules)
    yield from _section("op", view.ops)
    yield from _section("source line", view.sources)
    if inner := list(_section("kernel line", view.kernel_lines)):
        yield from inner
        yield paragraph("Pipes overlap, so the shares of kernel lines do not add up to 100%.")
    if view.setup.queued:
        setup = table(*Overview(view.setup).ops(None))
        yield _folded("Set-up, which is left out of all the above", setup)


def _section(key: str, rows: Callable[..., Table]) -> Iterator[str]:
    """The costliest rows, with all of them a click away."""
    first, every = rows(), rows(None)
    if first.rows:
        yield heading(f"Time by {key}", 3) + table(*first)
    if every != first:
        yield _folded(f"All {len(every.rows):,}", table(*every))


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
    yield "<h2>Use of the chip</h2>"
    yield _picture("The ops against the product's roofline", trace.plot_roofline, 5)
    yield _picture("HBM bandwidth over time", trace.plot_bandwidth, 3.2)
    yield _picture("Use of the cores' buffers", trace.plot_buffer_use, 3.8)
    kernels = [kernel for call in trace.select(setup=False).queued for kernel in call.kernels]
    totals = {
        "Kernels": f"{len(kernels):,}",
        "Read from HBM": format_bytes(sum(k.hbm_read_bytes for k in kernels)),
        "Written to HBM": format_bytes(sum(k.hbm_written_bytes for k in kernels)),
    }
    yield facts(totals.items())


def _explanations(trace: Trace, view: Overview, top: int) -> Iterator[str]:
    if not (costliest := by_op(view.work.calls)[:top]):
        return
    yield "<h2>What limits the top ops</h2>"
    is_long = Window.of(trace, None).is_long
    for group in costliest:
        explanation = explain(trace, group.name)
        which = f", the longest of {len(group.calls):,}" if len(group.calls) > 1 else ""
        yield heading(f"{group.name} (call {explanation.call}{which})", 3)
        yield explanation._repr_html_()
        # A short run's own timeline has shown the pipes.
        if is_long and any(kernel.tracks for kernel in trace.calls[explanation.call].kernels):
            pipes = partial(trace.plot_timeline, explanation.call, cores=1)
            yield _picture("What each pipe does during the call", pipes, 3.2)


def _grounds(trace: Trace, view: Overview) -> Iterator[str]:
    yield "<h2>What the estimate rests on</h2>"
    values = "computed no values" if trace.timing_only else "computed its values"
    yield paragraph(f"Times are those of one chip and its host. The run {values}.")
    yield paragraph(f"Evidence: {trace.product.evidence}")
    yield bullets(view.notes())
    if total_us := view.work.total_us:
        bases = grouped(view.work.calls, lambda call: call.basis)
        rows = [(g.name, f"{g.time_us / total_us:.1%}", _BASES[g.name]) for g in bases]
        yield table(["Basis", ">Share of device time", "Meaning"], rows)
    if notes := dict.fromkeys((call.op, note) for call in trace.queued for note in call.notes):
        yield _folded("All that the ops assume", table(["Op", "Note"], list(notes)))
    yield "<h3>The product's numbers</h3>"
    marks, written = trace.product.marks, trace.product.written
    for kind in ("fitted", "assumed", "published"):
        if own := [(key, written[key], m.source) for key, m in marks.items() if m.kind == kind]:
            yield _folded(f"{len(own)} {kind}", table(["Key", "Value", "Source"], own))


def _picture(description: str, plot: Callable[..., object], height_inches: float) -> str:
    # A bare Figure needs no screen, and leaves nothing behind in pyplot.
    figure = Figure(figsize=(10, height_inches), layout="constrained")
    plot(ax=figure.add_subplot())
    return picture(figure, description, dpi=130)


def _folded(label: str, markup: str) -> str:
    return f"<details><summary>{escape(label)}</summary>{markup}</details>"


def _long_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    shown, rest = rows[:_MAX_ROWS], rows[_MAX_ROWS:]
    folded = _folded(f"{len(rest):,} more", table(headers, rest)) if rest else ""
    return table(headers, shown) + folded
