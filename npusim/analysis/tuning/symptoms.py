"""What the rows of a kernel show by themselves, where no change can be simulated."""

from collections.abc import Iterator

import numpy as np

from npusim.analysis.tuning.words import listed, places
from npusim.base.dtypes import Array
from npusim.base.units import format_bytes
from npusim.product import Product
from npusim.trace.records import KernelRun

# A pipe matters once it has this share of the work of the busiest.
_LEAST_BUSY_SHARE = 0.15
# Pipes take turns if less than this share of their work is done side by side.
_MOST_OVERLAP = 0.05
# A transfer is small if it takes less than this share of its own latency.
_SMALL_SHARE = 0.25
_LEAST_REPEATS = 4


def symptoms(run: KernelRun, product: Product) -> list[str]:
    if not len(run.instructions):
        return []
    return [*_turns(run), *idle_cores(run, product), *_small_transfers(run, product)]


def idle_cores(run: KernelRun, product: Product) -> Iterator[str]:
    cores, unit = product.blocks(run.unit), "vector" if run.unit == "vector" else "cube"
    if run.block_dim < cores and run.unit != "aicpu":
        yield f"{cores - run.block_dim} of the {cores} {unit} cores idle."


def _turns(run: KernelRun) -> Iterator[str]:
    rows = run.instructions
    core = run.tracks[rows["track"][rows["end_us"].argmax()]][0]
    own = {
        pipe: rows[rows["track"] == track]
        for track, (name, pipe) in enumerate(run.tracks)
        if name == core and pipe != "S"
    }
    busy_us = {pipe: float((r["end_us"] - r["start_us"]).sum()) for pipe, r in own.items()}
    least_us = _LEAST_BUSY_SHARE * max(busy_us.values(), default=0.0)
    pipes = [pipe for pipe in own if busy_us[pipe] > least_us and len(own[pipe]) > 1]
    if len(pipes) < 2:
        return
    together = np.concatenate([own[pipe] for pipe in pipes])
    if _covered_us(together) > (1 - _MOST_OVERLAP) * sum(busy_us[pipe] for pipe in pipes):
        lines = places(
            run.labels[n][1] for n in np.unique(together["label"][together["wait_us"] > 0])
        )
        yield f"{listed(pipes)} take turns, waiting at {lines}: more tiles would let them overlap."


def _covered_us(rows: Array) -> float:
    """The time in which any of the rows runs."""
    rows = rows[np.argsort(rows["start_us"])]
    ended_us = np.concatenate([[0.0], np.maximum.accumulate(rows["end_us"])[:-1]])
    return float((rows["end_us"] - np.maximum(rows["start_us"], ended_us)).clip(0).sum())


def _small_transfers(run: KernelRun, product: Product) -> Iterator[str]:
    rows = run.instructions
    counts, sizes_bytes = (
        np.bincount(rows["label"], rows["weight"] * values, len(run.labels))
        for values in (1, rows["size_bytes"])
    )
    small = {}
    for (name, source), count, size_bytes in zip(run.labels, counts, sizes_bytes, strict=True):
        if "gm" in name and name in product.dma and count >= _LEAST_REPEATS * run.block_dim:
            path = product.dma[name]
            own_us = size_bytes / count / path.rate_bytes_per_cycle / product.clock_mhz
            if own_us < _SMALL_SHARE * path.latency_us:
                small[source] = round(size_bytes / count)
    if small:
        most = format_bytes(max(small.values()))
        yield f"The transfers at {places(small)} move at most {most} each: use larger tiles."
