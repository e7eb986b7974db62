"""From the arguments of a C function to those of its op, where renaming them is not enough.

An adapter takes the arguments that it names, and gives those that change. Beside the function's
own there are `op`, `host_values`, `product` and `stage`; a tensor `x` also gives `x_format`, and
`x_dtype` if it holds codes. The op gets the ones that it names.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.errors import require
from npusim.base.tensor import Number, Scalar, Shape, Tensor
from npusim.device import Device
from npusim.frontends.acl.enum_values import ACLNN_ERR_PARAM_NULLPTR
from npusim.ops.dry_run import Arena

Changes = dict[str, Any]
Outs = list[Tensor | None]
_A = TypeVar("_A", bound=Callable[..., Changes])
_T = TypeVar("_T")
# By the name of a function, or else of its op.
ADAPTERS: dict[str, Callable[..., Changes]] = {}


@dataclass
class Stage:
    """The caller's workspace, and the device if values can be read and written there yet."""

    workspace: Arena
    device: Device | None

    def scratch(self, shape: Shape, dtype: DType, fill: float = 0) -> Tensor:
        size_bytes = Tensor.at(0, dtype, shape).size_bytes
        tensor = Tensor.at(self.workspace.allocate(size_bytes), dtype, shape)
        if self.device:
            self.device.write(tensor, np.array(fill, dtype.numpy))
        return tensor

    def numbers(self, name: str, given: Tensor | Scalar, count: int = 1) -> list[Number]:
        """What a tensor holds; ones, until that can be known."""
        if isinstance(given, Scalar):
            return [given.value] * count
        require(given.elements == count, f"{name} has {given.elements} elements, not {count}")
        return dt.widened(self.device.read(given)).ravel().tolist() if self.device else [1] * count

    def groups(self, listed: Tensor | None, rows: int = 0, kind: int = 0) -> list[Number] | None:
        """A list of groups. Until it can be known it is empty, or shares out `rows` equally."""
        if not listed or self.device:
            return listed and self.numbers("the list of groups", listed, listed.elements)
        ends = np.arange(listed.elements + 1) * rows // max(1, listed.elements)
        return (np.diff(ends) if kind else ends[1:]).tolist() if rows else []


def option(name: str, number: int, *options: _T, first: int = 0) -> _T:
    last = first + len(options) - 1
    require(first <= number <= last, f"{name} is {number}; use {first} to {last}")
    return options[number - first]


def kept(out: Outs, *wanted: object) -> Outs:
    """An output that the call does not ask for may be null or have any shape, and is left alone."""
    pairs = list(zip(out, wanted, strict=True))
    cause = "an output that the call asks for is null"
    require(all(each for each, is_wanted in pairs if is_wanted), cause, ACLNN_ERR_PARAM_NULLPTR)
    return [each if is_wanted else None for each, is_wanted in pairs]


def call_by_name(function: Callable[..., _T], arguments: Mapping[str, Any]) -> _T:
    """Call it with the arguments that it names, and with None for any that is absent."""
    return function(*map(arguments.get, inspect.signature(function).parameters))


def adapts(names: str) -> Callable[[_A], _A]:
    def register(adapter: _A) -> _A:
        ADAPTERS.update({f"aclnn{name}": adapter for name in names.split()})
        return adapter

    return register
