"""Sorts and histograms. A sorted record is 8 bytes: a value, padding, and a 32-bit index."""

from collections.abc import Sequence

import numpy as np

from npusim.base.dtypes import Array

RECORD_BYTES = 8
GROUP = 32
BINS = 256


def _descending(values: Array, run: int) -> Array:
    """The order that sorts each run along the last axis. Equal values keep their order."""
    runs = np.broadcast_to(np.arange(values.shape[-1]) // run, values.shape)
    return np.lexsort((-values.astype(np.float32), runs))


def sort_groups(values: Array, indices: Array) -> Array:
    """Records of each row's groups of 32, largest first."""
    order, width = _descending(values, GROUP), RECORD_BYTES // values.itemsize
    records = np.zeros((len(values), values.shape[1] * width), values.dtype)
    records[:, ::width] = np.take_along_axis(values, order, 1)
    records.view(np.uint32)[:, 1::2] = np.take_along_axis(indices, order, 1)
    return records


def _records(row: Array) -> Array:
    return row.reshape(-1, RECORD_BYTES // row.itemsize)


def merge_runs(row: Array, run_elements: int) -> Array:
    """Merge the sorted lists that lie in each run of a row."""
    records = _records(row)
    return records[_descending(records[:, 0], run_elements // records.shape[1])].reshape(1, -1)


def merge(previous: Array, rows: Sequence[Array], stops_early: bool) -> Array:
    """Merge lists into a copy of `previous`. `stops_early` stops when any list runs out."""
    lists = [_records(row) for row in rows]
    records = np.concatenate(lists)
    order = _descending(records[:, 0], len(records))
    if stops_early:
        lasts = np.cumsum([len(each) for each in lists]) - 1
        order = order[: np.isin(order, lasts).argmax() + 1]
    merged, result = records[order].reshape(-1)[: previous.size], previous.copy()
    result[0, : merged.size] = merged
    return result


def histogram(values: Array, prefix: Array | None = None) -> Array:
    """Running counts, by row, of the highest byte; or of the lowest, where the rest is `prefix`."""
    digits = values >> (8 * values.itemsize - 8) if prefix is None else values & 0xFF
    bins = digits + BINS * np.arange(len(values))[:, None]
    counted = bins.reshape(-1) if prefix is None else bins[values >> 8 == prefix]
    return np.bincount(counted, minlength=BINS * len(values)).reshape(-1, BINS).cumsum(1)
