"""Loads and stores between registers and the unified buffer."""

import operator
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, UINT8, DType
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.vf import addressing
from npusim.frontends.pypto_pro.vf.addressing import address_of, block_places, load_blocks
from npusim.frontends.pypto_pro.vf.enums import choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op
from npusim.frontends.pypto_pro.vf.values import AddressRegister, Mask, Pointer, Register, expect
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings import registers
from npusim.program.meanings.registers import BLOCKS, REGISTER_BYTES
from npusim.program.meanings.tile_arithmetic import pack_mask

_MASK_LOAD_BYTES = {"NORM": 32, "US": 16, "DS": 64}


@op(lanewise=True)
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
        places = block_places(machine, tile, block_stride, repeat_stride, post_update)
        dtype = dtype or tile.dtype
        return Register(load_blocks(machine, tile, places, offset).view(dtype.numpy), dtype)
    address, name = address_of(tile, offset, post_update), choice(dist, "LoadDist")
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


@op(lanewise=True)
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
        data = pack_mask(src.bits[:: 2 if name == "PACK" else 1])
        offset = next((each for each in args if type(each) is not Mask), offset)
        buffer.store(address_of(tile, offset, post_update), data, len(data), by)
        return
    expect(Register, src)
    data, width, rest = src.values.view(np.uint8), src.dtype.size_bytes, list(args)
    odd = rest.pop(0) if rest and type(rest[0]) is Register else None
    require((odd is not None) == ("INTLV" in name), "two registers go with an INTLV `dist`")
    mask = preg or (rest.pop(0) if rest else None)
    if data_copy_mode is not None and choice(data_copy_mode, "DataCopyMode") != "NORM":
        strides = [*rest, *[block_stride, repeat_stride][len(rest) :]]
        places = block_places(machine, tile, strides[0], strides[1], post_update)
        expect(Mask, mask)
        assert mask is not None
        active = np.asarray(mask.bits.reshape(-1, BLOCK_BYTES).any(1))
        buffer.scatter(places[active[:BLOCKS]], data.reshape(-1, BLOCK_BYTES)[active], by)
        return
    address = address_of(tile, rest[0] if rest else offset, post_update)
    if name == "FIRST_ELEMENT":
        buffer.store(address, data.reshape(-1, REGISTER_BYTES)[:, :width].ravel(), width, by)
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
    address, dtype = address_of(tile, step if post_update else 0, post_update), tile.dtype
    data = machine.buffer.load(
        tile, address, addressing.bytes_of_lanes(count, dtype), dtype.size_bytes
    )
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
    data, width = (
        src.viewed(UINT8)[: addressing.bytes_of_lanes(count, src.dtype)],
        src.dtype.size_bytes,
    )
    address = tile.advance(repeat_stride * width or len(data)) if post_update else tile.address
    machine.buffer.store(address, data, width, (machine.source, src))


@op()
def create_addr_reg(machine: Machine, *axes: int, dtype: DType = FLOAT32) -> AddressRegister:
    require(len(axes) in (2, 4, 6, 8), "give one to four pairs of an index and a stride")
    return AddressRegister(int(sum(map(operator.mul, axes[::2], axes[1::2]))) * dtype.size_bytes)


@op()
def mem_bar(machine: Machine, mode: object = None) -> None:
    # The manual's own example orders a load behind a store with VST_VST.
    if choice(mode, "MemBarMode") in ("VST_VLD", "VST_VST", "VV_ALL"):
        machine.buffer.fence()
