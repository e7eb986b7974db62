"""How kernels of different streams share the cores, the memory and the links.

A kernel keeps what it has. One that is queued later runs on what is left, more slowly if need be.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from operator import itemgetter

from npusim.product import Product
from npusim.trace.records import KernelRun

# From when and until when a kernel ran, and at what share of its own speed.
Stretch = tuple[float, float, KernelRun, float]
_LEAST_PACE = 1e-6


def _needs(product: Product, run: KernelRun) -> dict[str, float]:
    """The share of each resource that it takes at full speed."""
    shared = ("hbm", "l2", "link", "interconnect")
    needs = {n: min(1.0, run.loads_us.get(n, 0.0) / (run.duration_us or 1)) for n in shared}
    if run.unit == "link":
        # The two directions of the host link do not meet.
        way = "link" if run.written_bytes else "link out"
        needs |= {"link": 0.0, way if run.bound == "link" else run.bound: 1.0}
        return needs
    share = min(1.0, run.block_dim / product.blocks(run.unit))
    # A chip with one vector unit to a cube has them in one core.
    is_both = run.unit == "mixed" or (product.sub_cores == 1 and run.unit != "aicpu")
    return needs | dict.fromkeys(("cube", "vector") if is_both else (run.unit,), share)


def share(
    product: Product, run: KernelRun, ready_us: float, others: Iterable[Sequence[Stretch]]
) -> Iterator[Stretch]:
    """The stretches in which a kernel runs. Each of `others` has those of a stream, in order."""
    needs, others = _needs(product, run), list(others)
    now_us, left_us = ready_us, run.duration_us
    while True:
        taken: defaultdict[str, float] = defaultdict(float)
        until_us = inf
        for stretches in others:
            at = bisect_right(stretches, now_us, key=itemgetter(1))
            if at < len(stretches):
                start_us, end_us, other, pace = stretches[at]
                until_us = min(until_us, start_us if start_us > now_us else end_us)
                for name, need in _needs(product, other).items() if start_us <= now_us else ():
                    taken[name] += pace * need
        pace = min([1.0, *((1 - taken[name]) / need for name, need in needs.items() if need)])
        if pace > _LEAST_PACE:
            if left_us <= pace * (until_us - now_us):
                yield now_us, now_us + left_us / pace, run, pace
                return
            yield now_us, until_us, run, pace
            left_us -= pace * (until_us - now_us)
        now_us = until_us
