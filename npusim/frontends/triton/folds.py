"""`tl.reduce` and `tl.associative_scan`, on whole slices where the interpreter takes elements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl

from npusim.base.dtypes import Array, widened
from npusim.frontends.triton.internals import (
    BlockAsScalarError,
    as_tensor,
    running,
    tagged,
    tensor_of,
    ufunc_of,
    unwrapped,
)
from npusim.frontends.triton.recording import REGISTER, Tag


def _combined(function: Any, tensors: Sequence[Any], *sides: Sequence[Array]) -> list[Array]:
    blocks = [
        tensor_of(array, tensor.dtype, Tag(REGISTER, True))
        for side in sides
        for array, tensor in zip(side, tensors, strict=True)
    ]
    try:
        results = function(*blocks)
    except BlockAsScalarError:
        # A function that branches takes one lane at a time.
        lanes = [
            _combined(function, tensors, *([a.reshape(-1)[i : i + 1] for a in s] for s in sides))
            for i in range(sides[0][0].size)
        ]
        return [np.stack(each).reshape(sides[0][0].shape) for each in zip(*lanes, strict=True)]
    results = [results] if len(tensors) == 1 and not isinstance(results, tuple) else results
    return [
        np.broadcast_to(tagged(as_tensor(result)).array, array.shape).astype(array.dtype)
        for result, array in zip(results, sides[0], strict=True)
    ]


def _folding(name: str, operands: Any, axis: int | None, fold: Callable[..., Any]) -> Any:
    """`fold` gets the tensors, and their arrays with the axis first."""
    tensors = [operands] if isinstance(operands, tl.tensor) else list(operands)
    arrays, recording = [tagged(tensor).array for tensor in tensors], running.recording
    along = [a.reshape(-1) if axis is None else np.moveaxis(a, axis, 0) for a in arrays]
    length, is_last = len(along[0]), axis is None or axis % arrays[0].ndim == arrays[0].ndim - 1
    was_paused, recording.is_paused = recording.is_paused, True
    try:
        folded = fold(tensors, along)
    finally:
        recording.is_paused = was_paused
    tags, results = [tagged(tensor).tag for tensor in tensors], []
    for tensor, values in zip(tensors, folded, strict=True):
        array = np.asarray(values).astype(tagged(tensor).array.dtype, copy=False)
        detail = arrays[0].size // length, length, int(is_last)
        tag = recording.rearranged(name, tags, [array, *arrays], array.ndim > 0, detail)
        results.append(tensor_of(array, tensor.dtype, tag))
    return results[0] if isinstance(operands, tl.tensor) else tuple(results)


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **unused: Any) -> Any:
    axis, ufunc = unwrapped(axis), ufunc_of(combine_fn)

    def fold(tensors: list[Any], arrays: list[Array]) -> list[Array]:
        if ufunc:
            arrays = [ufunc.reduce(widened(arrays[0]), 0, keepdims=True)]
        while (length := len(arrays[0])) > 1:
            sides = ([array[side : length - 1 + side : 2] for array in arrays] for side in (0, 1))
            pairs = zip(_combined(combine_fn, tensors, *sides), arrays, strict=True)
            arrays = [np.concatenate([new, old[length - length % 2 :]]) for new, old in pairs]
        if not unwrapped(keep_dims):
            return [array[0] for array in arrays]
        ones = (1,) * len(tensors[0].shape)
        return [a.reshape(ones) if axis is None else np.moveaxis(a, 0, axis) for a in arrays]

    return _folding("reduce", input, axis, fold)


def associative_scan(
    input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **unused: Any
) -> Any:
    axis, order = unwrapped(axis), -1 if unwrapped(reverse) else 1

    def fold(tensors: list[Any], arrays: list[Array]) -> list[Array]:
        arrays = [array[::order].copy() for array in arrays]
        if ufunc_of(combine_fn) is np.add:
            arrays = [np.cumsum(widened(arrays[0]), 0)]
        else:
            for at in range(1, len(arrays[0])):
                sides = ([array[i : i + 1] for array in arrays] for i in (at - 1, at))
                for array, new in zip(arrays, _combined(combine_fn, tensors, *sides), strict=True):
                    array[at] = new[0]
        return [np.moveaxis(array[::order], 0, axis) for array in arrays]

    return _folding("scan", input, axis, fold)
