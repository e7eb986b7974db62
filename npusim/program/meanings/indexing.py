"""Gathers and scatters within a buffer. A position counts elements through a whole tile."""

import numpy as np

from npusim.base.dtypes import Array


def gather(source: Array, positions: Array) -> Array:
    return source.take(positions, mode="clip")


def gather_blocks(source: Array, offsets_bytes: Array, block_bytes: int) -> Array:
    positions = offsets_bytes[..., None] + np.arange(block_bytes)
    picked = gather(np.ascontiguousarray(source).view(np.uint8), positions)
    return picked.reshape(len(offsets_bytes), -1).view(source.dtype)


def scatter(previous: Array, values: Array, positions: Array) -> Array:
    result = previous.copy()
    result.put(positions, values, mode="clip")
    return result


def collect(truths: Array, first: int, found: Array, sizes_bytes: Array) -> tuple[Array, Array]:
    """Write each row's true positions, counted from `first`, into `found`; also their bytes."""
    found, sizes_bytes = found.copy(), sizes_bytes.copy()
    for row, line in enumerate(truths):
        positions = np.flatnonzero(line)[: found.shape[1]] + first + row * len(line)
        found[row, : len(positions)] = positions
        sizes_bytes.flat[row] = len(positions) * found.itemsize
    return found, sizes_bytes
