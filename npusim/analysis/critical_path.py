"""The chain of instructions that decides when a kernel ends, and where its time goes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from npusim.product import Product
from npusim.trace.records import Call, KernelRun

_UNITS = {"V": "vector", "M": "cube", "S": "scalar"}


class Stretch(NamedTuple):
    """Time on the path. Causes have the names of a trace's `bound` column."""

    cause: str
    source: str
    duration_us: float


def totals_us(parts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The time under each name, longest first."""
    totals: dict[str, float] = defaultdict(float)
    for name, duration_us in parts:
        if name and duration_us > 0:
            totals[name] += duration_us
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def critical_path(call: Call, product: Product) -> Iterator[Stretch]:
    """Stretches that add up to the call's duration."""
    for kernel in call.kernels:
        if kernel.unit == "link":
            yield Stretch(kernel.bound, "", kernel.duration_us)
            continue
        yield Stretch("launch", "", kernel.launch_us + kernel.startup_us)
        core_us = kernel.duration_us - kernel.launch_us - kernel.startup_us
        walked = list(_walk(kernel, product)) if len(kernel.instructions) else []
        if walked_us := sum(stretch.duration_us for stretch in walked):
            # The path covers only the last wave of blocks; earlier waves are assumed to match it.
            yield from (s._replace(duration_us=s.duration_us * core_us / walked_us) for s in walked)
        else:
            yield Stretch("latency", "", core_us)


def _walk(kernel: KernelRun, product: Product) -> Iterator[Stretch]:
    rows = kernel.instructions
    link = max(("hbm", "l2"), key=lambda name: kernel.loads_us.get(name, 0.0))
    # Contention on a link counts only in proportion to how busy that link is.
    link_use = min(1.0, kernel.loads_us[link] / (kernel.duration_us - kernel.launch_us or 1.0))
    # A gap longer than any latency holds skipped iterations, which the weights stand for.
    longest_us = max(path.latency_us for path in product.dma.values()) + product.hbm.latency_us
    fields = ["track", "label", "start_us", "end_us", "after", "weight"]
    table, at = rows[fields], int(rows["end_us"].argmax())
    chain: list[tuple[int, int, float, float, int, float]] = []
    # The prologue counts with the launch.
    started_us = (kernel.launch_us + kernel.startup_us) * (1 + 1e-9)
    while at >= 0 and len(chain) < len(rows) and (not chain or rows["end_us"][at] > started_us):
        chain.append(table[at].item())
        at = chain[-1][4]
    # The smallest weight counts the folded cores, which run in parallel.
    cores = min(row[5] for row in chain)
    landed_us = kernel.duration_us
    for track, label, start_us, end_us, _, weight in chain:
        (_, pipe), (_, source) = kernel.tracks[track], kernel.labels[label]
        repeats, shared = weight / cores, kernel.link_shares[label] * link_use
        span_us = (end_us - start_us) * repeats
        unit = "aicpu" if kernel.unit == "aicpu" else _UNITS.get(pipe, "dma")
        yield Stretch(link, source, span_us * shared)
        yield Stretch(unit, source, span_us * (1 - shared))
        if unit == "dma":
            gap_us = min(max(0.0, landed_us - end_us), longest_us)
            yield Stretch("latency", source, gap_us * repeats)
        landed_us = start_us
