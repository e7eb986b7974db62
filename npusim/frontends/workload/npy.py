"""Tensors in `.npy` files. No file is ever unpickled."""

import io
import os
import re
import tokenize
from collections.abc import Mapping
from math import prod
from pathlib import Path
from urllib.parse import quote

import numpy as np
from numpy.lib import format as npy_format

from npusim.base.dtypes import DTYPES, Array, DType, widened
from npusim.base.errors import InputError
from npusim.base.files import PathLike, replacing
from npusim.base.tensor import Shape, Tensor
from npusim.device import Device

_UNSAFE_IN_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')
# NumPy reads as much header as a file claims to have before it applies its own, smaller limit.
_MOST_HEADER_BYTES = 1 << 16


def read_header(path: Path, wanted: DType | None) -> tuple[Shape, DType]:
    """The shape of a file's array, and its dtype once converted to `wanted`."""
    try:
        with open(path, "rb") as file:
            header = io.BytesIO(file.read(_MOST_HEADER_BYTES))
            file_bytes = os.fstat(file.fileno()).st_size
        if npy_format.read_magic(header) == (1, 0):
            shape, _, stored = npy_format.read_array_header_1_0(header)
        else:
            shape, _, stored = npy_format.read_array_header_2_0(header)
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}. The path is relative to the workload file."
        ) from None
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError):
        raise InputError(f"{path} is not a .npy file; save one array with numpy.save") from None
    dtype = _converted_dtype(path, stored, wanted)
    if min(shape, default=0) < 0 or file_bytes - header.tell() < prod(shape) * stored.itemsize:
        raise InputError(f"{path} is cut short; copy or save it again")
    return shape, dtype


def _converted_dtype(path: Path, stored: np.dtype[np.generic], wanted: DType | None) -> DType:
    if stored.kind == "V" and stored.names is None:
        # The format has no name for bfloat16 or float8, so NumPy saves them as bare bytes.
        if wanted is None or wanted.size_bytes != stored.itemsize:
            raise InputError(
                f"{path} holds bare {stored.itemsize}-byte values; say which type they are, "
                "as in `dtype: bfloat16`"
            )
        return wanted
    if stored.name not in DTYPES:
        raise InputError(f"{path} holds {stored.name} values; save an array of plain numbers")
    if wanted and stored.kind == "c" and wanted.kind != "complex":
        raise InputError(f"{path} holds complex values, which {wanted} cannot; remove `dtype`")
    return wanted or DTYPES[stored.name]


def read_values(path: Path, dtype: DType) -> Array:
    read_header(path, dtype)
    values: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    if values.dtype.kind == "V":
        return values.view(dtype.numpy)
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    with np.errstate(all="ignore"):
        converted = native.astype(dtype.numpy, copy=False)
    if dtype.kind in ("int", "bool") and not np.array_equal(converted, native):
        raise InputError(f"{path} holds values that {dtype} cannot; change or remove `dtype`")
    return converted


def save_outputs(device: Device, tensors: Mapping[str, Tensor], folder: PathLike) -> None:
    """Write each tensor as `NAME.npy`, with the types that the format lacks as float32."""
    for name, tensor in tensors.items():
        values = device.read(tensor)
        if values.dtype != np.float16:
            values = widened(values)
        stem = _UNSAFE_IN_FILE_NAME.sub(lambda match: quote(match[0], safe=""), name)
        with replacing(Path(folder, f"{stem}.npy")) as file:
            # Not np.save, which goes past Python's file and misses a full disk on its last write.
            npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(values))
            file.write(values.ravel("K").data)
