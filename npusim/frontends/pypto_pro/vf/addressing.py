"""Which bytes of the unified buffer a load or a store reaches."""

import operator
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.vf.machine import Machine
from npusim.frontends.pypto_pro.vf.values import Mask, Pointer, expect
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings.registers import BLOCKS, REGISTER_BYTES

_RAMP = np.arange(2 * REGISTER_BYTES)


def address_of(tile: Pointer, offset: Any, post_update: bool) -> int:
    """With `post_update`, the offset is the step to the next access."""
    if type(tile) is not Pointer:
        expect(Pointer, tile)
    address = tile.at(offset)
    return tile.advance(address - tile.address) if post_update else address


def block_places(
    machine: Machine, tile: Pointer, block_stride: Any, repeat_stride: Any, post_update: bool
) -> Array:
    """The address of each byte of a register whose blocks lie apart."""
    expect(Pointer, tile)
    start = tile.advance((repeat_stride or 0) * BLOCK_BYTES) if post_update else tile.address
    machine.buffer.check_alignment(start, BLOCK_BYTES)
    pitch = BLOCK_BYTES * (1 if block_stride is None else operator.index(block_stride))
    return byte_places(start + pitch * _RAMP[:BLOCKS], BLOCK_BYTES)


def byte_places(starts: Array, size_bytes: int) -> Array:
    return starts[:, None] + _RAMP[:size_bytes]


def load_blocks(machine: Machine, tile: Pointer, places: Array, mask: Mask) -> Array:
    expect(Mask, mask)
    active, values = mask.bits.reshape(BLOCKS, -1).any(1), np.zeros(places.shape, np.uint8)
    values[active] = machine.buffer.gather(tile, places[active])
    return values.reshape(-1)


def bytes_of_lanes(count: int | None, dtype: DType) -> int:
    lanes = REGISTER_BYTES // dtype.size_bytes
    count = lanes if count is None else operator.index(count)
    require(0 <= count <= lanes, f"a register holds up to {lanes} of {dtype}, not {count}")
    return count * dtype.size_bytes
