"""Loads and stores whose lanes each have an index of their own."""

from typing import Any

import numpy as np

from npusim.base.dtypes import INT16, UINT8, UINT16, Array, DType
from npusim.frontends.pypto_pro.vf.addressing import byte_places, load_blocks
from npusim.frontends.pypto_pro.vf.enums import choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op
from npusim.frontends.pypto_pro.vf.values import Mask, Pointer, Register, expect
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings.registers import BLOCKS


@op()
def gather(
    machine: Machine, src: Any, index: Register, preg: Any = None, data_copy_mode: object = None
) -> Register:
    expect(Register, index)
    if type(src) is Register:
        machine.counts["gather", src.dtype] += 1
        lanes = index.values.view(f"u{src.dtype.size_bytes}").astype(np.intp)
        return Register(src.values[lanes % len(lanes)], src.dtype)
    expect(Pointer, src)
    dtype = src.dtype
    machine.counts["gather", dtype] += 1
    if choice(data_copy_mode, "DataCopyMode") != "NORM":
        starts = src.address + index.values.view(np.uint32)[:BLOCKS].astype(np.intp)
        machine.buffer.check_alignment(int(starts[(starts % BLOCK_BYTES).argmax()]), BLOCK_BYTES)
        data = load_blocks(machine, src, byte_places(starts, BLOCK_BYTES), preg)
        return Register(data.view(dtype.numpy), dtype)
    places, active, lane_bytes = _indexed(machine, src, dtype, index, preg)
    rows = np.zeros((len(active), lane_bytes), np.uint8)
    rows[active, : dtype.size_bytes] = machine.buffer.gather(src, places)
    if dtype.size_bytes == 1:
        dtype = UINT16 if dtype is UINT8 else INT16
    return Register(rows.reshape(-1).view(dtype.numpy), dtype)


@op()
def scatter(machine: Machine, tile: Pointer, src: Register, index: Register, preg: Mask) -> None:
    expect(Pointer, tile)
    expect(Register, src, index)
    machine.counts["gather", src.dtype] += 1
    places, active, lane_bytes = _indexed(machine, tile, src.dtype, index, preg)
    rows = src.viewed(UINT8).reshape(-1, lane_bytes)[active, : src.dtype.size_bytes]
    machine.buffer.scatter(places, rows, (machine.source, src))


def _indexed(
    machine: Machine, tile: Pointer, dtype: DType, index: Register, mask: Mask
) -> tuple[Array, Array, int]:
    """The bytes that active lanes index, which lanes those are, and the width of a lane."""
    expect(Mask, mask)
    machine.buffer.check_alignment(tile.address, BLOCK_BYTES)
    lane_bytes = max(dtype.size_bytes, index.dtype.size_bytes)
    active = mask.bits[::lane_bytes]
    indices = index.values.view(f"u{index.dtype.size_bytes}")[: len(active)][active]
    starts = tile.address + indices.astype(np.intp) * dtype.size_bytes
    return byte_places(starts, dtype.size_bytes), active, lane_bytes
