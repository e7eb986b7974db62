"""Declaring kernels, and the types and control flow of their bodies."""

import sys
from collections.abc import Callable
from enum import Enum
from typing import Any

from npusim.base import dtypes as dt
from npusim.frontends.pypto_pro import parameters, tiles
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.launching import JitKernel
from npusim.frontends.pypto_pro.namespace import NAMES, export, unknown_options
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.tracing.indices import Index, integer
from npusim.frontends.pypto_pro.tracing.rounds import Span
from npusim.program.meanings import register_casts as formats
from npusim.program.pipes import CUBE_CORE

_INTEGERS = (dtype for dtype in dt.DTYPES.values() if dtype.kind in ("bool", "int"))
NAMES.update({f"DT_{dtype.name.upper()}": dtype for dtype in _INTEGERS})
NAMES.update(DT_FP16=dt.FLOAT16, DT_BF16=dt.BFLOAT16, DT_FP32=dt.FLOAT32)
NAMES.update(DT_FP8E4M3FN=dt.FLOAT8_E4M3, DT_FP8E5M2=dt.FLOAT8_E5M2)
NAMES.update(DT_FP8E8M0=formats.FLOAT8_E8M0, DT_INT4=formats.INT4, DT_FP4=formats.FLOAT4_E2M1)
NAMES.update(DT_FP4E2M1=formats.FLOAT4_E2M1, DT_FP4E1M2=formats.FLOAT4_E1M2)
NAMES.update(DataType=dt.DType, Tensor=parameters.TensorType, Ptr=parameters.PointerType)
NAMES.update({**parameters.Dimension.__members__, **tiles.TensorLayout.__members__})
for _kind in (tiles.TensorLayout, tiles.MemorySpace, tiles.TilePad, tiles.TileType, tiles.Tile):
    export()(_kind)


@export()
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    arch: str | None = None,
    auto_mutex: bool = True,
    name: str | None = None,
    pipeline: object = None,
    tiling_key: type | None = None,
    datatype: dict[str, str] | None = None,
    compile_timeout: float | None = None,
    **unknown: Any,
) -> Any:
    scope = sys._getframe(1).f_locals

    def decorate(function: Callable[..., Any]) -> JitKernel:
        return JitKernel(
            getattr(function, "inlined", function),
            scope,
            auto_mutex=auto_mutex,
            name=name,
            pipeline=pipeline,
            tiling_key=tiling_key,
            datatype=datatype,
            unknown=unknown_options("jit", unknown) if unknown else None,
        )

    return decorate if function is None else decorate(function)


class _Section(Enum):
    VECTOR = False
    CUBE = True


@export()
def section_vector() -> _Section:
    return _Section.VECTOR


@export()
def section_cube() -> _Section:
    return _Section.CUBE


@export("__section__")
def _runs_section(section: object) -> bool:
    require(isinstance(section, _Section), "`with` takes pl.section_vector() or pl.section_cube()")
    return section is _Section(current_core().is_cube)


@export("range")
@takes_indices
def _range(*bounds: Any) -> range | Span:
    """A bound may be a whole float, such as `rows / TILE`."""
    whole = [integer(bound) for bound in bounds]
    require(whole == list(bounds), f"pl.range takes integers, not {bounds}")
    if len(whole) not in (2, 3) or type(whole[0]) is not Index:
        return range(*whole)
    start, stop, step = whole[0], whole[1], range(0, 0, *whole[2:]).step
    return Span(start, int(max(0, -((start - stop) // step))), step)


@export()
def constexpr(value: Any) -> Any:
    return value


@export()
def get_block_num() -> int:
    return current_core().launch.blocks


@export()
def get_subblock_num() -> int:
    core = current_core()
    return 1 if core.is_cube else sum(sub_core != CUBE_CORE for sub_core in core.launch.sub_cores)


@export()
def get_subblock_idx() -> int:
    core = current_core()
    return 0 if core.is_cube else core.sub_core


@export()
def get_block_idx() -> int:
    return current_core().block * get_subblock_num() + get_subblock_idx()
