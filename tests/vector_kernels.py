"""Run a few vector ops on tiles that hold given arrays."""

from itertools import accumulate

import numpy as np

import npusim
from npusim.base.dtypes import dtype_of
from npusim.frontends.pypto_pro import language as pl


def run_tiles(body, *arrays, pad=None, hazards=()):
    """What each tile holds after `body(*tiles)`. Only the kinds of `hazards` may be reported."""
    starts = [0, *accumulate(-(-array.nbytes // 32) * 32 for array in arrays)]
    size = starts.pop()
    memory = np.zeros((1, size), np.uint8)
    for start, array in zip(starts, arrays, strict=True):
        memory[0, start : start + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
    types = [pl.TileType(array.shape, dtype_of(array.dtype), pad=pad) for array in arrays]

    def use_tiles():
        body(*[pl.make_tile(kind, addr=at) for kind, at in zip(types, starts, strict=True)])

    # The tiles are views of one that holds all their bytes.
    @pl.jit()
    def kernel(data: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT8]):
        everything = pl.make_tile(pl.TileType([1, size], pl.DT_UINT8), addr=0)
        with pl.section_vector():
            pl.load(everything, data, [0, 0])
            pl.system.bar_all()
            use_tiles()
            pl.system.bar_all()
            pl.store(data, everything, [0, 0])

    with npusim.Device("950") as device:
        kernel(memory)
    assert {found["kind"] for found in device.trace.hazards} - {"tile-overlap"} == set(hazards)
    return [
        memory[0, start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        for start, array in zip(starts, arrays, strict=True)
    ]
