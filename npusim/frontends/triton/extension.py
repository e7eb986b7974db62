"""`triton.language.extra.cann.extension`: the vendor's additions that have a meaning in values."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import triton.language as tl

from npusim.frontends.triton import control
from npusim.frontends.triton.internals import running, tagged, tensor_of, unwrapped


def _window(offsets: Sequence[Any], sizes: Sequence[Any], strides: Sequence[Any]) -> Any:
    axes = ([control.number(n) for n in each] for each in (offsets, sizes, strides))
    return tuple(slice(at, at + n * step, step) for at, n, step in zip(*axes, strict=True))


def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    array, tag = tagged(ful)
    part = array[_window(offsets, sizes, strides)]
    if part.shape != tuple(map(control.number, sizes)):
        # The lanes past the end hold whatever lies there in the buffer.
        part = np.pad(
            part, [(0, control.number(n) - m) for n, m in zip(sizes, part.shape, strict=True)]
        )
    return tensor_of(part, ful.dtype, tag)


def insert_slice(ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
    (whole, tag), (part, part_tag) = tagged(ful), tagged(sub)
    result = whole.copy()
    window = result[_window(offsets, sizes, strides)]
    window[...] = part[tuple(map(slice, window.shape))]
    tag = running.recording.rearranged("insert", [tag, part_tag], [result], True, (part.size,))
    return tensor_of(result, ful.dtype, tag)


def get_element(src: Any, indice: Sequence[Any]) -> Any:
    array, tag = tagged(src)
    element = np.array([array[tuple(map(control.number, indice))]])
    tag = running.recording.elementwise(
        "cast", [tag._replace(is_block=False, data_axes=0)], [element]
    )
    return tensor_of(element, src.dtype, tag)


def flip(ptr: Any, dim: Any = -1) -> Any:
    array, tag = tagged(ptr)
    result = np.flip(array, -1 if unwrapped(dim) is None else unwrapped(dim))
    return tensor_of(result, ptr.dtype, running.recording.rearranged("flip", [tag], [result]))


def sort(ptr: Any, dim: Any = -1, descending: Any = False) -> Any:
    (array, tag), axis = tagged(ptr), -1 if unwrapped(dim) is None else unwrapped(dim)
    result, length = np.sort(array, axis), array.shape[axis]
    result = np.flip(result, axis) if unwrapped(descending) else result
    tag = running.recording.rearranged(
        "sort", [tag], [result], True, (array.size // length, length, 1)
    )
    return tensor_of(result, ptr.dtype, tag)


def gather(src: Any, index: Any, axis: Any) -> Any:
    (array, tag), (indices, index_tag) = tagged(src), tagged(index)
    # A lane whose index lies outside the block reads whatever is there; most often it is masked.
    result = np.take_along_axis(array, indices % array.shape[unwrapped(axis)], unwrapped(axis))
    return tensor_of(
        result, src.dtype, running.recording.rearranged("gather", [tag, index_tag], [result])
    )


def index_select_simd(
    src: Any, dim: Any, index: Any, src_shape: Any, src_offset: Any, read_shape: Any
) -> Any:
    pointers, mask, stride, rank = src, True, 1, len(src_shape)
    for axis in reversed(range(rank)):
        is_chosen = axis == unwrapped(dim)
        places = index if is_chosen else src_offset[axis] + tl.arange(0, read_shape[axis])
        places = tl.reshape(places, [places.shape[0] if n == axis else 1 for n in range(rank)])
        pointers, stride = pointers + places * stride, stride * src_shape[axis]
        mask = (places < src_shape[axis]) & mask
    return tl.load(pointers, mask)


def parallel(*bounds: Any, **hints: Any) -> Iterator[Any]:
    """The vector cores of a block share every op in any case."""
    return control.loop(*bounds, **hints)


def scope(*args: Any, **hints: Any) -> AbstractContextManager[None]:
    return nullcontext()


def multibuffer(src: Any, size: Any) -> None:
    if unwrapped(size) != 2:
        raise ValueError(f"multibuffer takes the size 2, not {unwrapped(size)}")
    running.recording.doubled.add(tagged(src).tag.value)


def compile_hint(ptr: Any, hint_name: Any, hint_val: Any = None) -> None:
    """The other hints change neither the values nor the estimate."""
    if unwrapped(hint_name) == "hivm.multi_buffer":
        multibuffer(ptr, hint_val)
    elif unwrapped(hint_name) == "mayDiscretememaccess":
        running.recording.scalarised.add(tagged(ptr).tag.value)
