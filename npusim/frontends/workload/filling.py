"""Putting a declared tensor on a device."""

from pathlib import Path

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Tensor
from npusim.device import Device
from npusim.frontends.workload.npy import read_values
from npusim.frontends.workload.schema import Declaration

# Random values are made a piece at a time, so that they need no second copy of the tensor.
_CHUNK_ELEMENTS = 1 << 20


def place_tensor(device: Device, name: str, declaration: Declaration) -> Tensor:
    layout, contents = declaration.layout, declaration.contents
    size_bytes = layout.dtype.size_bytes
    storage = device.empty([layout.span[1] // size_bytes], layout.dtype)
    tensor = storage.view(layout.shape, layout.strides, layout.address // size_bytes)
    if device.timing_only:
        return tensor
    if contents is None:
        _fill_random(device, name, storage)
    else:
        values = read_values(contents, layout.dtype) if isinstance(contents, Path) else contents
        device.write(tensor, values.reshape(layout.shape))
    return tensor


def _fill_random(device: Device, name: str, storage: Tensor) -> None:
    # Seeded by name, so that adding a tensor changes no other.
    generator = np.random.default_rng(list(name.encode()))
    for start in range(0, storage.elements, _CHUNK_ELEMENTS):
        count = min(_CHUNK_ELEMENTS, storage.elements - start)
        device.write(storage.narrow(0, start, count), _random(generator, count, storage.dtype))


def _random(generator: np.random.Generator, count: int, dtype: DType) -> Array:
    """Small and above zero, so that powers and quotients stay finite."""
    if dtype.kind == "bool":
        return generator.integers(0, 2, count, np.bool_)
    if dtype.kind == "int":
        return generator.integers(1, 10, count, np.int8)
    if dtype.kind == "complex":
        return generator.uniform(0.5, 2, 2 * count).view(np.complex128)
    return generator.uniform(0.5, 2, count)
