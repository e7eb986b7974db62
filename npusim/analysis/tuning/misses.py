"""A rebuilt kernel meets in L2 what the launch met, as no edit changes the bytes that it moves."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from npusim.analysis.tuning.rolling import leaves
from npusim.analysis.tuning.sketch import Blocks, Sketch
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.engine.traffic import SettledTraffic
from npusim.trace.records import KernelRun

# A rebuilt kernel's operands lie this far apart.
OPERAND_SPACING_BYTES = 1 << 48
# An operand, and whether it is written.
Flow = tuple[int, bool]
# By block and flow: running totals of the bytes moved, read from HBM and written to it.
Histories = dict[tuple[int, Flow], Array]


class Misses(NamedTuple):
    """The share of each operand's reads that miss L2, and the bytes that are written back."""

    shares: tuple[float, ...]
    written_back_bytes: float


def moved_bytes(*kinds: Blocks) -> Counter[Flow]:
    """Through L2."""
    moved: Counter[Flow] = Counter()
    for count, streams in kinds:
        for statement, times in (each for stream in streams for each in leaves(stream, count)):
            if (transfer := statement.op.transfer) and not transfer.bypass_l2:
                moved[transfer.operand, transfer.is_write] += times * transfer.size_bytes
    return moved


def _labels(run: KernelRun) -> dict[Flow, list[int]]:
    assert run.outline is not None
    found = defaultdict(set)
    for op in run.outline.ops:
        if op.transfer and not op.transfer.bypass_l2:
            label = run.labels.index((op.name, op.source))
            found[op.transfer.operand, op.transfer.is_write].add(label)
    return {flow: sorted(labels) for flow, labels in found.items()}


def recorded_misses(run: KernelRun, operands: int) -> Misses:
    rows, labels = run.instructions, _labels(run)
    asked, missed, written = (
        np.bincount(rows["label"], rows[name] * rows["weight"], len(run.labels))
        for name in ("size_bytes", "hbm_read_bytes", "hbm_written_bytes")
    )
    loads = (labels.get((operand, False), []) for operand in range(operands))
    shares = (float(missed[own].sum() / (asked[own].sum() or 1)) for own in loads)
    cached = sorted({label for own in labels.values() for label in own})
    return Misses(tuple(shares), float(written[cached].sum()))


def recorded_histories(run: KernelRun, sub_cores: int) -> Histories:
    """For a run that has every row, and a core for each block."""
    rows, histories = run.instructions, {}
    numbers = [
        int(core.removeprefix("vector")) // (sub_cores if run.unit == "mixed" else 1)
        if core.startswith("vector")
        else int(core.removeprefix("cube"))
        for core, _ in run.tracks
    ]
    blocks = np.array(numbers)[rows["track"]]
    for flow, labels in _labels(run).items():
        chosen = np.isin(rows["label"], labels)
        for block in np.unique(blocks[chosen]).tolist():
            own = rows[chosen & (blocks == block)]
            columns = [own[name] for name in ("size_bytes", "hbm_read_bytes", "hbm_written_bytes")]
            histories[block, flow] = np.pad(np.array(columns, float).cumsum(1), ((0, 0), (1, 0)))
    return histories


class EvenTraffic(SettledTraffic):
    """Every transfer of an operand misses alike."""

    is_steady = True

    def __init__(self, sketch: Sketch, misses: Misses) -> None:
        self._missed = misses.shares
        filled_bytes = sum(
            size_bytes * (1.0 if is_write else misses.shares[operand])
            for (operand, is_write), size_bytes in moved_bytes(*sketch.blocks).items()
        )
        self._rate = misses.written_back_bytes / (filled_bytes or 1)

    def access(self, view: Tensor, size_bytes: int, write: bool, block: Any) -> tuple[float, float]:
        share = 0.0 if write else self._missed[view.origin // OPERAND_SPACING_BYTES]
        return share, size_bytes * (1.0 if write else share) * self._rate


class ReplayedTraffic(EvenTraffic):
    """Each block misses as one of the launch did, at the same point of its work.

    Where blocks read the same bytes, the first to ask pays for all, which puts them out of step.
    """

    def __init__(self, sketch: Sketch, misses: Misses, histories: Histories) -> None:
        super().__init__(sketch, misses)
        self._histories, self._recorded = histories, 1 + max(block for block, _ in histories)
        totals = ((count, moved_bytes(Blocks(1, streams))) for count, streams in sketch.blocks)
        self._totals_bytes = [moved for count, moved in totals for _ in range(count)]
        self._done_bytes: Counter[tuple[int, Flow]] = Counter()

    def access(self, view: Tensor, size_bytes: int, write: bool, block: Any) -> tuple[float, float]:
        flow = view.origin // OPERAND_SPACING_BYTES, write
        history = self._histories.get((block.index % self._recorded, flow))
        if history is None:
            return super().access(view, size_bytes, write, block)
        done_bytes, (moved, read, written) = self._done_bytes[block.index, flow], history
        self._done_bytes[block.index, flow] += size_bytes
        scale = moved[-1] / self._totals_bytes[block.index][flow]
        ends = done_bytes * scale, (done_bytes + size_bytes) * scale
        (first, last), (before, after) = (
            np.interp(ends, moved, read),
            np.interp(ends, moved, written),
        )
        return float((last - first) / scale / size_bytes), float((after - before) / scale)
