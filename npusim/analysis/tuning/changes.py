"""For each kind of change, the search for its best size, and the words for it."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from npusim.analysis.tuning import edits
from npusim.analysis.tuning.rolling import leaves
from npusim.analysis.tuning.simulation import Simulator
from npusim.analysis.tuning.sketch import Sketch, Statement
from npusim.analysis.tuning.words import listed, places
from npusim.base.errors import DeadlockError
from npusim.base.tensor import Space
from npusim.base.units import format_bytes
from npusim.trace.outline import PROLOGUE
from npusim.trace.records import KernelRun

# A change must save this share of the time; a larger form of one, this much more.
LEAST_GAIN, _LEAST_FURTHER_GAIN = 0.05, 0.03
# A group whose extra tiles save less than this is left as it is.
_LEAST_GROUP_GAIN = 0.01
_FACTORS = 2, 4, 8, 16, 32, 64, 128, 256
_UNITS = {"vector": "vector cores", "cube": "cube cores", "mixed": "cube cores"}


class Change(NamedTuple):
    """`finding` says what is wrong and `remedy` what to do; `settings` has that as numbers."""

    sketch: Sketch
    finding: str
    remedy: str
    sources: tuple[str, ...]
    settings: dict[str, Any]


Search = Callable[[Simulator, Sketch], Iterable[Change]]


def best(simulator: Simulator, sketch: Sketch, search: Search) -> Change | None:
    """The first of a search's changes that is nearly as good as any, if it is worth making."""
    timed = [(_time_us(simulator, change.sketch), change) for change in search(simulator, sketch)]
    enough_us = min((time_us for time_us, _ in timed), default=0.0) / (1 - _LEAST_FURTHER_GAIN)
    close = (change for time_us, change in timed if time_us <= enough_us)
    return next((each for each in close if is_worthwhile(simulator, sketch, each.sketch)), None)


def is_worthwhile(simulator: Simulator, sketch: Sketch, edited: Sketch) -> bool:
    return _time_us(simulator, edited) <= simulator.time_us(sketch) * (1 - LEAST_GAIN)


def overflow(simulator: Simulator, sketch: Sketch) -> str:
    """What the tiles need of a buffer that cannot hold them, or nothing if all fit."""
    for space in dict.fromkeys(group.tiles.space for group in sketch.groups):
        needed, held = sketch.used_bytes(space), simulator.product.capacity_bytes(Space(space))
        if needed > held:
            return f"{format_bytes(needed)} of {space.upper()}, which holds {format_bytes(held)}"
    return ""


def _time_us(simulator: Simulator, sketch: Sketch) -> float:
    try:
        return simulator.time_us(sketch)
    except DeadlockError:
        # The kernel's own flags count on the loops that it has.
        return float("inf")


def _buffers(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    forms = [(sketch, Fraction(1))]
    if overflow(simulator, edits.deepened(sketch, edits.handed_on(sketch), 1)):
        halved = edits.retiled(sketch, Fraction(1, 2))
        forms += [(halved, Fraction(1, 2))] if halved else []
    for form, factor in forms:
        for more in (1, 2):
            if groups := needed_groups(simulator, form, _fitting(simulator, form, more), more):
                edited = edits.deepened(form, groups, more)
                yield _deeper(sketch, edited, groups, factor, is_compiled(simulator.run))


def is_compiled(run: KernelRun) -> bool:
    """Whether a compiler chose the kernel's tiles and syncs, as Triton's does."""
    return run.outline is not None and run.outline.kernel_class != "user"


def can_deepen(simulator: Simulator, sketch: Sketch, more: int) -> list[int]:
    """Where a compiler places the tiles, its author can ask only for double buffering."""
    is_by_hand = not is_compiled(simulator.run)
    return [n for n in edits.handed_on(sketch) if is_by_hand or sketch.groups[n].depth + more <= 2]


def _fitting(simulator: Simulator, sketch: Sketch, more: int) -> list[int]:
    """The groups that have room for more tiles, the shallowest and smallest going first."""
    chosen: list[int] = []
    for group in sorted(can_deepen(simulator, sketch, more), key=lambda n: sketch.groups[n][1:]):
        if not overflow(simulator, edits.deepened(sketch, [*chosen, group], more)):
            chosen.append(group)
    return chosen


def needed_groups(simulator: Simulator, sketch: Sketch, chosen: list[int], more: int) -> list[int]:
    """Of the chosen groups, those whose extra tiles save time."""
    all_us = _time_us(simulator, edits.deepened(sketch, chosen, more))
    if all_us > simulator.time_us(sketch) * (1 - _LEAST_GROUP_GAIN):
        return []
    for group in chosen[::-1]:
        others = [each for each in chosen if each != group]
        others_us = _time_us(simulator, edits.deepened(sketch, others, more))
        chosen = others if others_us * (1 - _LEAST_GROUP_GAIN) <= all_us else chosen
    return sorted(chosen)


def _deeper(
    sketch: Sketch, edited: Sketch, chosen: list[int], factor: Fraction, by_compiler: bool
) -> Change:
    pipes = {n: own for n, own in edits.handed_on(edited).items() if n in chosen}
    names = {n: sketch.groups[n].tiles.name for n in pipes}
    turns = listed(dict.fromkeys(pipe for own in pipes.values() for pipe in own))
    old, new = ([str(s.groups[n].depth) for n in pipes] for s in (sketch, edited))
    old, new = (counts[:1] if len({*counts}) == 1 else counts for counts in (old, new))
    verb = "take turns" if "1" in old else "wait for one another"
    is_one = len(pipes) == 1
    groups = f"group{'' if is_one else 's'} at {places(names.values())}"
    finding = (
        f"{turns} {verb}, because the tile {groups} {'has' if is_one else 'have'} only "
        f"{listed(old)} tile{'' if old == ['1'] else 's'}"
    )
    remedy = f"use {listed(new)} tiles in the {groups}"
    if by_compiler:
        finding = f"{turns} take turns on the blocks at {places(names.values())}"
        remedy = "give them two buffers each, with multibuffer=True"
    settings: dict[str, Any] = {"depths": {names[n]: edited.groups[n].depth for n in pipes}}
    if factor != 1:
        remedy = f"halve the loop's tiles to make room, and {remedy}"
        settings["tile_factor"] = float(factor)
    if edited.is_resynced and not sketch.is_resynced:
        remedy += ", with a sync for each tile in place of the flags and barriers"
    return Change(edited, finding, remedy, tuple(names.values()), settings)


def _sync(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    if edited := edits.resynced(sketch):
        waits = [each for each in sketch.statements() if each.op.kind == "wait"]
        # A wait on the scalar pipe holds up all the others.
        barriers = [each for each in waits if each.op.pipe[0] == "S"]
        if not (sources := _sources(barriers) or _sources(waits)):
            return
        pipes = listed({each.op.pipe[0]: 0 for each in sketch.statements() if each.uses})
        finding = f"{pipes} take turns, because the sync at {places(sources)} waits for too much"
        yield Change(edited, finding, "wait only for the tile that is needed", sources, {})


def _cores(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    cores, blocks, unit = simulator.cores, sketch.block_dim, _UNITS.get(simulator.run.unit)
    working = sum(n for n, streams in sketch.blocks if any(streams))
    if working == blocks == cores or not unit:
        return
    finding = f"{cores - working} of the {cores} {unit} idle"
    if working >= cores:
        finding = f"{blocks} blocks take turns on {cores} {unit}, and each starts up afresh"
    for parts in (1, *_FACTORS[:5]):
        form = sketch if parts == 1 else edits.retiled(sketch, Fraction(1, parts))
        if not form:
            return
        if edited := edits.shared_among(form, cores):
            remedy = f"share the work among {edited.block_dim} blocks"
            settings: dict[str, Any] = {"blocks": edited.block_dim}
            if parts > 1:
                remedy = f"cut each tile in {parts}, and {remedy}"
                settings["tile_factor"] = 1 / parts
            yield Change(edited, finding, remedy, (), settings)
            if edited.block_dim == cores:
                return


def _tiles(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    for factor in _FACTORS:
        edited = edits.retiled(sketch, Fraction(factor))
        if not edited or overflow(simulator, edited):
            return
        changed, names = _changed(sketch, edited), _resized(sketch, edited)
        sizes = sorted({s.op.transfer.size_bytes for s in changed if s.op.transfer})
        moved = " to ".join(dict.fromkeys(map(format_bytes, sizes[:1] + sizes[-1:])))
        lines = places(_sources(changed))
        finding = f"The transfers at {lines} move {moved} each, too little to hide their latency"
        parts = "blocks" if is_compiled(simulator.run) else "tiles"
        remedy = f"make the {parts} at {places(names)} {factor} times as {_larger(sketch, edited)}"
        if any(each.op.name == PROLOGUE for each, _ in _dropped(sketch, edited)):
            count = f"{simulator.run.tiles:,}"
            finding = f"Each of {count} instances pays a prologue, for transfers of only {moved}"
            remedy += ", in a grid as many times smaller"
        yield Change(edited, finding, remedy, _sources(changed), {"tile_factor": factor})


def _larger(sketch: Sketch, edited: Sketch) -> str:
    if any(each.op.matmul for each in sketch.statements()):
        return "long in K"
    old, new = (
        {t.burst_bytes for each in own.statements() if (t := each.op.transfer) and t.bursts > 1}
        for own in (sketch, edited)
    )
    return "large" if not old else "wide" if new - old else "tall"


def _rows(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    for factor in _FACTORS:
        if not (edited := edits.widened(sketch, factor)):
            return
        changed = _changed(sketch, edited)
        row = format_bytes(min(s.op.transfer.burst_bytes for s in changed if s.op.transfer))
        finding = f"The transfers at {places(_sources(changed))} move rows of only {row}"
        remedy = f"reshape the tiles to rows {factor} times as long"
        yield Change(edited, finding, remedy, _sources(changed), {"row_factor": factor})


def _alignment(simulator: Simulator, sketch: Sketch) -> Iterator[Change]:
    line_bytes = simulator.product.transfers.line_bytes
    if edited := edits.aligned(sketch, line_bytes):
        sources = _sources(_changed(sketch, edited))
        finding = f"The transfers at {places(sources)} are not aligned to {line_bytes} B"
        remedy = f"pad the rows in GM, and start each at a multiple of {line_bytes} B"
        yield Change(edited, finding, remedy, sources, {"alignment_bytes": line_bytes})


def _dropped(sketch: Sketch, edited: Sketch) -> list[tuple[Statement, int]]:
    """The statements that an edit changes or runs less often, as they were, with their counts."""
    kept = {each for stream in edited.streams for each in leaves(stream)}
    return [each for stream in sketch.streams for each in leaves(stream) if each not in kept]


def _changed(sketch: Sketch, edited: Sketch) -> list[Statement]:
    """The transfers that an edit changes, as they were."""
    return [each for each, _ in _dropped(sketch, edited) if each.op.transfer]


def _resized(sketch: Sketch, edited: Sketch) -> list[str]:
    pairs = zip(sketch.groups, edited.groups, strict=True)
    return [old.tiles.name for old, new in pairs if old.size_bytes != new.size_bytes]


def _sources(own: Iterable[Statement]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.source for each in own if each.source))


SEARCHES: dict[str, Search] = {
    "cores": _cores,
    "sync": _sync,
    "buffers": _buffers,
    "tiles": _tiles,
    "rows": _rows,
    "alignment": _alignment,
}
