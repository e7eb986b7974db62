"""Numbers written in a workload, alone or as nested lists."""

import re
from typing import Any

import numpy as np

from npusim.base.dtypes import BOOL, COMPLEX64, FLOAT32, INT64, Array, DType
from npusim.base.errors import InputError
from npusim.base.tensor import Number
from npusim.base.yamlfile import plain_scalar

# What `torch.tensor` gives, widest first.
_DEFAULT_DTYPES = {complex: COMPLEX64, float: FLOAT32, int: INT64, bool: BOOL}


def parse_number(value: Any) -> Number | None:
    """A number, or text that spells one, such as `1+2j` or `inf`; None for anything else."""
    if isinstance(value, str):
        value = plain_scalar(value.strip())
    if not isinstance(value, str):
        return value if isinstance(value, int | float | complex) else None
    text = re.sub(r" ?([-+]) ?", r"\1", " ".join(value.split()))
    try:
        return complex(text) if "j" in text.lower() and re.search(r"\d", text) else float(text)
    except ValueError:
        return None


def typed_array(values: Any, dtype: DType | None) -> Array:
    """Nested lists as an array. Floats round to the dtype; no other value may change."""
    try:
        cells = np.array(values, object)
    except ValueError:
        raise InputError("the rows of `values` differ in length; make them equal") from None
    numbers = [_number(cell) for cell in cells.reshape(-1)]
    if dtype is None:
        kinds = set(map(type, numbers))
        dtype = next((d for kind, d in _DEFAULT_DTYPES.items() if kind in kinds), FLOAT32)
    for number in numbers:
        if not _fits(number, dtype):
            raise InputError(f"{number} does not fit {dtype}; change the value or the dtype")
    # ml_dtypes takes no integer wider than 64 bits, so floats go through float64.
    wide = np.array(numbers, float if dtype.kind == "float" else dtype.numpy)
    with np.errstate(over="ignore"):
        return wide.astype(dtype.numpy).reshape(cells.shape)


def _number(cell: Any) -> Number:
    if isinstance(cell, list):
        raise InputError("the rows of `values` differ in length; make them equal")
    number = parse_number(cell)
    if number is None:
        raise InputError(f"{cell!r} is not a number; write one such as 2, 0.5, inf or 1+2j")
    return number


def _fits(number: Number, dtype: DType) -> bool:
    if isinstance(number, complex):
        return dtype.kind == "complex"
    if dtype.kind == "bool":
        return number in (0, 1)
    if dtype.kind == "int":
        bounds = np.iinfo(dtype.numpy)
        return bounds.min <= number <= bounds.max and number == int(number)
    return isinstance(number, float) or number.bit_length() < 1024
