"""Whether the transfers of a launch meet in device memory, found for all of them at once."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, bursts
from npusim.engine.overlap import burst_starts

# Who else touches the bytes that a transfer writes: nobody, its own block, or another.
Sharing = Literal["none", "within", "between"]
_MOST_BURSTS = 1 << 23


class Sweep(NamedTuple):
    """Transfers that have the layout of `view`: the address and the block of each."""

    view: Tensor
    is_write: bool
    addresses: Array
    blocks: Array


def sharing(sweeps: Sequence[Sweep]) -> Sharing:
    """Errs on the side of more: reads that overlap one another can join what lies apart."""
    counts = [prod(n for _, n in bursts(s.view.shape, s.view.strides)[1]) for s in sweeps]
    if not any(sweep.is_write for sweep in sweeps):
        return "none"
    if sum(n * len(s.addresses) for n, s in zip(counts, sweeps, strict=True)) > _MOST_BURSTS:
        return "between"
    columns = []
    for (view, is_write, addresses, blocks), count in zip(sweeps, counts, strict=True):
        offsets, length_bytes = burst_starts(view._replace(address=0))
        starts = (addresses[:, None] + offsets).ravel()
        marks = np.full(len(starts), is_write)
        columns.append((starts, starts + length_bytes, blocks.repeat(count), marks))
    starts, ends, blocks, writes = map(np.concatenate, zip(*columns, strict=True))
    order = np.argsort(starts, kind="stable")
    starts, ends, blocks, writes = starts[order], ends[order], blocks[order], writes[order]
    # Bursts that overlap form clusters, and only one that holds a write matters.
    joins = starts[1:] < np.maximum.accumulate(ends)[:-1]
    clusters = np.concatenate([[0], np.cumsum(~joins)])
    meets = joins & (np.bincount(clusters, writes) > 0)[clusters[1:]]
    if (meets & (blocks[1:] != blocks[:-1])).any():
        return "between"
    return "within" if meets.any() else "none"
