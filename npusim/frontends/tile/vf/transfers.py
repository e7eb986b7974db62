"""Loads and stores between registers and the unified buffer."""

import operator
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, INT16, UINT8, UINT16, Array, DType
from npusim.frontends.tile.errors import require
from npusim.frontends.tile.vf.enums import choice
from npusim.frontends.tile.vf.machine import Machine, op
from npusim.frontends.tile.vf.values import (
    AddressRegister,
    Mask,
    Pointer,
    Register,
    UnalignedRegister,
    expect,
)
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings import registers
from npusim.program.meanings.registers import BLOCKS, REGISTER_BYTES

_BYTES = np.arange(2 * REGISTER_BYTES)
_MASK_LOAD_BYTES = {"NORM": 32, "US": 16, "DS": 64}


def _address(tile: Pointer, offset: Any, post_update: bool) -> int:
    """With `post_update`, the offset is the step to the next access."""
    if type(tile) is not Pointer:
        expect(Pointer, tile)
    address = tile.at(offset)
    return tile.advance(address - tile.address) if post_update else address


def _block_places(
    machine: Machine, tile: Pointer, block_stride: Any, repeat_stride: Any, post_update: bool
) -> Array:
    """The address of each byte of a register whose blocks lie apart."""
    expect(Pointer, tile)
    start = tile.advance((repeat_stride or 0) * BLOCK_BYTES) if post_update else tile.address
    machine.buffer.check_alignment(start, BLOCK_BYTES)
    pitch = BLOCK_BYTES * (1 if block_stride is None else operator.index(block_stride))
    return _places(start + pitch * _BYTES[:BLOCKS], BLOCK_BYTES)


def _places(starts: Array, size_bytes: int) -> Array:
    return starts[:, None] + _BYTES[:size_bytes]


def _load_blocks(machine: Machine, tile: Pointer, places: Array, mask: Mask) -> Array:
    expect(Mask, mask)
    active, values = mask.bits.reshape(BLOCKS, -1).any(1), np.zeros(places.shape, np.uint8)
    values[active] = machine.buffer.gather(tile, places[active])
    return values.reshape(-1)


@op()
def load_align(
    machine: Machine,
    tile: Pointer,
    offset: Any = None,
    dist: object = None,
    dtype: DType | None = None,
    post_update: bool = False,
    block_stride: int | None = None,
    repeat_stride: int | None = None,
    data_copy_mode: object = None,
) -> Any:
    if data_copy_mode is not None and choice(data_copy_mode, "DataCopyMode") != "NORM":
        places = _block_places(machine, tile, block_stride, repeat_stride, post_update)
        dtype = dtype or tile.dtype
        return Register(_load_blocks(machine, tile, places, offset).view(dtype.numpy), dtype)
    address, name = _address(tile, offset, post_update), choice(dist, "LoadDist")
    if type(machine.target) is Mask:
        return _load_mask(machine, tile, address, name)
    dtype = dtype or tile.dtype
    if name == "NORM":
        data = machine.buffer.load(tile, address, REGISTER_BYTES, BLOCK_BYTES)
        return Register(data.view(dtype.numpy), dtype)
    kind, _, bits = name.partition("_B")
    width, (size, arrange) = int(bits) // 8 if bits else dtype.size_bytes, registers.LOADS[kind]
    data = machine.buffer.load(tile, address, size(width), min(size(width), BLOCK_BYTES))
    arranged = arrange(data.view(f"u{width}"))
    if kind == "DINTLV":
        return tuple(Register(half.view(dtype.numpy), dtype) for half in arranged)
    return Register(arranged.view(dtype.numpy), dtype)


def _load_mask(machine: Machine, tile: Pointer, address: int, name: str) -> Mask:
    require(name in _MASK_LOAD_BYTES, f"a mask is loaded as NORM, US or DS, not {name}")
    size_bytes = _MASK_LOAD_BYTES[name]
    data = machine.buffer.load(tile, address, size_bytes, min(size_bytes, BLOCK_BYTES))
    bits = registers.unpacked_bits(data)
    bits = bits.repeat(2) if name == "US" else bits[::2] if name == "DS" else bits
    return Mask(bits, machine.target.width)


@op()
def store_align(
    machine: Machine,
    tile: Pointer,
    src: Any,
    *args: Any,
    preg: Mask | None = None,
    offset: Any = None,
    dist: object = None,
    data_copy_mode: object = None,
    block_stride: int | None = None,
    repeat_stride: int | None = None,
    post_update: bool = False,
) -> None:
    name, buffer, by = choice(dist, "StoreDist"), machine.buffer, (machine.source, src)
    if type(src) is Mask:
        require(name in ("NORM", "PACK"), f"a mask is stored as NORM or PACK, not {name}")
        data = registers.packed_bits(src.bits[:: 2 if name == "PACK" else 1])
        offset = next((each for each in args if type(each) is not Mask), offset)
        buffer.store(_address(tile, offset, post_update), data, len(data), by)
        return
    expect(Register, src)
    data, width, rest = src.values.view(np.uint8), src.dtype.size_bytes, list(args)
    odd = rest.pop(0) if rest and type(rest[0]) is Register else None
    require((odd is not None) == ("INTLV" in name), "two registers go with an INTLV `dist`")
    mask = preg or (rest.pop(0) if rest else None)
    if data_copy_mode is not None and choice(data_copy_mode, "DataCopyMode") != "NORM":
        strides = [*rest, *[block_stride, repeat_stride][len(rest) :]]
        places = _block_places(machine, tile, strides[0], strides[1], post_update)
        expect(Mask, mask)
        assert mask is not None
        active = mask.bits.reshape(BLOCKS, -1).any(1)
        buffer.scatter(places[active], data.reshape(BLOCKS, -1)[active], by)
        return
    address = _address(tile, rest[0] if rest else offset, post_update)
    if name == "FIRST_ELEMENT":
        buffer.store(address, data[:width], width, by)
        return
    if type(mask) is not Mask:
        raise TypeError(f"expected a mask after the register, not {mask!r}")
    kept = width
    if name != "NORM":
        width, kept = _stored_widths(name, width)
        lanes = data.reshape(-1, width)[:, :kept]
        if odd is not None:
            lanes = registers.interleaved(lanes, odd.viewed(UINT8).reshape(-1, width))
            kept *= 2
        data = lanes.reshape(-1)
    partial = mask.partial(width)
    if partial is None:
        buffer.store(address, data, BLOCK_BYTES, by)
        return
    buffer.check_alignment(address, BLOCK_BYTES)
    chosen = partial.repeat(kept).nonzero()[0]
    buffer.scatter(address + chosen, data[chosen], by, 1 if odd is None else 2)


def _stored_widths(name: str, width: int) -> tuple[int, int]:
    """The bytes of a lane, and how many of them are stored."""
    if name == "PACK4":
        return 4, 1
    if name == "PACK":
        return max(width, 2), max(width, 2) // 2
    width = {"NORM_B16": 2, "INTLV_B32": 4}.get(name, width)
    return width, width


@op()
def load(
    machine: Machine,
    tile: Pointer,
    stride: int | None = None,
    post_update: bool = False,
    repeat_stride: int | None = None,
    count: int | None = None,
) -> Register:
    step = repeat_stride if stride is None else stride
    address, dtype = _address(tile, step if post_update else 0, post_update), tile.dtype
    data = machine.buffer.load(tile, address, _size_bytes(count, dtype), dtype.size_bytes)
    return Register(registers.leading(data.view(dtype.numpy), dtype.numpy), dtype)


@op()
def store(
    machine: Machine,
    tile: Pointer,
    src: Register,
    count: int | None = None,
    post_update: bool = False,
    repeat_stride: int = 0,
) -> None:
    expect(Register, src)
    expect(Pointer, tile)
    data, width = src.viewed(UINT8)[: _size_bytes(count, src.dtype)], src.dtype.size_bytes
    address = tile.advance(repeat_stride * width or len(data)) if post_update else tile.address
    machine.buffer.store(address, data, width, (machine.source, src))


def _size_bytes(count: int | None, dtype: DType) -> int:
    lanes = REGISTER_BYTES // dtype.size_bytes
    count = lanes if count is None else operator.index(count)
    require(0 <= count <= lanes, f"a register holds up to {lanes} of {dtype}, not {count}")
    return count * dtype.size_bytes


@op("load_unalign_init", "unalign_reg_for_store")
def _unaligned_register(machine: Machine) -> UnalignedRegister:
    return UnalignedRegister()


@op()
def load_unalign_pre(machine: Machine, align_reg: UnalignedRegister, tile: Pointer) -> None:
    expect(UnalignedRegister, align_reg)
    expect(Pointer, tile)
    machine.buffer.loads += 1
    align_reg.is_primed = True


@op()
def load_unalign(
    machine: Machine, align_reg: Any, tile: Any, stride: Any = None, post_update: bool = False
) -> Register:
    if type(align_reg) is Pointer:
        # The manual's signature and its examples give these two in opposite orders.
        align_reg, tile = tile, align_reg
    expect(UnalignedRegister, align_reg)
    require(align_reg.is_primed, "call vf.load_unalign_pre before vf.load_unalign")
    moves = post_update or not (stride is None or type(stride) is AddressRegister)
    address, dtype = _address(tile, stride, moves), tile.dtype
    data = machine.buffer.load(tile, address, REGISTER_BYTES, dtype.size_bytes)
    return Register(data.view(dtype.numpy), dtype)


@op()
def store_unalign(
    machine: Machine,
    tile: Pointer,
    src: Any,
    align_reg: UnalignedRegister,
    stride: int | None = None,
    post_update: bool = False,
) -> None:
    expect(Pointer, tile)
    expect(UnalignedRegister, align_reg)
    special = machine.special
    if type(src) is Mask:
        data = registers.packed_bits(src.bits[:: tile.dtype.size_bytes])
        address = tile.advance(len(data))
    else:
        expect(Register, src)
        data = src.viewed(UINT8)[: _size_bytes(stride, src.dtype)]
        if stride is None and special.unstored_bytes is not None:
            data, special.unstored_bytes = data[: special.unstored_bytes], None
            address = tile.address + special.squeezed_bytes - len(data)
        else:
            address = tile.advance(len(data)) if post_update else tile.address
    machine.buffer.store(address, data, 1, (machine.source, src))
    machine.unflushed.pop(align_reg, None)
    if (end := address + len(data)) % BLOCK_BYTES:
        machine.unflushed[align_reg] = machine.source, end


@op()
def store_unalign_post(
    machine: Machine,
    tile: Pointer,
    align_reg: UnalignedRegister,
    stride: int | None = None,
    post_update: bool = False,
) -> None:
    expect(UnalignedRegister, align_reg)
    _address(tile, stride, post_update)
    machine.buffer.stores += 1
    machine.unflushed.pop(align_reg, None)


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
        data = _load_blocks(machine, src, _places(starts, BLOCK_BYTES), preg)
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
    return _places(starts, dtype.size_bytes), active, lane_bytes


@op()
def create_addr_reg(machine: Machine, *axes: int, dtype: DType = FLOAT32) -> AddressRegister:
    require(len(axes) in (2, 4, 6, 8), "give one to four pairs of an index and a stride")
    return AddressRegister(int(sum(map(operator.mul, axes[::2], axes[1::2]))) * dtype.size_bytes)


@op()
def mem_bar(machine: Machine, mode: object = None) -> None:
    # The manual's own example orders a load behind a store with VST_VST.
    if choice(mode, "MemBarMode") in ("VST_VLD", "VST_VST", "VV_ALL"):
        machine.buffer.fence()


@op()
def clear_spr(machine: Machine) -> None:
    machine.special.squeezed_bytes, machine.special.unstored_bytes = 0, None
