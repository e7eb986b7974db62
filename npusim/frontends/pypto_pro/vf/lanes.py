"""Ops that fill lanes, move them about or reduce them."""

from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, INT32, UINT8, UINT16, Array, DType, dtype_of
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.vf.enums import choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op, scalar
from npusim.frontends.pypto_pro.vf.values import Mask, Register, expect
from npusim.frontends.pypto_pro.vf.vf_arithmetic import FLOATS, WIDE_INTEGERS, checker
from npusim.program.meanings import registers
from npusim.program.meanings.registers import BLOCKS, REGISTER_BYTES


def _active(mask: Mask, dtype: DType) -> Array:
    expect(Mask, mask)
    return mask.bits[:: dtype.size_bytes]


def _declared(machine: Machine, dtype: DType | None, default: DType) -> DType:
    return dtype or (machine.target.dtype if type(machine.target) is Register else default)


@op()
def full(
    machine: Machine,
    src: Any,
    preg: Mask | None = None,
    dtype: DType | None = None,
    mode: object = None,
    pos: object = None,
) -> Register:
    if type(src) is Register:
        dtype = dtype or src.dtype
        value = src.viewed(dtype)[0 if choice(pos, "DuplicatePos") == "LOWEST" else -1]
    else:
        dtype = _declared(machine, dtype, INT32 if isinstance(src, int) else FLOAT32)
        value = scalar(src, dtype)
    machine.counts["duplicate", dtype] += 1
    values = np.empty(REGISTER_BYTES // dtype.size_bytes, dtype.numpy)
    values[...] = value
    return Register(values, dtype) if preg is None else machine.masked(values, dtype, preg, mode)


@op()
def arange(
    machine: Machine, start: Any, index_order: object = None, dtype: DType | None = None
) -> Register:
    dtype = _declared(machine, dtype, INT32)
    machine.counts["duplicate", dtype] += 1
    values = np.arange(REGISTER_BYTES // dtype.size_bytes).astype(dtype.numpy)
    # As in the manual's example, a falling sequence ends at `start`.
    step = 1 if choice(index_order, "IndexOrder") == "INCREASE_ORDER" else -1
    return Register(values[::step] + scalar(start, dtype), dtype)


def _define_reduction(kind: str) -> None:
    check = checker(f"reduce_{kind}", f"{WIDE_INTEGERS} {FLOATS}")

    @op(f"reduce_{kind}")
    def reduce(
        machine: Machine,
        src: Register,
        preg: Mask,
        datablock: bool = False,
        merge_mode: object = None,
    ) -> Register:
        dtype, groups = check(src), BLOCKS if datablock else 1
        require(choice(merge_mode, "MergeMode") == "ZEROING", "a reduction cannot merge")
        machine.counts["reduce_block" if datablock else "reduce", dtype] += 1
        active = _active(preg, dtype)
        if kind == "sum":
            return Register(registers.tree_sum(src.values, active, groups), dtype)
        return Register(registers.extreme(src.values, active, groups, kind == "max"), dtype)


def _define_shuffle(name: str) -> None:
    @op(name)
    def shuffle(machine: Machine, src0: Any, src1: Any, dtype: DType | None = None) -> Any:
        if is_mask := type(src0) is Mask:
            expect(Mask, src1)
            width = dtype.size_bytes if dtype else src0.width
            a, b = src0.bits.reshape(-1, width), src1.bits.reshape(-1, width)
        else:
            expect(Register, src0, src1)
            dtype = dtype or src0.dtype
            machine.counts["move", dtype] += 2
            a, b = src0.viewed(dtype), src1.viewed(dtype)
        if name == "interleave":
            both = registers.interleaved(a, b)
            halves = both[: len(a)], both[len(a) :]
        else:
            both = np.concatenate([a, b])
            halves = both[::2].copy(), both[1::2].copy()
        if is_mask:
            return tuple(Mask(half.reshape(-1), width) for half in halves)
        assert dtype is not None
        return tuple(Register(half, dtype) for half in halves)


for _name in ("sum", "max", "min"):
    _define_reduction(_name)
for _name in ("interleave", "de_interleave"):
    _define_shuffle(_name)
_check_pairs = checker("pair_reduce_sum", FLOATS)
_check_pack = checker("pack", f"{WIDE_INTEGERS} i64 u64 bf16 {FLOATS}")
_check_unpack = checker("unpack", f"i8 u8 {WIDE_INTEGERS}")


@op()
def pair_reduce_sum(machine: Machine, src: Register, preg: Mask, mode: object = None) -> Register:
    dtype = _check_pairs(src)
    machine.counts["reduce_block", dtype] += 1
    values = src.values
    return Register(registers.tree_sum(values, _active(preg, dtype), len(values) // 2), dtype)


def _half(part: object, count: int) -> slice:
    return slice(count // 2) if choice(part, "PackPart") == "LOWER" else slice(count // 2, None)


@op()
def pack(machine: Machine, src: Any, dtype: DType | None = None, part: object = None) -> Any:
    if type(src) is Mask:
        bits = np.zeros_like(src.bits)
        bits[_half(part, len(bits))] = src.bits[::2]
        return Mask(bits, max(1, src.width // 2))
    width = _check_pack(src).size_bytes // 2
    machine.counts["move", src.dtype] += 1
    dtype = dtype or dtype_of(f"u{8 * width}")
    halves = src.values.view(f"u{width}")
    packed = np.zeros_like(halves)
    packed[_half(part, len(halves))] = halves[::2]
    return Register(packed.view(dtype.numpy), dtype)


@op()
def unpack(machine: Machine, src: Any, dtype: DType | None = None, part: object = None) -> Any:
    if type(src) is Mask:
        bits = registers.spaced(src.bits[_half(part, REGISTER_BYTES)], 2)
        return Mask(bits, min(8, src.width * 2))
    narrow = _check_unpack(src)
    machine.counts["move", narrow] += 1
    wide = dtype_of(f"{narrow.numpy.kind}{16 * narrow.size_bytes}")
    values = src.values[_half(part, len(src.values))].astype(wide.numpy)
    return Register(values.view((dtype or wide).numpy), dtype or wide)


@op()
def squeeze(
    machine: Machine,
    src: Register,
    preg: Mask,
    gather_mode: object = None,
    dtype: DType | None = None,
) -> Register:
    expect(Register, src)
    dtype = dtype or src.dtype
    machine.counts["gather", dtype] += 1
    kept = src.viewed(dtype)[_active(preg, dtype)]
    if choice(gather_mode, "SqueezeMode") == "STORE_REG":
        special = machine.special
        special.squeezed_bytes += kept.nbytes
        special.unstored_bytes, special.depends_on_data = kept.nbytes, True
    return Register(registers.leading(kept, dtype.numpy), dtype)


@op()
def unsqueeze(machine: Machine, mask: Mask, dtype: DType | None = None) -> Register:
    """Each lane counts the active lanes before it."""
    expect(Mask, mask)
    dtype = _declared(machine, dtype, dtype_of(f"u{8 * mask.width}"))
    machine.counts["reduce", dtype] += 1
    active = _active(mask, dtype)
    return Register((active.cumsum() - active).astype(dtype.numpy), dtype)


@op()
def histograms(
    machine: Machine, src: Register, preg: Mask, bin_type: object = None, hist_type: object = None
) -> Register:
    expect(Register, src)
    machine.counts["reduce", UINT16] += 1
    counts = registers.histogram(
        src.viewed(UINT8)[_active(preg, UINT8)],
        int(choice(bin_type, "BinType") == "BIN1"),
        choice(hist_type, "HistType") == "ACCUMULATE",
    )
    return Register(machine.previous(UINT16) + counts, UINT16)
