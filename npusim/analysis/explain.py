"""What bounds an op, in plain words, and what would help."""

from dataclasses import dataclass

from npusim.analysis import markup
from npusim.analysis.calls import find_call
from npusim.analysis.causes import CAUSES, COMPILED_SCALAR_ADVICE
from npusim.analysis.critical_path import critical_path, totals_us
from npusim.analysis.suggestions import Suggestion, is_unaligned, suggest_changes, suggestions_html
from npusim.analysis.tuning.advice import Advice, advise
from npusim.analysis.tuning.changes import is_compiled
from npusim.base.errors import NpusimError
from npusim.base.units import format_time
from npusim.trace import Trace
from npusim.trace.records import Call

_MOST_SOURCES = 3


@dataclass(frozen=True)
class Explanation:
    """`path_us` and `sources_us` divide the critical path by cause and by source line."""

    call: int
    op: str
    duration_us: float
    cause: str
    text: str
    path_us: dict[str, float]
    sources_us: dict[str, float]
    suggestions: tuple[Suggestion, ...]
    # For a user's own kernel: the changes made together, and the time of a repeat if it is longer.
    together: Suggestion | None = None
    steady_us: float | None = None

    def __str__(self) -> str:
        heading = ["What would help, each simulated alone:"] if self.suggestions else []
        together = [str(self.together)] if self.together else []
        return "\n".join([self.text, *heading, *(f"  {s}" for s in self.suggestions), *together])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        paragraphs = map(markup.paragraph, self.text.splitlines())
        together = [self.together] if self.together else []
        return markup.block(*paragraphs, suggestions_html([*self.suggestions, *together]))


def explain(trace: Trace, call: int | str | None = None) -> Explanation:
    """Explain a call: by its index, the longest of an op's name, or the longest after set-up."""
    index = find_call(trace, call)
    found = trace.calls[index]
    title = f"{found.op} (call {index})"
    path = list(critical_path(found, trace.product))
    path_us = totals_us((stretch.cause, stretch.duration_us) for stretch in path)
    if not path_us:
        text = f"{title} launches no kernel and takes no time."
        return Explanation(index, found.op, 0.0, "none", text, {}, {}, ())

    cause, duration_us = next(iter(path_us)), found.duration_us
    name, advice = CAUSES[cause]
    shares = _shares({CAUSES[c].name: time_us for c, time_us in path_us.items()}, duration_us)
    lines = [
        f"{title} takes {format_time(duration_us)} on {trace.product}, and is bound by {name}.",
        f"Its critical path: {shares}.",
    ]
    if len(found.kernels) > 1:
        kernels_us = totals_us((kernel.name, kernel.duration_us) for kernel in found.kernels)
        lines.append(f"It runs {len(found.kernels)} kernels: {_shares(kernels_us, duration_us)}.")
    lines += _surroundings(found)
    moving_us = sum(path_us.get(name, 0.0) for name in ("hbm", "l2", "dma"))
    if moving_us >= 0.1 * duration_us and is_unaligned(found, trace.product):
        line_bytes = trace.product.transfers.line_bytes
        advice += f" Align its tensors and their rows to {line_bytes} bytes."
    sources_us: dict[str, float] = {}
    suggestions: list[Suggestion] = []
    own = Advice([])
    if found.arguments is None:
        sources_us = totals_us((stretch.source, stretch.duration_us) for stretch in path)
        if listed := _shares(dict(list(sources_us.items())[:_MOST_SOURCES]), duration_us):
            lines.append(f"The source lines with most of that path: {listed}.")
        if cause == "scalar" and is_compiled(found.kernels[0]):
            advice = COMPILED_SCALAR_ADVICE
        own = advise(found, trace.product)
        suggestions += own.edits
        lines += own.remarks if own.answers(cause) else [advice, *own.remarks]
    else:
        suggestions, remarks = _simulated(trace, index, path_us)
        lines += [advice, *remarks]
    if found.basis == "generic":
        lines.append("The op has no model of its own: this explains one pass over its operands.")
    text, changes = "\n".join(lines), tuple(suggestions)
    parts = index, found.op, duration_us, cause, text, path_us, sources_us, changes
    return Explanation(*parts, own.together, own.steady_us)


def _surroundings(call: Call) -> list[str]:
    """What it costs beyond its own kernels."""
    lines = []
    if call.peers_us >= 0.01 * call.duration_us:
        lines.append(f"It first waits {format_time(call.peers_us)} for other ranks.")
    if call.slowed_us >= 0.01 * call.duration_us:
        lines.append(f"The work of other streams adds {format_time(call.slowed_us)} to it.")
    if call.host_us > call.duration_us:
        lines.append(f"The host takes longer than that to queue it: {format_time(call.host_us)}.")
    return lines


def _simulated(
    trace: Trace, index: int, path_us: dict[str, float]
) -> tuple[list[Suggestion], list[str]]:
    try:
        baseline_us, suggestions = suggest_changes(trace, index, path_us)
    except NpusimError as error:
        return [], [f"No gain is simulated, as the trace cannot be run again: {error}"]
    if not suggestions:
        return [], ["None of the changes that were simulated saves 1% of its time."]
    if abs(baseline_us / trace.calls[index].duration_us - 1) > 0.01:
        again = f"Run again from the trace it takes {format_time(baseline_us)}"
        return suggestions, [f"{again}, and gains are against that."]
    return suggestions, []


def _shares(times_us: dict[str, float], whole_us: float) -> str:
    shares = ((name, time_us / whole_us) for name, time_us in times_us.items())
    return ", ".join(f"{name} {share:.0%}" for name, share in shares if share >= 0.01)
