"""Printing from a kernel, to standard output, as the simulated core reaches the call."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, Array, widened
from npusim.base.errors import ProgramError
from npusim.base.tensor import Space, Tensor
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.tensors import GlobalTensor, Pointer
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Compute

_SPECIFIER = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(.?)", re.DOTALL)
_WANTED = dict.fromkeys("di", "a signed integer") | dict.fromkeys("ux", "an unsigned integer")
_WANTED |= {"f": "an FP32 value", "p": "a pointer"}


def _converted(options: str, conversion: str, value: Any) -> str:
    require(conversion in _WANTED, f"%{conversion} is not supported; use %d, %i, %u, %x, %f or %p")
    dtype = getattr(value, "dtype", None)
    if conversion == "p":
        fits = isinstance(value, Pointer)
    elif conversion == "f":
        fits = isinstance(value, float) and dtype in (None, FLOAT32)
    else:
        # An index is a 64-bit integer that prints either way.
        name = getattr(dtype, "name", "int64")
        sign_fits = name == "int64" or name.startswith("u") == (conversion in "ux")
        fits = isinstance(value, int) and sign_fits
    require(fits, f"%{conversion} takes {_WANTED[conversion]}, not {dtype or repr(value)}")
    if conversion == "p":
        return hex(value.address)
    text: str = f"%{options}{conversion}" % (value % (1 << 64) if conversion in "ux" else value)
    return text


def _formatted(text: str, values: Sequence[Any]) -> str:
    require(isinstance(text, str), f"the format must be a string, not {text!r}")
    pieces = _SPECIFIER.split(text)
    count = len(pieces) // 3
    require(count == len(values), f"the format takes {count} values, not {len(values)}")
    shown = map(_converted, pieces[1::3], pieces[2::3], values)
    return pieces[0] + "".join(a + b for a, b in zip(shown, pieces[3::3], strict=True))


def _place(loc: bool) -> str:
    return f"[{current_core().source()}] " if loc else ""


@export()
def printf(format_str: str, *args: Any, loc: bool = False) -> None:
    text = _place(loc) + _formatted(format_str, args)
    current_core().run_scalar("printf")
    print(text, end="")


@export()
def pto_assert(
    condition: bool, format_str: str | None = None, *args: Any, loc: bool = False, _text: str = ""
) -> None:
    """A failure is printed and the kernel goes on, as on the device. `_text` is its source."""
    require(isinstance(condition, bool | np.bool_), "pto_assert takes a boolean, such as `x != 0`")
    lines = [] if format_str is None else [_formatted(format_str, args).removesuffix("\n")]
    if not condition:
        current_core().run_scalar("pto_assert")
        print(f"{_place(loc)}Assertion failed: {_text}", *lines, sep="\n")


@export()
def trap() -> None:
    core = current_core()
    core.run_scalar("trap")
    raise ProgramError(f"pl.trap() stopped the kernel, on {core.label} of block {core.block}")


def _window(view: Tensor, offsets: Sequence[int] | None, shapes: Sequence[int] | None) -> Tensor:
    require((offsets is None) == (shapes is None), "give dump_data both offsets and shapes")
    if offsets is None or shapes is None:
        return view
    require(len(offsets) == len(shapes) == view.ndim, f"the window needs {view.ndim} dimensions")
    require(min(offsets) >= 0, f"the window cannot start at {list(offsets)}")
    limits = zip(offsets, shapes, view.shape, strict=True)
    shape = tuple(max(0, min(int(length), int(full - start))) for start, length, full in limits)
    offset = sum(int(start) * step for start, step in zip(offsets, view.strides, strict=True))
    return view.view(shape, view.strides, offset)


@export()
def dump_data(
    data: GlobalTensor | Tile,
    offsets: Sequence[int] | None = None,
    shapes: Sequence[int] | None = None,
    *,
    workspace: GlobalTensor | None = None,
    loc: bool = False,
    flag: str = "",
) -> None:
    """It adds no sync, so that it neither hides a hazard nor moves the timeline."""
    require(isinstance(data, GlobalTensor | Tile), f"cannot dump {data!r}; give a tensor or a tile")
    core = current_core()
    core.must_run("calls dump_data")
    space = data.space if isinstance(data, Tile) else Space.GM
    require(space in (Space.GM, Space.UB, Space.L0C), f"cannot dump a {data}; only Vec and Acc")
    require((workspace is not None) == (space is Space.L0C), "an Acc tile alone needs a workspace")
    title = f"{_place(loc)}=== {flag}{': ' * bool(flag)}{data}, {core.label} of block {core.block}"
    title += f", from {list(map(int, offsets))} ===" if offsets else " ==="
    if isinstance(data, Tile) and workspace is not None:
        require(workspace.dtype is data.dtype, f"the workspace must be {data.dtype}, as the tile")
        cause = f"the workspace must hold the whole {data}, even for a window"
        require(prod(workspace.shape) >= prod(data.shape), cause)
        data, tile = GlobalTensor(workspace.pointer, data.valid_shape), data
        NAMES["store"](data, tile, [0, 0])
    whole = (
        data.stored().view() if isinstance(data, Tile) else data.view(data.shape, data.strides, 0)
    )
    view = _window(whole, offsets, shapes)
    if isinstance(data, GlobalTensor) and not data.holds(view):
        return data.report_outside(view, "dump_data", "Check its shape.")

    def show(values: Array) -> None:
        text = np.array2string(widened(values), 120, threshold=values.size)
        print(title, text, sep="\n")

    pipe = core.pipe({Space.GM: "S", Space.UB: "V", Space.L0C: "FIX"}[space])
    tiles = [data] if isinstance(data, Tile) else []
    core.issue(Compute("dump_data", show, (), (view,), (), pipe), tiles)
