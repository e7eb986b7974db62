"""Uploading NumPy arrays to a device, with the strides and overlaps that they have on the host."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

from numpy.lib.array_utils import byte_bounds

from npusim.base.dtypes import Array, dtype_of
from npusim.base.tensor import Tensor, row_major
from npusim.device import Device


@dataclass
class _Region:
    """Arrays whose host bytes overlap, and so share a device block."""

    low: int
    high: int
    arrays: list[Array]


def _keeps_layout(array: Array) -> bool:
    """Device strides count whole elements, which a field of a record array may not have."""
    return array.size > 0 and all(stride % array.itemsize == 0 for stride in array.strides)


def _regions(arrays: Iterable[Array]) -> list[_Region]:
    """In the order of the arguments, so that device addresses never depend on host addresses."""
    regions: list[_Region] = []
    position = {id(array): (index, array) for index, array in enumerate(arrays)}
    for array in sorted((array for _, array in position.values()), key=byte_bounds):
        low, high = byte_bounds(array)
        if not regions or low >= regions[-1].high:
            regions.append(_Region(low, high, []))
        regions[-1].high = max(regions[-1].high, high)
        regions[-1].arrays.append(array)
    return sorted(regions, key=lambda r: min(position[id(array)][0] for array in r.arrays))


def _fill(device: Device, tensor: Tensor, array: Array) -> None:
    # A broadcast axis is written once.
    shape = tuple(n if s else min(n, 1) for n, s in zip(tensor.shape, tensor.strides, strict=True))
    index: tuple[slice, ...] = tuple(map(slice, shape))
    device.write(tensor.view(shape, tensor.strides), array[index])


def stage(device: Device, arrays: Iterable[Array], owner: ExitStack) -> dict[int, Tensor]:
    """A tensor for each array, by the array's id. `owner` frees the memory."""
    by_id = {id(array): array for array in arrays}
    dtypes = {key: dtype_of(array.dtype) for key, array in by_id.items()}
    tensors = {}
    for region in _regions(filter(_keeps_layout, by_id.values())):
        block = device.memory.allocate(region.high - region.low)
        owner.callback(device.memory.free, block)
        for array in region.arrays:
            address = block + array.ctypes.data - region.low
            strides = tuple(stride // array.itemsize for stride in array.strides)
            if array.flags.c_contiguous:
                # NumPy leaves any stride on an axis of length 1.
                strides = row_major(array.shape)
            tensors[id(array)] = Tensor.at(address, dtypes[id(array)], array.shape, strides)
    for key, array in by_id.items():
        if key not in tensors:
            tensors[key] = device.empty(array.shape, dtypes[key])
            owner.callback(device.free, tensors[key])
        _fill(device, tensors[key], array)
    return tensors
