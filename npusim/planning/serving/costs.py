"""What a piece of a step costs: microseconds of each kind of work, as a vector that adds up."""

import numpy as np
from numpy.typing import NDArray

Cost = NDArray[np.float64]
KINDS = ("matmul", "attention", "vector", "collective", "host")
MATMUL, ATTENTION, VECTOR, COLLECTIVE, HOST = range(len(KINDS))
# Two more entries add no time: what the host would spend to issue the calls one by one, and the
# part of the device's time that is in Triton kernels.
ISSUE, TRITON = len(KINDS), len(KINDS) + 1
NOTHING: Cost = np.zeros(TRITON + 1)
NOTHING.flags.writeable = False


def cost_of(kind: int, time_us: float, issue_us: float = 0.0) -> Cost:
    cost = NOTHING.copy()
    cost[kind], cost[ISSUE] = time_us, issue_us
    return cost


def total_us(cost: Cost) -> float:
    return float(sum(cost.tolist()[:ISSUE]))


def by_kind_ms(cost: Cost) -> dict[str, float]:
    return {kind: float(time_us) / 1e3 for kind, time_us in zip(KINDS, cost, strict=False)}
