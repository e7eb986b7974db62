"""Loads and stores that stream through an alignment register, from any address."""

from typing import Any

from npusim.base.dtypes import UINT8
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.vf import values
from npusim.frontends.pypto_pro.vf.addressing import address_of, bytes_of_lanes
from npusim.frontends.pypto_pro.vf.machine import Machine, op
from npusim.frontends.pypto_pro.vf.values import Mask, Pointer, Register, UnalignedRegister, expect
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings.registers import REGISTER_BYTES
from npusim.program.meanings.tile_arithmetic import pack_mask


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
    moves = post_update or not (stride is None or type(stride) is values.AddressRegister)
    address, dtype = address_of(tile, stride, moves), tile.dtype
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
    if type(src) is Mask:
        data = pack_mask(src.bits[:: tile.dtype.size_bytes])
        address = tile.advance(len(data))
    else:
        expect(Register, src)
        data = src.viewed(UINT8)[: bytes_of_lanes(stride, src.dtype)]
        if stride is None and (special := machine.special).unstored_bytes is not None:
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
    address_of(tile, stride, post_update)
    machine.buffer.stores += 1
    machine.unflushed.pop(align_reg, None)


@op()
def clear_spr(machine: Machine) -> None:
    machine.special.squeezed_bytes, machine.special.unstored_bytes = 0, None
