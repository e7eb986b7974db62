"""What would speed up a user's own kernel, best first."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npusim.analysis.suggestions import Suggestion
from npusim.analysis.tuning import edits
from npusim.analysis.tuning.changes import (
    LEAST_GAIN,
    SEARCHES,
    Change,
    best,
    can_deepen,
    is_worthwhile,
    needed_groups,
    overflow,
)
from npusim.analysis.tuning.simulation import Simulator, TooLong
from npusim.analysis.tuning.sketch import Sketch, sketch_of
from npusim.analysis.tuning.symptoms import idle_cores, symptoms
from npusim.analysis.tuning.words import places
from npusim.base.errors import InputError, NpusimError
from npusim.base.units import format_bytes, format_time
from npusim.product import Product
from npusim.trace.records import Call

# The rebuilt kernel must come this close to the launch's own time.
_TOLERANCE = 0.05
_LEAST_SLOWDOWN = 0.03
_MOST_BLOCKS = 65_535
_TRIED_CAUSES = "dma", "latency", "vector", "cube"


@dataclass(frozen=True)
class Edit(Suggestion):
    """A change to a kernel's source. `settings` has its numbers, and `sources` its lines."""

    kind: str = ""
    remedy: str = ""
    sources: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def change(self) -> str:
        return self.remedy

    def __str__(self) -> str:
        remedy = self.remedy[0].upper() + self.remedy[1:]
        result = f"{format_time(self.duration_us)}, {self.gain:.0%} less"
        return f"{self.description}. {remedy}: {result}."


class Advice(NamedTuple):
    """`steady_us` is the time of a repeat, where dirty data in L2 makes that longer."""

    remarks: list[str]
    edits: tuple[Edit, ...] = ()
    together: Edit | None = None
    steady_us: float | None = None
    is_simulated: bool = False

    def answers(self, cause: str) -> bool:
        """Whether the general advice for a cause has been tried, and need not be given."""
        return bool(self.edits) or (self.is_simulated and cause in _TRIED_CAUSES)


def advise(call: Call, product: Product) -> Advice:
    try:
        return _simulated(call, product)
    except NpusimError as error:
        cause = str(error)
    except (LookupError, ValueError, ArithmeticError, RecursionError):
        cause = "the trace's outline of the kernel is damaged"
    found = [line for run in call.kernels for line in symptoms(run, product)]
    return Advice([*found, f"No gain is simulated, as {cause}. Edit it and run it again."])


def _simulated(call: Call, product: Product) -> Advice:
    run = call.kernels[0]
    if run.outline is None or len(call.kernels) > 1:
        raise InputError("the trace holds no outline of this kernel")
    if any("-after-" in hazard.kind for hazard in run.hazards):
        raise InputError("the kernel lacks a sync, and adding it may change its time")
    if run.block_dim > _MOST_BLOCKS:
        raise InputError(f"the launch has more than {_MOST_BLOCKS:,} blocks")
    counts = [count for count, _ in run.outline.blocks]
    if sum(counts) != run.block_dim or min(counts) < 1:
        raise ValueError("the outline is of other blocks")
    sketch = sketch_of(run.outline)
    simulator = Simulator(run, product, sketch)
    rebuilt_us = simulator.time_us(sketch)
    if abs(rebuilt_us / run.duration_us - 1) > _TOLERANCE:
        raise InputError(f"the kernel takes {format_time(rebuilt_us)} when rebuilt from the trace")

    def edit(kind: str, change: Change) -> Edit:
        share = simulator.time_us(change.sketch) / rebuilt_us
        sources = change.sources or ((call.source,) if call.source else ())
        where = "" if change.sources or not sources else f" in the launch at {call.source}"
        result = change.finding + where, share * run.duration_us, 1 - share
        return Edit(
            *result, kind=kind, remedy=change.remedy, sources=sources, settings=change.settings
        )

    dirty_bytes, misses = simulator.repeated(sketch)
    slowdown = simulator.time_us(sketch, misses) / simulator.time_us(sketch, simulator.misses)
    steady_us, remarks = None, []
    if slowdown > 1 + _LEAST_SLOWDOWN and misses.written_back_bytes > run.hbm_written_bytes:
        steady_us = slowdown * run.duration_us
        remarks.append(
            f"It leaves {format_bytes(round(dirty_bytes))} of dirty data in L2, which the next "
            f"launch must write back. Repeated on the same tensors, it takes "
            f"{format_time(steady_us)}."
        )
    found, together = [], None
    try:
        for kind, search in SEARCHES.items():
            if change := best(simulator, sketch, search):
                found.append(edit(kind, change))
        if found and (combined := _combined(simulator, sketch)):
            together = edit("together", combined)
            if together.duration_us >= min(each.duration_us for each in found):
                together = None
        remarks += _left_out(simulator, sketch, {each.kind for each in found})
    except TooLong as error:
        remarks.append(f"Not every change was tried, as {error}.")
    found.sort(key=lambda each: each.duration_us)
    return Advice(remarks, tuple(found), together, steady_us, is_simulated=True)


def _combined(simulator: Simulator, sketch: Sketch) -> Change | None:
    """Each change is sized afresh on top of those before it, so that all fit at once.

    More cores come first, as larger tiles would leave too few to share out. Larger tiles and
    more of them compete for room, so each gets the first pick in turn.
    """
    chains = []
    for order in (["tiles", "buffers"], ["buffers", "tiles"]):
        chain: list[Change] = []
        for kind in ("cores", "sync", "rows", "alignment", *order):
            if change := best(simulator, chain[-1].sketch if chain else sketch, SEARCHES[kind]):
                chain.append(change)
        chains += [chain] if len(chain) > 1 else []
    if not chains:
        return None
    chain = min(chains, key=lambda own: simulator.time_us(own[-1].sketch))
    settings: dict[str, Any] = {}
    for change in chain:
        factor = settings.get("tile_factor", 1) * change.settings.get("tile_factor", 1)
        settings |= change.settings | ({"tile_factor": factor} if "tile_factor" in settings else {})
    remedy = "; ".join(change.remedy for change in chain)
    sources = tuple(dict.fromkeys(source for change in chain for source in change.sources))
    return Change(chain[-1].sketch, "The changes together", remedy, sources, settings)


def _left_out(simulator: Simulator, sketch: Sketch, kinds: set[str]) -> Iterator[str]:
    """What an author would expect to be told to do, and why it is not advised."""
    if "cores" not in kinds:
        for line in idle_cores(simulator.run, simulator.product):
            why = f"Sharing its work among them saves less than {LEAST_GAIN:.0%} by itself."
            if not edits.shared_among(sketch, simulator.cores):
                why = "No loop of independent results was found to share among them."
            yield f"{line} {why}"
    groups = [] if "buffers" in kinds else can_deepen(simulator, sketch, 1)
    if overflow(simulator, edits.deepened(sketch, groups, 1)):
        groups = needed_groups(simulator, sketch, groups, 1)
        deeper = edits.deepened(sketch, groups, 1)
        if (needed := overflow(simulator, deeper)) and is_worthwhile(simulator, sketch, deeper):
            lines = places(sketch.groups[n].tiles.name for n in groups)
            yield f"Its pipes take turns on the tiles at {lines}, but more would need {needed}."
    if not kinds:
        yield f"None of the changes that were simulated saves {LEAST_GAIN:.0%} of its time."
