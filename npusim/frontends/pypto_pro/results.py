"""Moving a matmul result out of L0C: the FIX pipe's ReLU and scales, and unit-flag phases."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.tensor import Space
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import Convert, Matrix, matrix_of
from npusim.frontends.pypto_pro.pairing import Phase
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, ParserTypeError, require
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import SetFlag, WaitFlag, Work
from npusim.program.meanings.fixpipe import SIGNED_BIT, drain, drain_by_columns
from npusim.program.meanings.hifloat8 import HIFLOAT8
from npusim.program.pipes import FIX, M

ReluPreMode = Enum("ReluPreMode", ["NormalRelu"])
AccPhase = Enum("AccPhase", ["Unspecified", "Partial", "Final"])
STPhase = Enum("STPhase", ["Unspecified", "Partial", "Final"])

# By the accumulator's dtype, what it can become.
_UNSCALED = {dt.FLOAT32: (dt.FLOAT32, dt.FLOAT16, dt.BFLOAT16), dt.INT32: (dt.INT32,)}
_SCALED = {
    dt.FLOAT32: (dt.INT8, dt.FLOAT16, dt.FLOAT32, HIFLOAT8, dt.FLOAT8_E4M3),
    dt.INT32: (dt.INT8, dt.FLOAT16),
}
_MAX_SCALES = 512


def short_name(dtype: dt.DType) -> str:
    """As in `pl.DT_*`."""
    name = dtype.name.replace("hifloat", "hf").replace("bfloat", "bf").replace("float", "fp")
    return name.replace("_", "").upper()


def check_option(name: str, value: object, kind: type[Enum]) -> None:
    if value is not None and not isinstance(value, kind):
        raise ParserSyntaxError(f"{name} must be a pl.{kind.__name__}, not {value!r}")


def conversion(
    src: Tile, dtype: dt.DType, relu: ReluPreMode | None, scale: Any
) -> tuple[Convert | None, Matrix | None]:
    """The `convert` and `per_column` of the copies that turn `src` into `dtype`."""
    check_option("relu_pre_mode", relu, ReluPreMode)
    if src.space is not Space.L0C:
        require(relu is None and scale is None, f"ReLU and scale need an Acc tile, not a {src}")
        return None, None
    convert, per_column = partial(drain, dtype, relu is not None), None
    if isinstance(scale, Tile):
        convert = partial(drain_by_columns, dtype, relu is not None)
        per_column = _scale_row(scale, src)
    elif scale is not None:
        convert = partial(convert, words=np.array([_scale_bits(scale) | SIGNED_BIT]))
    allowed = (_UNSCALED if scale is None else _SCALED).get(src.dtype, (src.dtype,))
    if dtype not in allowed:
        raise ParserSyntaxError(
            f"{'without' if scale is None else 'with'} a scale, an {short_name(src.dtype)} result "
            f"can become {', '.join(map(short_name, allowed))}, not {short_name(dtype)}"
        )
    return (None if relu is None and scale is None else convert), per_column


def _scale_bits(scale: Any) -> int:
    require(
        not isinstance(scale, GlobalTensor),
        "a scale Tensor is not supported for per-channel quantization; "
        "load it into a Mat tile and move that to a Scaling tile",
    )
    if isinstance(scale, dict):
        raise ParserTypeError("Unsupported closure variable type: dict. Give scale a number")
    cause = f"scale must be a number or a Scaling tile, not a {type(scale).__name__}"
    require(isinstance(scale, int | float), cause)
    dtype = getattr(scale, "dtype", None)
    if isinstance(dtype, dt.DType) and dtype not in (dt.FLOAT32, dt.INT32, dt.INT64):
        raise ParserSyntaxError(
            f"scale runtime scalar dtype {short_name(dtype).lower()} is not supported; "
            "pass an FP32, or its bits in an INT32 or INT64"
        )
    if isinstance(scale, float):
        return int(np.float32(scale).view(np.uint32))
    return int(scale) & 0xFFFFFFFF


def _scale_row(scale: Tile, src: Tile) -> Matrix:
    shape = list(scale.shape)
    require(
        scale.space is Space.SCALING, f"scale must lie in MemorySpace.Scaling, not be a {scale}"
    )
    cause = "scale tile dtype FP32 is not supported; encode it with torch_npu.npu_trans_quant_param"
    require(scale.dtype is not dt.FLOAT32, cause)
    require(
        scale.dtype in (dt.INT64, dt.UINT64), f"scale tile dtype must be INT64, not {scale.dtype}"
    )
    require(len(shape) == 2, f"a scale tile must be 2D, not {shape}")
    require(shape[0] == 1, f"a scale tile has shape [1, N], with row == 1, not {shape}")
    cause = f"a scale tile's length must be a multiple of 16 up to {_MAX_SCALES}, not {shape[1]}"
    require(shape[1] % 16 == 0 and shape[1] <= _MAX_SCALES, cause)
    require(shape[1] >= src.valid_shape[1], f"the {scale} is too short for the {src}")
    return matrix_of(scale).read_as(dt.INT64)


@dataclass
class _UnitFlag:
    """What the M and FIX pipes will each know of an Acc tile's flag, after the work so far."""

    m_sees_empty: bool = True
    fix_sees_full: bool = False


def is_phased(phase: Enum | None) -> bool:
    return phase is not None and phase.name != "Unspecified"


def issue_in_phase(works: Sequence[Work], acc: Tile, phase: Enum | None, *others: Tile) -> None:
    """Issue work that fills or drains `acc`. A phase takes the place of that tile's locks."""
    core = current_core()
    if phase is None or not is_phased(phase):
        core.issue(works, [acc, *others])
        return
    require(core.is_cube, "this op runs on a cube core; put it in `with pl.section_cube():`")
    flag = core.state.setdefault((_UnitFlag, acc.address), _UnitFlag())
    full = Phase.of("a matmul with AccPhase.Final has filled", acc.address)
    empty = Phase.of("a store with STPhase.Final has emptied", acc.address)
    fills, is_final = isinstance(phase, AccPhase), phase.name == "Final"
    if not (flag.m_sees_empty if fills else flag.fix_sees_full):
        core.emit(WaitFlag(M, empty) if fills else WaitFlag(FIX, full))
    core.issue(works, others)
    if is_final:
        core.emit(SetFlag(M, full) if fills else SetFlag(FIX, empty))
    if fills:
        flag.m_sees_empty = not is_final
    else:
        flag.fix_sees_full = not is_final
