"""The entries of a workload's `tensors`."""

from math import prod
from os.path import expanduser
from pathlib import Path
from typing import Any

from npusim.base.dtypes import Array, DType, dtype_of
from npusim.base.errors import InputError, suggest
from npusim.base.limits import MAX_DIMENSIONS
from npusim.base.tensor import Shape, Tensor
from npusim.base.yamlfile import Document
from npusim.frontends.workload.npy import read_header
from npusim.frontends.workload.numbers import parse_number, typed_array
from npusim.frontends.workload.schema import Declaration, located

_KEYS = ("shape", "dtype", "file", "values", "strides", "offset")
_FORMS = "{shape: [4, 2], dtype: float16}, {file: x.npy} or {values: [1, 2]}"


def parse_declaration(document: Document, name: str, folder: Path) -> Declaration:
    def at(*key: str) -> str:
        return f"{document.place(('tensors', name, *key))}: tensor '{name}'"

    entry = document.data["tensors"][name]
    if not isinstance(entry, dict):
        raise InputError(f"{at()}: write it as {_FORMS}")
    for key in entry:
        if key not in _KEYS:
            raise InputError(f"{at(key)}: unknown key '{key}'. {suggest(key, _KEYS)}")
    if "file" in entry and "values" in entry:
        raise InputError(f"{at('values')}: has both `file` and `values`; keep one")
    with located(at("dtype")):
        dtype: DType | None = dtype_of(entry["dtype"]) if "dtype" in entry else None
    with located(at("shape")):
        shape = _counts("shape", entry["shape"]) if "shape" in entry else None
    contents: Path | Array | None = None
    if "file" in entry:
        with located(at("file")):
            # A workload written on Windows may separate its folders with backslashes.
            contents = folder / expanduser(str(entry["file"]).replace("\\", "/"))
            held, dtype = read_header(contents, dtype)
            shape = _agreed(shape, held)
    elif "values" in entry:
        with located(at("values")):
            contents = typed_array(entry["values"], dtype)
            shape, dtype = _agreed(shape, contents.shape), dtype_of(contents.dtype)
    if shape is None or dtype is None:
        missing = "shape" if shape is None else "dtype"
        raise InputError(f"{at()}: has no `{missing}`; write it as {_FORMS}")
    with located(at("strides")):
        layout = _layout(entry, shape, dtype)
        if contents is not None and layout.footprint_bytes < layout.size_bytes:
            raise InputError("these strides overlap, so the given values do not fit; widen them")
    with located(at("offset")):
        offset = _count("offset", entry.get("offset", 0))
    return Declaration(layout.view(shape, layout.strides, offset), contents, at())


def _agreed(stated: Shape | None, held: Shape) -> Shape:
    """Flat data takes any shape of its size. Other data already has one."""
    if stated is None or stated == held:
        return held
    if len(held) == 1 and prod(stated) == held[0]:
        return stated
    raise InputError(f"the data has the shape {list(held)}, not {list(stated)}; correct `shape`")


def _layout(entry: dict[str, Any], shape: Shape, dtype: DType) -> Tensor:
    strides = _counts("strides", entry["strides"]) if "strides" in entry else None
    if strides is not None and len(strides) != len(shape):
        raise InputError(f"give one stride for each of the {len(shape)} dimensions")
    return Tensor.at(0, dtype, shape, strides)


def _counts(key: str, values: Any) -> Shape:
    items = values if isinstance(values, list) else [values]
    if len(items) > MAX_DIMENSIONS:
        raise InputError(f"`{key}` has {len(items)} dimensions; the limit is {MAX_DIMENSIONS}")
    return tuple(_count(key, item, ", as in [4096, 128]") for item in items)


def _count(key: str, value: Any, example: str = "") -> int:
    number = parse_number(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if type(number) is not int or not 0 <= number < 2**63:
        raise InputError(f"`{key}` takes whole numbers from zero up{example}, not {value!r}")
    return number
