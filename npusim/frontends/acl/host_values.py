"""Values from PyTorch on the host, for the calls whose kernels do not give them."""

from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array, widened
from npusim.base.errors import RefusedError, require
from npusim.base.tensor import Scalar, Tensor

if TYPE_CHECKING:
    import torch as torch
else:

    class _LazyTorch:
        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("torch"), name)

    # It is an extra, and slow to import.
    torch = _LazyTorch()

NOTE = "{} computed its values on the host; the kernels give its time alone."


class HostValues(NamedTuple):
    """`function` takes the arguments named in `inputs`, and gives a result for each output."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    function: Callable[..., Any]

    def compute(
        self, arguments: Mapping[str, Any], read: Callable[[Tensor], Array], status: int
    ) -> list[tuple[Tensor, Array]]:
        """Each output that the caller gave, with its values."""
        cause = "its values need PyTorch: pip install 'npusim[torch]', or run with timing only"
        require(find_spec("torch"), cause, status)
        given = [_on_host(arguments.get(name), read) for name in self.inputs]
        try:
            results = self.function(*given)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise RefusedError(str(error).partition("\n")[0], status) from None
        filled = []
        results = results if isinstance(results, tuple) else (results,)
        for name, result in zip(self.outputs, results, strict=True):
            targets = arguments.get(name)
            if targets is None or result is None:
                continue
            if isinstance(targets, Tensor):
                filled.append(_fitted(name, targets, result, status))
            else:
                require(len(targets) == len(result), f"{name} must hold {len(result)} tensors")
                filled += [_fitted(name, *p, status) for p in zip(targets, result, strict=True)]
        return filled


def _on_host(value: Any, read: Callable[[Tensor], Array]) -> Any:
    if isinstance(value, Tensor):
        values, is_whole = read(value), value.dtype.kind == "int"
        return torch.from_numpy(values.astype(np.int64) if is_whole else widened(values))
    if isinstance(value, list):
        return [_on_host(item, read) for item in value]
    return value.value if isinstance(value, Scalar) else value


def _fitted(name: str, target: Tensor, result: Any, status: int) -> tuple[Tensor, Array]:
    given, wanted = list(target.shape), list(result.shape)
    fits = [n for n in given if n != 1] == [n for n in wanted if n != 1]
    require(fits, f"{name} has shape {given}, but must have {wanted}", status)
    with np.errstate(all="ignore"):
        return target, result.detach().numpy().reshape(given).astype(target.dtype.numpy)
