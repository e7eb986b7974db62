"""Upload the arguments, run the op, and bring back what it wrote."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, Protocol, runtime_checkable

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.device import current_device
from npusim.frontends.arrays.uploads import stage
from npusim.frontends.valueless import with_values
from npusim.kernels.spec import Tiling
from npusim.ops.dry_run import dry_run
from npusim.ops.fused.hosted import Hosted


@runtime_checkable
class _ArrayLike(Protocol):
    def __array__(self) -> Array: ...


def _find(kind: type, value: Any) -> Iterator[Any]:
    """Each instance of `kind` in nested lists and tuples."""
    if isinstance(value, kind):
        yield value
    elif type(value) in (list, tuple, Hosted):
        for item in value:
            yield from _find(kind, item)


def _replace(kind: type, value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_replace(kind, item, change) for item in value)
    return value


def _require_numpy(op: str, given: tuple[Any, ...]) -> None:
    for value in _find(_ArrayLike, given):
        if not isinstance(value, np.ndarray | np.generic | type):
            kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
            raise InputError(f"{op} takes NumPy arrays, not a {kind}; convert it with np.asarray")


def call(op: str, /, *args: Any, tiling: Tiling | None = None, **kwargs: Any) -> Any:
    """Run an op on the current device, with NumPy arrays for its tensors.

    Gives an array for each tensor that the op wrote: the caller's own for an in-place op or an
    `out`, otherwise a new one. A timing-only device gives None and changes no array. What the
    device would refuse raises RefusedError, whose `status` is the vendor's code.
    """
    device = current_device()
    given = (args, tuple(kwargs.values()))
    _require_numpy(op, given)
    arrays: list[Array] = list(_find(np.ndarray, given))
    with ExitStack() as memory:
        tensors = stage(device, arrays, memory)
        args, values = _replace(np.ndarray, given, lambda array: tensors[id(array)])
        kwargs = dict(zip(kwargs, values, strict=True))
        # Equal views are equal tensors, so identity is what tells `out` from an input.
        by_identity = {id(tensors[id(array)]): array for array in arrays}
        by_view = {tensors[id(array)]: array for array in arrays}

        def array_behind(tensor: Tensor) -> Array | None:
            return by_identity.get(id(tensor), by_view.get(tensor))

        def download(tensor: Tensor) -> Array:
            array = array_behind(tensor)
            if array is None:
                return device.read(tensor)
            array[...] = device.memory.array(tensor)
            return array

        if not device.timing_only and not all(array.flags.writeable for array in arrays):
            # Found before the run, so that a refused call leaves nothing in the trace.
            for tensor in _find(Tensor, dry_run(device.product, op, args, kwargs)[0]):
                target = array_behind(tensor)
                if target is not None and not target.flags.writeable:
                    raise InputError(f"{op} would write into a read-only array; pass a copy")
        written = device.call(op, *args, tiling=tiling, **kwargs)
        for output in device.last_call.outputs:
            memory.callback(device.free, output)
        written = with_values(device, written)
        return None if device.timing_only else _replace(Tensor, written, download)
